package kafka_test

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/memory"
)

// newFake starts a fake Kafka 4.2 with one broker and the topics "good" and "bad".
func newFake(t *testing.T, opts ...kfake.Opt) *kfake.Cluster {
	fake, err := kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(1), kfake.MaxVersions(kversion.V4_2_0()), kfake.SeedTopics(2, "good", "bad")}, opts...)...)
	testkit.Must(t, err)
	t.Cleanup(fake.Close)
	return fake
}

// without makes a fake broker that does not know a request.
func without(key kmsg.Key) kfake.Opt {
	versions := kversion.V4_2_0()
	versions.SetMaxKeyVersion(key.Int16(), -1)
	return kfake.MaxVersions(versions)
}

// A rig is an outbox in memory, with a record of what was written and logged.
type rig struct {
	*testing.T
	brokers []string
	store   *memory.Store
	written map[string][]string // by topic
	lines   testkit.Log[string]
}

func newRig(t *testing.T, brokers []string, lanes int) *rig {
	store, err := memory.New("test", memory.Config{Lanes: lanes})
	testkit.Must(t, err)
	return &rig{T: t, brokers: brokers, store: store, written: map[string][]string{}}
}

func inBothModes(t *testing.T, test func(t *testing.T, cfg kafka.Config)) {
	for name, transactional := range map[string]bool{"idempotent": false, "transactional": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, kafka.Config{Transactional: transactional})
		})
	}
}

func (r *rig) Write(line []byte) (int, error) {
	r.lines.Add(string(line))
	return len(line), nil
}

// logged counts the lines that have all the texts.
func (r *rig) logged(texts ...string) (n int) {
	for _, line := range r.lines.All() {
		if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(line, text) }) {
			n++
		}
	}
	return n
}

func (r *rig) awaitLog(texts ...string) {
	r.Helper()
	testkit.Eventually(r, fmt.Sprintf("the log says %q", texts), func() bool { return r.logged(texts...) > 0 })
}

func (r *rig) publisher(cfg kafka.Config) *kafka.Publisher {
	cfg.Logger = slog.New(slog.NewTextHandler(r, nil))
	return newPublisher(r.T, kafka.Cluster{Brokers: r.brokers}, cfg)
}

func (r *rig) run(cfg kafka.Config) (stop func()) {
	r.Cleanup(func() {
		if r.Failed() {
			r.Log(strings.Join(r.lines.All(), ""))
		}
	})
	return testkit.Run(r, testkit.NewRelay(r, r.store, r.publisher(cfg), ferry.RelayConfig{Logger: slog.New(slog.NewTextHandler(r, nil))}))
}

// write commits n events of size bytes or more for each topic, over 8 keys.
func (r *rig) write(n, size int, topics ...string) { r.writeKeys(n, size, 8, topics...) }

func (r *rig) writeKeys(n, size, keys int, topics ...string) {
	var events []ferry.Event[[]byte]
	for range n {
		for _, topic := range topics {
			i := len(r.written[topic])
			value := fmt.Sprintf("%06d%*s", i, size, "")
			r.written[topic] = append(r.written[topic], value)
			events = append(events, ferry.Event[[]byte]{Topic: topic, Key: fmt.Append(nil, "k", i%keys), Value: []byte(value)})
		}
	}
	testkit.Must(r, ferry.New(r.store, codec.Bytes(), ferry.Route[[]byte]{}).EnqueueEvents(r.Context(), r.store.NoTx(), events...))
}

// await waits until nothing is pending and that many events are set aside.
func (r *rig) await(held int) {
	r.Helper()
	testkit.Eventually(r, fmt.Sprintf("0 pending and %d held", held), func() bool {
		status := testkit.Status(r, r.store)
		return status.Pending == 0 && status.Dead == 0 && status.Held == held
	})
}

// arrived checks that each of a topic's events is there, first in its key's
// order, and at most so many times.
func (r *rig) arrived(topic string, most int) {
	r.Helper()
	copies, last := map[string]int{}, map[string]string{}
	for _, record := range testkit.ReadCommitted(r, r.brokers, topic) {
		key, value := string(record.Key), string(record.Value)
		if copies[value]++; copies[value] > 1 {
			continue
		}
		if value < last[key] {
			r.Fatalf("%.6s came after %.6s", value, last[key])
		}
		last[key] = value
	}
	for _, value := range r.written[topic] {
		if n := copies[value]; n < 1 || n > most {
			r.Fatalf("event %.6s is in topic %s %d times", value, topic, n)
		}
	}
}

// finds checks that Diagnose has a finding of that severity, whose detail has all the texts.
func (r *rig) finds(cfg kafka.Config, check string, severity ferry.Severity, texts ...string) {
	r.Helper()
	findings, err := r.publisher(cfg).Diagnose(r.Context(), r.store.Meta())
	testkit.Must(r, err)
	found := false
	for _, f := range findings {
		if f.Severity == ferry.SeverityProblem && severity != f.Severity {
			r.Errorf("there is a problem: %+v", f)
		}
		found = found || f.Check == check && f.Severity == severity &&
			!slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(f.Detail, text) })
	}
	if !found {
		r.Errorf("%q is not %q with %q in %+v", check, severity, texts, findings)
	}
}
