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
	for _, protocol := range []int{1, 2} {
		t.Run(fmt.Sprint("protocol", protocol), func(t *testing.T) {
			t.Parallel()
			test(newRig(t, testkit.BrokersOn(t, protocol), partitions))
		})
	}
}

func (r *rig) must(err error) { r.Helper(); testkit.Must(r, err) }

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

func (r *rig) values(topic string) (values []string) {
	r.Helper()
	for _, record := range testkit.ReadCommitted(r, r.brokers, topic, 0) {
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
	for _, record := range testkit.ReadCommitted(r, r.brokers, r.snapshots, partition) {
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

// A node is a flow behind a proxy, with a record of its hooks.
type node struct {
	*Flow
	rig        *rig
	proxy      *faultproxy.Proxy
	folded     testkit.Log[string]
	recoveries testkit.Log[RecoveryInfo]
	flushes    testkit.Log[FlushInfo]
	releases   testkit.Log[int32]
	errors     testkit.Log[error]

	// Both wait for Run and return its error; stop ends its context first.
	stop, wait func() error
}

// node returns a flow that by default never flushes by time.
func (r *rig) node(fold textFold, cfg Config) *node {
	r.Helper()
	n := &node{rig: r, proxy: faultproxy.New()}
	r.Cleanup(n.proxy.Close)
	if onEvent := fold.OnEvent; onEvent != nil {
		fold.OnEvent = func(ctx context.Context, entry *textEntry, e ferry.Event[string]) error {
			defer n.folded.Add(e.Value)
			return onEvent(ctx, entry, e)
		}
	}
	cfg.FlushInterval = cmp.Or(cfg.FlushInterval, time.Hour)
	cfg.Logger = slog.New(slog.NewTextHandler(r.Output(), nil))
	cfg.GroupOptions = append(slices.Clone(cfg.GroupOptions), kgo.HeartbeatInterval(100*time.Millisecond))
	cfg.Hooks = append(cfg.Hooks, Hooks{
		OnRecovered: n.recoveries.Add, OnFlushed: n.flushes.Add, OnReleased: n.releases.Add,
		OnError: func(_ int32, err error) { n.errors.Add(err) },
	})
	cluster := cmp.Or(r.cluster, &kafka.Cluster{Brokers: r.brokers, Options: []kgo.Opt{kgo.Dialer(n.proxy.Dial)}})
	var err error
	n.Flow, err = New(*cluster, r.group, r.input, fold, cfg)
	r.must(err)
	return n
}

func (n *node) start() *node {
	task := testkit.Go(n.rig, n.Run)
	n.stop, n.wait = task.Stop, task.Wait
	return n
}

func (r *rig) start(fold textFold, cfg Config) *node {
	r.Helper()
	return r.node(fold, cfg).start()
}

// A gate stalls whoever passes it until it is opened, or the test ends.
type gate struct {
	arrivals testkit.Log[struct{}]
	opened   context.Context
	open     context.CancelFunc
}

func (r *rig) gate() *gate {
	g := new(gate)
	g.opened, g.open = context.WithCancel(r.Context())
	return g
}

func (g *gate) pass() {
	g.arrivals.Add(struct{}{})
	<-g.opened.Done()
}
