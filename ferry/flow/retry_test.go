package flow

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

func TestFoldThatAsksForARetryIsUndoneAndWaits(t *testing.T) {
	const delay = 300 * time.Millisecond
	r := setUp(t, 1)
	out, dead := testkit.Topic(t, r.brokers, 1), testkit.Topic(t, r.brokers, 1)
	var attempts, firings testkit.Log[time.Time]
	ask := func(log *testkit.Log[time.Time], times int) error {
		if log.Add(time.Now()); len(log.All()) > times {
			return nil
		}
		return ferry.RetryAfter(delay, ferry.ErrUndecodable)
	}
	fold := concat(emitTo(out), func(_ context.Context, entry *textEntry, event string) error {
		if event != "2" {
			return nil
		}
		entry.SetTimer("now", entry.Now())
		return ask(&attempts, 3)
	})
	fold.OnTimer = func(ctx context.Context, entry *textEntry, _ Timer) error {
		return errors.Join(emitTo(out)(ctx, entry, ""), ask(&firings, 1))
	}
	r.write(0, "1", "2")
	a := r.start(fold, Config{FlushCount: 1, DeadLetterTopic: dead})
	testkit.Eventually(r, "the timer is flushed or the flow stops", func() bool {
		return a.Stats().Timers > 0 || isFinal(errors.Join(a.errors.All()...))
	})
	r.expectSaved(0, 2, "k=12")
	r.equal("emitted", r.values(out), []string{"1", "12", "12"})
	r.equal("recoveries: the first, one for the record and one for the timer", a.Stats().Recoveries, int64(3))
	for _, times := range [][]time.Time{attempts.Await(r, 4), firings.Await(r, 2)} {
		for i := range times[1:] {
			r.equal("it waited", times[i+1].Sub(times[i]) >= delay, true)
		}
	}
}

func TestEarlierRecordsAreFlushedBeforeALongWait(t *testing.T) {
	r := setUp(t, 1)
	r.write(0, "a=1", "b=2")
	fold := concat()
	onEvent := fold.OnEvent
	fold.OnEvent = func(ctx context.Context, entry *textEntry, e ferry.Event[string]) error {
		if e.Value == "2" {
			return ferry.RetryAfter(2*time.Hour, nil)
		}
		return onEvent(ctx, entry, e)
	}
	a := r.start(fold, Config{FlushInterval: time.Hour})
	a.awaitHealth("retry after 2h")
	r.expectSaved(0, 1, "a=1")
	r.must(a.stop())
}
