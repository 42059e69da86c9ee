package flow

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

func TestFlushesByCountAndReportsIt(t *testing.T) {
	r := setUp(t, 1)
	out := testkit.Topic(t, r.brokers, 1)
	r.write(0, "a=1", "b=2", "a=3", "a=4")
	a := r.start(concat(emitTo(out)), Config{FlushCount: 3, Hooks: []Hooks{{OnRecovered: func(RecoveryInfo) { panic("hook") }}}})
	a.folded.Await(r, 4)
	r.expectSaved(0, 3, "a=13", "b=2")
	r.equal("emitted", r.values(out), []string{"1", "2", "13"})
	m := kafkax.Message(testkit.ReadCommitted(r, r.brokers, out, 0)[1])
	contentType, _ := m.Header(ferry.HeaderContentType)
	r.equal("key, content type and own id", fmt.Sprintf("%s %s %v", m.Key, contentType, !strings.Contains(m.ID, "/")), "b text/plain true")

	flush := a.flushes.Await(r, 1)[0]
	r.equal("flush", flush, FlushInfo{Offset: 3, Snapshots: 2, Emitted: 3, Start: flush.Start, End: flush.End})
	r.equal("stats", a.Stats(), Stats{
		Events: 3, Emitted: 3, Flushes: 1, Recoveries: 1,
		Partitions: []PartitionStats{{Ready: true, Keys: 2, Offset: 3, Lag: 1}},
	})
	r.must(a.stop())
	r.equal("released", a.releases.Await(r, 1), []int32{0})
	r.equal("partitions held", len(a.Stats().Partitions), 0)
	r.expectSaved(0, 4, "a=134", "b=2")
}

func TestFlushesByTime(t *testing.T) {
	r := setUp(t, 1)
	r.write(0, "1")
	r.start(concat(), Config{FlushInterval: 50 * time.Millisecond})
	r.awaitCommit(0, 1)
	r.expectSaved(0, 1, "k=1")
}

func TestFlushesOnRevokeUnlessTurnedOff(t *testing.T) {
	for _, off := range []bool{false, true} {
		t.Run(fmt.Sprint("off=", off), func(t *testing.T) {
			eachProtocol(t, 1, func(r *rig) {
				r.write(0, "1", "2")
				cfg := Config{NoFlushOnRevoke: off, GroupOptions: []kgo.GroupOpt{kgo.Balancers(kgo.RangeBalancer())}}
				a := r.start(concat(), cfg)
				a.folded.Await(r, 2)
				b := r.start(concat(), cfg)
				a.releases.Await(r, 1)
				if off {
					testkit.Eventually(r, "the events are folded again", func() bool { return len(a.folded.All())+len(b.folded.All()) >= 4 })
					r.must(errors.Join(a.stop(), b.stop()))
					r.expectSaved(0, noOffset)
				} else {
					r.expectSaved(0, 2, "k=12")
				}
			})
		})
	}
}

func TestCooperativeRebalanceMovesOnlyOnePartition(t *testing.T) {
	eachProtocol(t, 2, func(r *rig) {
		a := r.start(concat(), Config{FlushCount: 1})
		a.recoveries.Await(r, 2)
		b := r.start(concat(), Config{FlushCount: 1})
		var state string
		testkit.Eventually(r, "B has flushed", func() bool {
			event := fmt.Sprint(len(state) % 10)
			state += event
			r.write(0, event)
			r.write(1, event)
			return len(b.flushes.All()) > 0
		})
		for partition := range int32(2) {
			r.awaitCommit(partition, int64(len(state)))
			r.expectSaved(partition, int64(len(state)), "k="+state)
		}
		r.equal("partitions that A gave up", len(a.releases.Await(r, 1)), 1)
	})
}

func TestFoldsOnlyCommittedInput(t *testing.T) {
	r := setUp(t, 1)
	r.producer = r.client(kgo.TransactionalID(testkit.Name(t)))
	for _, end := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		r.must(r.producer.BeginTransaction())
		r.write(0, fmt.Sprint(end))
		r.must(r.producer.EndTransaction(t.Context(), end))
	}
	r.start(concat(), Config{FlushInterval: time.Millisecond})
	r.awaitCommit(0, 4)
	r.expectSaved(0, 4, "k=true")
}

func TestDeletedKeyStaysDeleted(t *testing.T) {
	r := setUp(t, 1)
	fold := concat(func(_ context.Context, entry *textEntry, event string) error {
		if event == "delete" {
			entry.Delete()
		}
		return nil
	})
	r.write(0, "a=1", "b=2", "a=delete")
	a := r.start(fold, Config{FlushCount: 1})
	r.awaitCommit(0, 3)
	r.must(a.stop())
	snapshots := testkit.ReadCommitted(r, r.brokers, r.snapshots, 0)
	last := snapshots[len(snapshots)-2]
	r.equal("the last snapshot is a tombstone", fmt.Sprintf("%s %v", last.Key, last.Value == nil), "k:a true")

	b := r.start(fold, Config{FlushCount: 1})
	r.equal("keys recovered", b.recoveries.Await(r, 1)[0].Keys, 1)
	r.write(0, "a=3")
	r.awaitCommit(0, 4)
	r.expectSaved(0, 4, "a=3", "b=2")
}

func TestTimersSurviveTheirOwnerAndFireOnce(t *testing.T) {
	r := setUp(t, 1)
	out := testkit.Topic(t, r.brokers, 1)
	past, future := time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	fold := concat(func(_ context.Context, entry *textEntry, event string) error {
		switch event {
		case "set":
			entry.SetTimer("replaced", past)
			entry.SetTimer("replaced", future)
			entry.SetTimer("cancelled", past)
			entry.CancelTimer("cancelled")
			entry.SetTimer("second", past.Add(time.Second))
			entry.SetTimer("first", past)
		case "soon":
			entry.SetTimer("soon", time.Now().Add(100*time.Millisecond))
		}
		return nil
	})
	errCrash := errors.New("crash")
	fold.OnTimer = func(context.Context, *textEntry, Timer) error { return errCrash }
	r.write(0, "set")
	if err := r.start(fold, Config{FlushCount: 1}).wait(); !errors.Is(err, errCrash) {
		t.Fatalf("got %v, want the timer's error", err)
	}

	fold.OnTimer = func(_ context.Context, entry *textEntry, timer Timer) error {
		if time.Now().Before(timer.At) {
			t.Errorf("timer %s fired early", timer.Name)
		}
		return Emit(entry, text{}, ferry.Event[string]{Topic: out, Value: timer.Name})
	}
	b := r.start(fold, Config{FlushCount: 1})
	r.equal("timers recovered", b.recoveries.Await(r, 1)[0].Timers, 3)
	b.flushes.Await(r, 2)
	r.write(0, "soon")
	b.flushes.Await(r, 4)
	r.must(b.stop())
	r.equal("timers counted", b.Stats().Timers, int64(3))

	r.equal("timers left", r.start(fold, Config{}).recoveries.Await(r, 1)[0].Timers, 1)
	r.equal("fired", r.values(out), []string{"first", "second", "soon"})
}

func TestTeardownFlushesWholeStateOnly(t *testing.T) {
	eachProtocol(t, 2, func(r *rig) {
		errFold := errors.New("the fold failed")
		a := r.start(concat(func(_ context.Context, _ *textEntry, event string) error {
			if event == "bad" {
				return errFold
			}
			return nil
		}), Config{})
		r.write(0, "1")
		r.write(1, "2")
		a.folded.Await(r, 2)
		r.write(0, "bad")
		if err := a.wait(); !errors.Is(err, errFold) || !strings.Contains(err.Error(), `partition 0: offset 1: key "k"`) {
			r.Fatalf("got %v, want the fold's error and its place", err)
		}
		r.expectSaved(0, noOffset)
		r.expectSaved(1, 1, "k=2")
	})
}

func TestUndecodableRecordStopsTheFlowOrBecomesADeadLetter(t *testing.T) {
	r := setUp(t, 1)
	r.write(0, "1", "garbage")
	r.must(r.producer.ProduceSync(t.Context(), &kgo.Record{Topic: r.input, Value: []byte("keyless")}).FirstErr())
	r.write(0, "2")
	if err := r.start(concat(), Config{}).wait(); !errors.Is(err, ferry.ErrUndecodable) {
		t.Fatalf("got %v, want ErrUndecodable", err)
	}
	r.expectSaved(0, 1, "k=1")

	dead := testkit.Topic(t, r.brokers, 1)
	b := r.start(concat(), Config{DeadLetterTopic: dead, FlushCount: 3})
	b.flushes.Await(r, 1)
	r.expectSaved(0, 4, "k=12")
	r.equal("dead letters", r.values(dead), []string{"garbage", "keyless"})
	r.equal("dead letters counted", b.Stats().DeadLetters, int64(2))
}

// flaky is unavailable for every other call.
type flaky struct {
	text
	calls atomic.Int32
}

func (f *flaky) Decode(data []byte) (string, error) {
	if f.calls.Add(1)%2 == 1 {
		return "", codec.ErrUnavailable
	}
	return f.text.Decode(data)
}

func TestUnavailableCodecIsWaitedFor(t *testing.T) {
	r := setUp(t, 1)
	r.write(0, "1", "2")
	var failed atomic.Bool
	fold := concat(func(_ context.Context, _ *textEntry, event string) error {
		if event == "2" && !failed.Swap(true) {
			return codec.ErrUnavailable // after it has changed the state
		}
		return nil
	})
	fold.Events, fold.State = new(flaky), new(flaky)
	dead := testkit.Topic(t, r.brokers, 1)
	a := r.start(fold, Config{FlushCount: 1, DeadLetterTopic: dead})
	r.awaitCommit(0, 2)
	r.expectSaved(0, 2, "k=12")
	r.equal("folded", a.folded.All(), []string{"1", "2", "2"})
	r.equal("dead letters", len(r.values(dead)), 0)
}

func TestFlowRidesOutAnOutage(t *testing.T) {
	t.Parallel()
	testkit.Stretch(t, 3*time.Second, func(limit time.Duration) error {
		r := newRig(t, testkit.Brokers(t), 1)
		stall := r.gate()
		r.write(0, "1")
		a := r.start(concat(func(context.Context, *textEntry, string) error { stall.pass(); return nil }),
			Config{FlushCount: 1, FlushTimeout: limit})
		if !testkit.Within(10*limit, func() bool { return len(stall.arrivals.All()) > 0 }) {
			return fmt.Errorf("the flow has not started: %w", errors.Join(append(a.errors.All(), a.stop())...))
		}
		before := len(a.errors.All())
		resume := a.proxy.Stall()
		stall.open()
		a.errors.Await(r, before+1)
		resume()
		r.write(0, "2")
		if !testkit.Within(10*limit, func() bool { return r.committed(0) >= 2 }) {
			return fmt.Errorf("the flow has not gone on: %w", errors.Join(append(a.errors.All(), a.stop())...))
		}
		r.expectSaved(0, 2, "k=12")
		return nil
	})
}

func TestStateMustFitTheSnapshotTopic(t *testing.T) {
	r := setUp(t, 1)
	snapshots := testkit.Topic(t, r.brokers, 1, "cleanup.policy=compact", "max.message.bytes=2000")
	var events []string
	for i := range 20 { // together far over the limit, and each within it
		events = append(events, fmt.Sprintf("key%d=%1500s", i, ""))
	}
	r.write(0, events...)
	a := r.start(concat(), Config{SnapshotTopic: snapshots, FlushCount: 20})
	r.awaitCommit(0, 20)
	r.write(0, events[7])
	a.folded.Await(r, 21)
	if err := a.stop(); !errors.Is(err, ferry.ErrTooLarge) || !strings.Contains(err.Error(), "key7") {
		t.Fatalf("got %v, want ErrTooLarge for key7", err)
	}
	r.equal("offset", r.committed(0), int64(20))
}
