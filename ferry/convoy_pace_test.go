package ferry_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/memory"
)

// A distant store takes time to answer a poll or a convoy's claims.
type distant struct {
	*memory.Store
	poll  time.Duration
	claim atomic.Int64
	wake  func()
}

func (s *distant) Self() ferry.Store { return s }

func (s *distant) Watch(ctx context.Context, wake func()) error {
	s.wake = wake
	<-ctx.Done()
	return ctx.Err()
}

func (s *distant) Ready(ctx context.Context) ([]int, error) {
	defer time.Sleep(s.poll)
	return s.Store.Ready(ctx)
}

func (s *distant) ClaimAll(ctx context.Context, claims []ferry.Claim) ([]ferry.ClaimResult, error) {
	time.Sleep(time.Duration(s.claim.Load()))
	return s.Store.ClaimAll(ctx, claims)
}

func TestConvoyGivesWayOnlyToManyWritersOfABusyStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, kafka := &distant{Store: newStore(t, 8)}, newFencing()
		testkit.Run(t, testkit.NewRelay(t, store, kafka, ferry.RelayConfig{}))
		var events []string
		// A send takes 4 ms.
		for _, load := range []struct {
			name             string
			gap, claim, trip time.Duration
		}{
			{"few writers and a slow claim", time.Millisecond, 6 * time.Millisecond, 10 * time.Millisecond},
			{"many writers and a slow claim", 200 * time.Microsecond, 6 * time.Millisecond, 40 * time.Millisecond},
			{"many writers and a quick claim", 200 * time.Microsecond, time.Millisecond, 5 * time.Millisecond},
		} {
			store.claim.Store(int64(load.claim))
			events = append(events, trickle(t, store.Store, load.gap, 600*time.Millisecond)...)
			before := len(kafka.sends.All())
			events = append(events, trickle(t, store.Store, load.gap, 400*time.Millisecond)...)
			if got, want := len(kafka.sends.All())-before, int(400*time.Millisecond/load.trip); got < want-1 || got > want+1 {
				t.Errorf("%s: %d trips, want %d", load.name, got, want)
			}
		}
		time.Sleep(time.Second)
		kafka.wantOnce(t, events)
	})
}

func TestEventThatCommitsJustAfterItsWakeUpWaitsForNoTimer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &distant{Store: newStore(t, 8), poll: 200 * time.Microsecond}
		var claimed testkit.Log[time.Time]
		testkit.Run(t, testkit.NewRelay(t, store, newKafka(), ferry.RelayConfig{
			Hooks: []ferry.Hooks{{OnClaimed: func(b ferry.BatchInfo) { claimed.Add(b.End) }}},
		}))
		time.Sleep(time.Second + 10*time.Millisecond) // between two idle polls
		synctest.Wait()
		store.wake()
		time.Sleep(300 * time.Microsecond)
		write(t, store.Store, "k:v")
		committed := time.Now()
		time.Sleep(time.Second)
		if at := claimed.All(); len(at) != 1 || at[0].Sub(committed) > 2*store.poll {
			t.Errorf("an event of %v was claimed at %v", committed, at)
		}
	})
}
