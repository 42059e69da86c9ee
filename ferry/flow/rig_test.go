package flow

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/internal/testkit/faultproxy"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for a broker. The command line still overrides this.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

// text is the codec of strings as they are. It cannot decode "garbage".
type text struct{}

func (text) ContentType() string                         { return "text/plain" }
func (text) Append(dst []byte, s string) ([]byte, error) { return append(dst, s...), nil }
func (text) Decode(data []byte) (string, error) {
	if string(data) == "garbage" {
		return "", fmt.Errorf("cannot read %q", data)
	}
	return string(data), nil
}

type (
	textFold  = Fold[string, string]
	textEntry = Entry[string]
)

// concat appends each event to its key's state, and then calls after, if any.
func concat(after ...func(context.Context, *textEntry, string) error) textFold {
	return textFold{Events: text{}, State: text{}, OnEvent: func(ctx context.Context, entry *textEntry, e ferry.Event[string]) error {
		state, _ := entry.State()
		entry.Set(state + e.Value)
		for _, fn := range after {
			if err := fn(ctx, entry, e.Value); err != nil {
				return err
			}
		}
		return nil
	}}
}

// emitTo emits each new state.
func emitTo(topic string) func(context.Context, *textEntry, string) error {
	return func(_ context.Context, entry *textEntry, _ string) error {
		state, _ := entry.State()
		return Emit(entry, text{}, ferry.Event[string]{Topic: topic, Value: state})
	}
}

// A rig is an input topic and a group on a shared broker.
type rig struct {
	testing.TB
	brokers                 []string
	admin                   *kadm.Client
	producer                *kgo.Client
	input, group, snapshots string

	// cluster is how nodes connect. Unless it is set, they go through a proxy.
	cluster *kafka.Cluster
}

func newRig(t testing.TB, brokers []string, partitions int) *rig {
	r := &rig{TB: t, brokers: brokers, admin: testkit.Admin(t, brokers), input: testkit.Topic(t, brokers, partitions), group: testkit.Name(t)}
	r.snapshots = r.group + "-snapshots"
	r.producer = r.client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	t.Cleanup(func() { _, _ = r.admin.DeleteTopic(context.Background(), r.snapshots) })
	return r
}

// setUp is for a test that does not depend on the transaction protocol.
func setUp(t *testing.T, partitions int) *rig {
	t.Parallel()
	return newRig(t, testkit.Brokers(t), partitions)
}

func eachProtocol(t *testing.T, partitions int, test func(*rig)) {
	t.Parallel()
	for i, brokers := range []func(testing.TB) []string{testkit.BrokersV1, testkit.Brokers} {
		t.Run(fmt.Sprint("protocol", i+1), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, brokers(t), partitions)
			r.equal("transaction protocol", testkit.TransactionProtocol(t, r.brokers), i+1)
			test(r)
		})
	}
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) equal(what string, got, want any) {
	r.Helper()
	if !reflect.DeepEqual(got, want) {
		r.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func (r *rig) client(opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(r.brokers...), kgo.MetadataMinAge(20*time.Millisecond), kgo.DisableClientMetrics())...)
	r.must(err)
	r.Cleanup(client.Close)
	return client
}

// write adds events to the input. Each is "key=value", or a value of the key "k".
func (r *rig) write(partition int32, events ...string) {
	r.Helper()
	var records []*kgo.Record
	for _, e := range events {
		key, value, ok := strings.Cut(e, "=")
		if !ok {
			key, value = "k", e
		}
		records = append(records, &kgo.Record{Topic: r.input, Partition: partition, Key: []byte(key), Value: []byte(value)})
	}
	r.must(r.producer.ProduceSync(r.Context(), records...).FirstErr())
}

// read returns a partition's committed records. It waits for open transactions.
func (r *rig) read(topic string, partition int32) (records []*kgo.Record) {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), 90*time.Second)
	defer cancel()
	ends, err := r.admin.ListEndOffsets(ctx, topic)
	r.must(cmp.Or(err, ends.Error()))
	client := r.client(kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: kgo.NewOffset().AtStart()}}))
	for next := int64(0); next < ends[topic][partition].Offset; {
		fetches := client.PollFetches(ctx)
		r.must(fetches.Err())
		for record := range fetches.RecordsAll() {
			if next = record.Offset + 1; !record.Attrs.IsControl() {
				records = append(records, record)
			}
		}
	}
	return records
}

func (r *rig) values(topic string) (values []string) {
	r.Helper()
	for _, record := range r.read(topic, 0) {
		values = append(values, string(record.Value))
	}
	return values
}

// committed returns the group's offset once no transaction holds it, or noOffset.
func (r *rig) committed(partition int32) (offset int64) {
	r.Helper()
	testkit.Eventually(r, "the offset is stable", func() bool {
		offsets, err := r.admin.FetchOffsets(kadm.RequireStable(r.Context()), r.group)
		found, ok := offsets.Lookup(r.input, partition)
		if offset = noOffset; ok {
			offset = found.At
		}
		return err == nil && found.Err == nil
	})
	return offset
}

func (r *rig) awaitCommit(partition int32, offset int64) {
	r.Helper()
	testkit.Eventually(r, fmt.Sprint("the committed offset reaches ", offset), func() bool { return r.committed(partition) >= offset })
}

// expectSaved checks what Kafka holds: the group's offset, and the snapshots as
// sorted "key=state".
func (r *rig) expectSaved(partition int32, offset int64, states ...string) {
	r.Helper()
	saved := newTable[string]()
	for _, record := range r.read(r.snapshots, partition) {
		if key, ok := strings.CutPrefix(string(record.Key), snapshotPrefix); ok {
			r.must(saved.restore(text{}, key, record.Value))
		}
	}
	var got []string
	for key, state := range saved.states {
		got = append(got, key+"="+state)
	}
	slices.Sort(got)
	r.equal("offset and snapshots", fmt.Sprint(r.committed(partition), got), fmt.Sprint(offset, states))
}

// A journal collects values from many goroutines.
type journal[T any] struct {
	mu     sync.Mutex
	values []T
}

func (j *journal[T]) add(v T) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.values = append(j.values, v)
}

func (j *journal[T]) all() []T {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.values)
}

func (j *journal[T]) await(t testing.TB, n int) []T {
	t.Helper()
	testkit.Eventually(t, fmt.Sprintf("%d values of type %T are seen", n, *new(T)), func() bool { return len(j.all()) >= n })
	return j.all()
}

// A node is a flow behind a proxy, with a record of its hooks.
type node struct {
	*Flow
	rig        *rig
	proxy      *faultproxy.Proxy
	folded     journal[string]
	recoveries journal[RecoveryInfo]
	flushes    journal[FlushInfo]
	releases   journal[int32]
	errors     journal[error]

	// Both wait for Run and return its error; stop ends its context first.
	stop, wait func() error
}

// node returns a flow that by default never flushes by time.
func (r *rig) node(fold textFold, cfg Config) *node {
	r.Helper()
	n := &node{rig: r, proxy: faultproxy.New()}
	r.Cleanup(n.proxy.Close)
	onEvent := fold.OnEvent
	fold.OnEvent = func(ctx context.Context, entry *textEntry, e ferry.Event[string]) error {
		defer n.folded.add(e.Value)
		return onEvent(ctx, entry, e)
	}
	cfg.FlushInterval = cmp.Or(cfg.FlushInterval, time.Hour)
	cfg.Logger = slog.New(slog.NewTextHandler(r.Output(), nil))
	cfg.GroupOptions = append(slices.Clone(cfg.GroupOptions), kgo.HeartbeatInterval(100*time.Millisecond))
	cfg.Hooks = append(cfg.Hooks, Hooks{
		OnRecovered: n.recoveries.add, OnFlushed: n.flushes.add, OnReleased: n.releases.add,
		OnError: func(_ int32, err error) { n.errors.add(err) },
	})
	cluster := cmp.Or(r.cluster, &kafka.Cluster{Brokers: r.brokers, Options: []kgo.Opt{kgo.Dialer(n.proxy.Dial)}})
	var err error
	n.Flow, err = New(*cluster, r.group, r.input, fold, cfg)
	r.must(err)
	return n
}

func (n *node) start() *node {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	result := make(chan error, 1)
	go func() { result <- n.Run(ctx) }()
	n.wait = sync.OnceValue(func() error { return <-result })
	n.stop = func() error { cancel(); return n.wait() }
	n.rig.Cleanup(func() { _ = n.stop() })
	return n
}

func (r *rig) start(fold textFold, cfg Config) *node {
	r.Helper()
	return r.node(fold, cfg).start()
}

// A gate stalls whoever passes it until it is opened, or the test ends.
type gate struct {
	arrivals journal[struct{}]
	opened   context.Context
	open     context.CancelFunc
}

func (r *rig) gate() *gate {
	g := new(gate)
	g.opened, g.open = context.WithCancel(r.Context())
	return g
}

func (g *gate) pass() {
	g.arrivals.add(struct{}{})
	<-g.opened.Done()
}
