package ferry_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

func TestBatchesShrinkToFitAQuotaAndGrowAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, kafka, events := newStore(t, 1), newKafka(), numbered("k", 2000)
		var timeouts atomic.Int32
		start := time.Now()
		// For ten minutes the quota is one event a second.
		kafka.BeforeSend = func(_ context.Context, msgs []ferry.Message) error {
			if time.Since(start) > 10*time.Minute {
				return nil
			}
			if time.Sleep(min(time.Duration(len(msgs)), 30) * time.Second); len(msgs) > 30 {
				timeouts.Add(1)
				return context.DeadlineExceeded
			}
			return nil
		}
		write(t, store, events...)
		testkit.Run(t, testkit.NewRelay(t, store, kafka, ferry.RelayConfig{}))
		time.Sleep(10 * time.Minute)
		if sent := len(kafka.Messages("events")); sent < 500 || timeouts.Load() != 1 {
			t.Errorf("%d events were sent in 600 seconds, with %d timeouts", sent, timeouts.Load())
		}
		kafka.Await(t, "events", events...)
		if largest := slices.MaxFunc(kafka.Batches(), func(a, b []ferry.Message) int { return len(a) - len(b) }); len(largest) < 400 {
			t.Errorf("without the quota, batches grew only to %d", len(largest))
		}
	})
}

func TestClaimsShrinkUntilTheStoreTakesThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var refused atomic.Int32
		store, kafka, events := &faultyStore{Store: newStore(t, 1)}, new(testkit.Publisher), numbered("k", 100)
		store.claim = func(c ferry.Claim) error {
			if c.MaxRows > 10 {
				refused.Add(1)
				return errors.New("transaction too large")
			}
			return nil
		}
		write(t, store.Store, events...)
		testkit.Drain(t, store, kafka, ferry.RelayConfig{})
		if kafka.Want(t, "events", events...); refused.Load() == 0 || refused.Load() > 6 {
			t.Errorf("%d claims were refused", refused.Load())
		}
	})
}

func TestHeldEventsMoveInStepsOfBoundedBytes(t *testing.T) {
	const size = 500_000
	for name, c := range map[string]struct{ takes, largest int }{
		"a store that takes any step": {1000, 16},
		"a store that takes three":    {3, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			store, kafka, log := &faultyStore{Store: newStore(t, 1)}, newKafka(), new(logLines)
			ids := append([]string{"k:" + largeValue}, numbered("k", 60)...)
			write(t, store.Store, ids[0])
			f := ferry.New(store, codec.Bytes(), ferry.Route[[]byte]{Topic: "events"})
			for _, id := range ids[1:] {
				testkit.Must(t, f.EnqueueEvents(t.Context(), store.NoTx(), ferry.Event[[]byte]{ID: id, Key: []byte("k"), Value: make([]byte, size)}))
			}
			held, mostHeld, largest := 0, 0, 0
			store.claim = func(ferry.Claim) error {
				now := testkit.Status(t, store.Store).Held
				held, mostHeld = now, max(mostHeld, now-held)
				return nil
			}
			testkit.Drain(t, store, kafka, ferry.RelayConfig{Logger: log.logger()})
			if held != 60 || mostHeld != 17 || log.count("key=k") != 1 {
				t.Errorf("%s: %d events are held, up to %d by one claim; the log is %q", name, held, mostHeld, log.All())
			}

			store.resolve = func(r ferry.Resolution) error {
				if len(r.Positions) > c.takes {
					return errors.New("transaction too large")
				}
				largest = max(largest, len(r.Positions))
				return nil
			}
			kafka.mended.Store(true)
			_, err := ferry.Redrive(t.Context(), store, ferry.Selection{All: true})
			if testkit.Must(t, err); largest != c.largest {
				t.Errorf("%s: the largest step had %d letters, want %d", name, largest, c.largest)
			}
			testkit.Drain(t, store, kafka, ferry.RelayConfig{})
			kafka.Want(t, "events", ids...)
		})
	}
}

func TestLettersAreListedAndSelectedByKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &faultyStore{Store: newStore(t, 1)}
		write(t, store.Store, "a:"+largeValue, ":"+largeValue, "a:2", "a:3", ":4")
		testkit.Drain(t, store, newKafka(), ferry.RelayConfig{})
		if stuck := testkit.Status(t, store).Lanes[0].Stuck; !strings.Contains(stuck, `holds its key "a"`) {
			t.Errorf("the lane's reason is %q", stuck)
		}
		for key, want := range map[string]int{"a": 3, "": 2, "b": 0} {
			got := 0
			for l, err := range ferry.ListLetters(t.Context(), store, ferry.Selection{Key: []byte(key), Held: true}) {
				if testkit.Must(t, err); l.Key == nil || string(l.Key) != key {
					t.Errorf("letter %q has the key %q, want %q", l.ID, l.Key, key)
				}
				got++
			}
			if got != want {
				t.Errorf("key %q has %d letters, want %d", key, got, want)
			}
		}
	})
}

func TestBatchesGrowAgainOnASlowNetwork(t *testing.T) {
	for failsAfter, within := range map[time.Duration]time.Duration{0: 3 * time.Minute, 2 * time.Second: 13 * time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			store, kafka, log, start := &faultyStore{Store: newStore(t, 1)}, newKafka(), new(logLines), time.Now()
			store.claim = func(ferry.Claim) error {
				if time.Since(start) > 30*time.Second {
					return nil
				}
				time.Sleep(failsAfter)
				return errors.New("read-only transaction")
			}
			kafka.BeforeSend = func(context.Context, []ferry.Message) error { time.Sleep(time.Second); return nil }
			write(t, store.Store, numbered("k", 5000)...)
			testkit.Run(t, testkit.NewRelay(t, store, kafka, ferry.RelayConfig{Logger: log.logger()}))
			time.Sleep(within)
			if pending := testkit.Status(t, store.Store).Pending; pending != 0 || log.count("events=1 ") == 0 {
				t.Errorf("%d events are pending after %v; the log is %q", pending, within, log.All())
			}
		})
	}
}
