package ferryotel_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/ferryotel"
	"github.com/ferry-outbox/ferry-go/ferry/ferryotel/flowotel"
	"github.com/ferry-outbox/ferry-go/ferry/flow"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

// produce sends a record for each word, which is its key, its id and its JSON value.
func produce(t *testing.T, topic, words string) {
	client := must(kgo.NewClient(kgo.SeedBrokers(testkit.Brokers(t)...)))
	defer client.Close()
	var records []*kgo.Record
	for word := range strings.FieldsSeq(words) {
		records = append(records, &kgo.Record{Topic: topic, Key: []byte(word), Value: fmt.Appendf(nil, "%q", word),
			Headers: []kgo.RecordHeader{{Key: ferry.HeaderID, Value: []byte(word)}}})
	}
	testkit.Must(t, client.ProduceSync(t.Context(), records...).FirstErr())
}

// await waits for each metric under a prefix to have its value.
func (b *bench) await(prefix string, values map[string]float64, attrs ...string) {
	b.t.Helper()
	for name, want := range values {
		testkit.Eventually(b.t, fmt.Sprint(prefix, name, " is ", want), func() bool {
			got, points := b.measure(prefix+name, attrs...)
			return got == want && points == 1
		})
	}
}

func (b *bench) awaitSome(name string) {
	b.t.Helper()
	testkit.Eventually(b.t, name+" is above zero", func() bool { got, _ := b.measure(name); return got > 0 })
}

func (b *bench) expectMissing(name string) {
	b.t.Helper()
	if _, points := b.measure(name); points != 0 {
		b.t.Errorf("%s is reported", name)
	}
}

// agreesWithManual compares what Prometheus is served with the manual's tables.
func (b *bench) agreesWithManual(kind string) {
	b.t.Helper()
	manual, prefix := string(must(os.ReadFile("../../docs/metrics.md"))), "ferry_"+kind+"_"
	var served []string
	for _, family := range must(b.registry.Gather()) {
		if name := family.GetName(); strings.HasPrefix(name, prefix) {
			served = append(served, name)
		}
	}
	if named := slices.Compact(slices.Sorted(slices.Values(regexp.MustCompile(prefix+`\w+`).FindAllString(manual, -1)))); !slices.Equal(named, served) {
		b.t.Errorf("the manual names\n%q\nand these are served:\n%q", named, served)
	}
	for _, name := range regexp.MustCompile(`ferry\.`+kind+`\.\w+`).FindAllString(manual, -1) {
		if _, points := b.measure(name); points == 0 {
			b.t.Errorf("the manual names %s, which is not reported", name)
		}
	}
}

func TestMetricsShowAConsumerThatFailsAndHangs(t *testing.T) {
	t.Parallel()
	const prefix = "ferry.consumer."
	b, cluster, group := newBench(t, ferryotel.Config{}), kafka.Cluster{Brokers: testkit.Brokers(t)}, testkit.Name(t)
	topic, dead := testkit.Topic(t, cluster.Brokers, 1), testkit.Topic(t, cluster.Brokers, 1)
	var mended atomic.Bool
	release := make(chan struct{})
	consumer := must(kafka.NewConsumer(cluster, group, []string{topic}, func(ctx context.Context, m ferry.Message) error {
		switch {
		case m.ID == "garbled":
			return ferry.ErrUndecodable
		case m.ID == "fails" && !mended.Load():
			return errors.New("down")
		case m.ID == "hangs":
			select {
			case <-release:
			case <-ctx.Done():
			}
		}
		return nil
	}, kafka.ConsumerConfig{OnUndecodable: kafka.PolicyDeadLetter, DeadLetterTopic: dead, MaxBacklog: 1,
		Retry: ferry.Backoff{Min: time.Millisecond, Max: 20 * time.Millisecond}, Logger: slog.New(slog.DiscardHandler)}))
	stop := must(b.ObserveConsumer(group, consumer))
	named := "messaging.consumer.group.name=" + group
	partition := []string{named, "messaging.destination.name=" + topic, "messaging.destination.partition.id=0"}
	b.await(prefix, map[string]float64{"unhealthy": 1, "handled": 0, "failures": 0, "dead_letters": 0, "errors": 0}, named)
	b.expectMissing(prefix + "lag")

	produce(t, topic, "a b garbled fails hangs c d")
	testkit.Go(t, consumer.Run)
	b.await(prefix, map[string]float64{"failing_offset": 3, "lag": 4, "backlog": 4, "paused": 0}, partition...)
	produce(t, topic, "e") // a second fetch fills the backlog
	b.await(prefix, map[string]float64{"backlog": 5, "paused": 1}, partition...)
	b.await(prefix, map[string]float64{"unhealthy": 1, "handled": 2, "dead_letters": 1}, named)
	b.awaitSome(prefix + "failing_age")
	b.awaitSome(prefix + "failures")
	b.agreesWithManual("consumer")

	mended.Store(true)
	produce(t, topic, "f g") // which it does not fetch
	b.await(prefix, map[string]float64{"lag": 6, "failing_age": 0}, partition...)
	b.awaitSome(prefix + "running_age")
	b.expectMissing(prefix + "failing_offset")

	close(release)
	b.await(prefix, map[string]float64{"handled": 9, "unhealthy": 0, "lag": 0, "running_age": 0, "paused": 0}, named)

	// A healthy member does not hide one that is not, whichever is read last.
	stop()
	b.expectMissing(prefix + "unhealthy")
	idle := must(kafka.NewConsumer(cluster, group, []string{topic}, func(context.Context, ferry.Message) error { return nil }, kafka.ConsumerConfig{}))
	defer must(b.ObserveConsumer(group, idle))()
	defer must(b.ObserveConsumer(group, consumer))()
	b.await(prefix, map[string]float64{"unhealthy": 1, "handled": 9}, named)
}

func TestMetricsShowAFoldThatFailsAndHangs(t *testing.T) {
	t.Parallel()
	const prefix = "ferry.flow."
	b, cluster, group := newBench(t, ferryotel.Config{}), kafka.Cluster{Brokers: testkit.Brokers(t)}, testkit.Name(t)
	topic, out, release := testkit.Topic(t, cluster.Brokers, 1), testkit.Topic(t, cluster.Brokers, 1), make(chan struct{})
	var mended atomic.Bool
	text := codec.JSON[string]()
	f := must(flow.New(cluster, group, topic, flow.Fold[string, string]{
		State: text,
		Handler: func(entry *flow.Entry[string]) ferry.Handler {
			return ferry.Handle(text, func(ctx context.Context, e ferry.Event[string]) error {
				switch e.Value {
				case "garbled":
					return ferry.ErrUndecodable
				case "fails":
					if !mended.Load() {
						return codec.ErrUnavailable
					}
				case "soon":
					entry.SetTimer("", time.Now())
				case "later":
					entry.SetTimer("", time.Now().Add(time.Hour))
				case "hangs":
					select {
					case <-release:
					case <-ctx.Done():
					}
				}
				entry.Set(e.Value)
				return nil
			})
		},
		OnTimer: func(_ context.Context, entry *flow.Entry[string], _ flow.Timer) error {
			e := ferry.Event[string]{Topic: out}
			return errors.Join(flow.Emit(entry, text, e), flow.Emit(entry, text, e))
		},
	}, flow.Config{
		SnapshotTopic:   testkit.Topic(t, cluster.Brokers, 1, "cleanup.policy=compact"),
		DeadLetterTopic: out, DropRepeats: 100, FlushInterval: 20 * time.Millisecond,
		Retry: ferry.Backoff{Max: 50 * time.Millisecond}, Logger: slog.New(slog.DiscardHandler),
	}))
	stop := must(flowotel.Observe(b.meters, group, f))
	named := "messaging.consumer.group.name=" + group
	b.await(prefix, map[string]float64{"unhealthy": 1, "events": 0, "misplaced": 0, "errors": 0, "fences": 0}, named)

	produce(t, topic, "a a a a a b c soon later garbled garbled garbled")
	testkit.Go(t, f.Run)
	b.await(prefix, map[string]float64{"events": 5, "repeats": 4, "dead_letters": 3, "emitted": 2, "timers_fired": 1, "unhealthy": 0}, named)
	b.await(prefix, map[string]float64{"ready": 1, "failing": 0, "lag": 0, "keys": 5, "timers": 1}, named, "messaging.destination.partition.id=0")
	b.awaitSome(prefix + "flushes")
	b.awaitSome(prefix + "recoveries")
	b.agreesWithManual("flow")

	produce(t, topic, "hangs")
	b.awaitSome(prefix + "running_age")
	produce(t, topic, "d e f")
	b.await(prefix, map[string]float64{"lag": 4})
	close(release)
	b.await(prefix, map[string]float64{"lag": 0, "running_age": 0, "events": 9})

	produce(t, topic, "fails g")
	b.await(prefix, map[string]float64{"failing": 1, "unhealthy": 1, "lag": 2})
	b.awaitSome(prefix + "failing_age")
	b.awaitSome(prefix + "errors")
	mended.Store(true)
	b.await(prefix, map[string]float64{"failing": 0, "failing_age": 0, "unhealthy": 0, "events": 11})
	stop()
	b.expectMissing(prefix + "unhealthy")
}

func TestObservingNeedsAMemberAndItsGroup(t *testing.T) {
	b := newBench(t, ferryotel.Config{})
	for _, group := range []string{"", "g"} {
		consumer, f := new(kafka.Consumer), new(flow.Flow)
		if group != "" {
			consumer, f = nil, nil
		}
		_, err := b.ObserveConsumer(group, consumer)
		testkit.WantError(t, err, ferry.ErrInvalid, "group")
		_, err = flowotel.Observe(nil, group, f)
		testkit.WantError(t, err, ferry.ErrInvalid, "group")
	}
}

func TestTelemetryCompilesNoFlow(t *testing.T) {
	for pkg, want := range map[string]bool{".": false, "./flowotel": true} {
		deps := must(exec.CommandContext(t.Context(), "go", "list", "-deps", pkg).Output())
		if got := strings.Contains(string(deps), "/ferry/flow\n"); got != want {
			t.Errorf("%s depends on package flow: %t", pkg, got)
		}
	}
}

func TestAskingForARetryIsToldFromFailing(t *testing.T) {
	b := newBench(t, ferryotel.Config{})
	later := b.Handler("g", func(context.Context, ferry.Message) error { return ferry.RetryAfter(time.Second, ferry.ErrConflict) })
	testkit.WantError(t, later(t.Context(), ferry.Message{}), ferry.ErrConflict)
	if _, calls := b.measure("messaging.process.duration", "error.type=retry_after"); calls != 1 {
		t.Errorf("%d calls asked for a retry", calls)
	}
}
