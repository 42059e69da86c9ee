package ferry_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

// The tests in this file run on synctest's clock, which also fails a test that
// leaves a goroutine behind.

func numbered(key string, n int) (events []string) {
	for i := range n {
		events = append(events, fmt.Sprintf("%s:%04d", key, i))
	}
	return events
}

func TestBatchesAreCappedByCountAndBytes(t *testing.T) {
	for _, test := range []struct {
		cfg    ferry.RelayConfig
		events int
		want   []int
	}{
		{ferry.RelayConfig{}, 3600, []int{100, 200, 400, 800, 1000, 1000, 100}},
		{ferry.RelayConfig{BatchSize: 300}, 700, []int{300, 300, 100}},
		{ferry.RelayConfig{BatchBytes: 20}, 7, []int{3, 3, 1}},
		{ferry.RelayConfig{BatchBytes: 1}, 2, []int{1, 1}},
	} {
		synctest.Test(t, func(t *testing.T) {
			store, kafka, events := newStore(t, 0), newKafka(), numbered("k", test.events)
			write(t, store, events...)
			testkit.Drain(t, store, kafka, test.cfg)
			var sizes []int
			for _, batch := range kafka.Batches() {
				sizes = append(sizes, len(batch))
			}
			if kafka.Want(t, "events", events...); !slices.Equal(sizes, test.want) {
				t.Errorf("with %+v the batches have %v events", test.cfg, sizes)
			}
		})
	}
}

func shares(t *testing.T, store ferry.Store) []int {
	lanes := map[string]int{}
	for _, lane := range testkit.Status(t, store).Lanes {
		if lane.Owner != "" {
			lanes[lane.Owner]++
		}
	}
	return slices.Sorted(maps.Values(lanes))
}

// A cutOff store fails once it is cut, as it would for a relay that has died.
type cutOff struct {
	ferry.Store
	cut atomic.Pointer[error]
}

func (s *cutOff) Lease(ctx context.Context, l ferry.Lease) ([]ferry.Lease, error) {
	if err := s.cut.Load(); err != nil {
		return nil, *err
	}
	return s.Store.Lease(ctx, l)
}

func TestRelaysShareLanesEvenlyAsTheyComeAndGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newStore(t, 8)
		var working atomic.Int32
		cfg := ferry.RelayConfig{Hooks: []ferry.Hooks{{
			OnLaneGained: func(ferry.LaneInfo) { working.Add(1) },
			OnLaneLost:   func(ferry.LaneInfo) { working.Add(-1) },
		}}}
		want := func(after time.Duration, lanes ...int) {
			t.Helper()
			time.Sleep(after)
			if got := shares(t, store); !slices.Equal(got, lanes) || working.Load() != 8 {
				t.Fatalf("the shares are %v, not %v, and %d lanes are being worked", got, lanes, working.Load())
			}
		}
		first := testkit.Run(t, testkit.NewRelay(t, store, newKafka(), cfg))
		want(time.Millisecond, 8)
		doomed := &cutOff{Store: store}
		testkit.Run(t, testkit.NewRelay(t, doomed, newKafka(), cfg))
		testkit.Run(t, testkit.NewRelay(t, store, newKafka(), cfg))
		want(time.Second, 2, 3, 3)
		first()
		want(300*time.Millisecond, 4, 4)
		doomed.cut.Store(new(errors.New("cut off")))
		want(5*time.Second, 4, 4)
		want(5500*time.Millisecond, 8)
		doomed.cut.Store(nil)
		want(time.Second, 4, 4)
	})
}

type countingStore struct {
	ferry.Store
	claims, heartbeats atomic.Int32
}

func (s *countingStore) Claim(ctx context.Context, c ferry.Claim) (ferry.Claimed, error) {
	s.claims.Add(1)
	return s.Store.Claim(ctx, c)
}

func (s *countingStore) Lease(ctx context.Context, l ferry.Lease) ([]ferry.Lease, error) {
	if l.Relay != "" {
		s.heartbeats.Add(1)
	}
	return s.Store.Lease(ctx, l)
}

func TestIdleRelayWritesOnlyItsLeaseAndStillPolls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, kafka := newStore(t, 0), newKafka()
		counted := &countingStore{Store: store} // it hides the wake-ups
		testkit.Run(t, testkit.NewRelay(t, counted, kafka, ferry.RelayConfig{}))
		time.Sleep(time.Second)
		counted.claims.Store(0)
		counted.heartbeats.Store(0)
		time.Sleep(time.Minute)
		if claims, beats := counted.claims.Load(), counted.heartbeats.Load(); claims != 0 || beats < 15 || beats > 19 {
			t.Errorf("an idle minute had %d claims and %d heartbeats", claims, beats)
		}
		write(t, store, "k:1")
		time.Sleep(260 * time.Millisecond)
		kafka.Want(t, "events", "k:1")
	})
}

func TestWakeUpBeatsThePoll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, kafka := newStore(t, 0), newKafka()
		testkit.Run(t, testkit.NewRelay(t, store, kafka, ferry.RelayConfig{Poll: time.Hour}))
		time.Sleep(time.Hour)
		write(t, store, "k:1")
		time.Sleep(5 * time.Millisecond)
		kafka.Want(t, "events", "k:1")
	})
}

func TestFailuresBackOffWithJitterAndBuryNothing(t *testing.T) {
	for _, failure := range []error{ferry.ErrRetriable, ferry.ErrFenced, ferry.ErrFatal, ferry.ErrBackpressure, errors.New("unknown")} {
		synctest.Test(t, func(t *testing.T) {
			store, kafka := newStore(t, 1), newKafka()
			relay := testkit.NewRelay(t, store, kafka, ferry.RelayConfig{Retry: ferry.Backoff{Min: 10 * time.Millisecond, Max: time.Second}})
			testkit.Run(t, relay)
			time.Sleep(time.Second)
			kafka.SetDown(failure)
			write(t, store, "k:1", "k:2")
			time.Sleep(time.Minute)
			testkit.WantError(t, relay.Health(), failure, "lane 0")

			waits, opens := map[time.Duration]bool{}, kafka.Opens()
			kafka.SetDown(nil)
			for i := 10; i < len(opens); i++ {
				waits[opens[i].Sub(opens[i-1])] = true
			}
			if all := slices.Sorted(maps.Keys(waits)); len(all) < 40 || all[0] < time.Second/2 || all[len(all)-1] > time.Second {
				t.Errorf("the waits were %v", all)
			}
			time.Sleep(2 * time.Minute)
			kafka.Want(t, "events", "k:1", "k:2")
			testkit.Must(t, relay.Health())
		})
	}
}

func TestStartOutlastsAnOutageButNotARefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, kafka := newStore(t, 1), newKafka()
		kafka.SetDown(ferry.ErrFatal)
		relay := testkit.NewRelay(t, store, kafka, ferry.RelayConfig{})
		testkit.WantError(t, relay.Run(t.Context()), ferry.ErrFatal, "start relay")
		kafka.SetDown(ferry.ErrRetriable)
		testkit.WantError(t, relay.Drain(t.Context()), ferry.ErrRetriable, "start relay")

		testkit.Run(t, relay)
		write(t, store, "k:1")
		time.Sleep(time.Minute)
		testkit.WantError(t, relay.Health(), ferry.ErrRetriable)
		if err := relay.Run(t.Context()); err == nil || !strings.Contains(err.Error(), "already running") {
			t.Errorf("a second Run returned %v", err)
		}
		kafka.SetDown(nil)
		time.Sleep(time.Minute)
		kafka.Want(t, "events", "k:1")
	})
}

func TestRelayStopsForALaterRelease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newStore(t, 1)
		_, err := store.Lease(t.Context(), ferry.Lease{Relay: "later", TTL: time.Hour, State: []byte(`{"v":2,"lanes":[]}`)})
		testkit.Must(t, err)
		testkit.WantError(t, testkit.NewRelay(t, store, newKafka(), ferry.RelayConfig{}).Run(t.Context()), ferry.ErrNewerFormat, `"later"`)
	})
}

func TestLeaseOfFormat1IsRead(t *testing.T) {
	store := newStore(t, 2)
	_, err := store.Lease(t.Context(), ferry.Lease{Relay: "old", TTL: time.Hour, State: []byte(`{"v":1,"lanes":{"1":"why"}}`)})
	testkit.Must(t, err)
	if lanes := testkit.Status(t, store).Lanes; lanes[0].Owner != "" || lanes[1].Owner != "old" || lanes[1].Stuck != "why" {
		t.Errorf("the lanes are %+v", lanes)
	}
}

func TestHookThatPanicsOrBlocksStopsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, kafka, events := newStore(t, 1), newKafka(), numbered("k", 1500)
		var panics, blocks, published atomic.Int32
		unblock := make(chan struct{})
		defer close(unblock)
		write(t, store, events...)
		testkit.Drain(t, store, kafka, ferry.RelayConfig{BatchSize: 1, Hooks: []ferry.Hooks{
			{OnClaimed: func(ferry.BatchInfo) { panics.Add(1); panic("hook") }},
			{OnPublished: func(ferry.BatchInfo) { blocks.Add(1); <-unblock }},
			{OnPublished: func(b ferry.BatchInfo) { published.Add(int32(len(b.Messages))) }},
		}})
		kafka.Want(t, "events", events...)
		if pending := testkit.Status(t, store).Pending; pending != 0 || panics.Load() != 1500 || blocks.Load() != 1 || published.Load() != 1500 {
			t.Errorf("%d pending; %d panics, %d blocked, %d seen by the good hook", pending, panics.Load(), blocks.Load(), published.Load())
		}
	})
}

func TestBadRelayConfigIsRefused(t *testing.T) {
	for cause, cfg := range map[string]ferry.RelayConfig{
		"batch size 10001":  {BatchSize: 10_001},
		"batch bytes -1":    {BatchBytes: -1},
		"lease 1ms":         {Lease: time.Millisecond},
		"poll":              {Poll: -1},
		"stop timeout":      {StopTimeout: -1},
		"dead-letter topic": {DeadLetterTopic: "a b"},
		"relay name":        {Name: "\x00"},
		"1s":                {Retry: ferry.Backoff{Min: time.Minute, Max: time.Second}},
	} {
		_, err := ferry.NewRelay(newStore(t, 1), newKafka(), cfg)
		testkit.WantError(t, err, ferry.ErrInvalid, cause)
	}
}

func TestRivalReachingForALaneDoesNotCutItsBatchShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, kafka := newStore(t, 1), newKafka()
		var cut atomic.Bool
		kafka.BeforeSend = func(ctx context.Context, _ []ferry.Message) error {
			time.Sleep(2 * time.Second)
			cut.Store(ctx.Err() != nil)
			return nil
		}
		write(t, store, "k:1")
		testkit.Run(t, testkit.NewRelay(t, store, kafka, ferry.RelayConfig{Name: "b"}))
		time.Sleep(time.Second)
		_, err := store.Lease(t.Context(), ferry.Lease{Relay: "a", TTL: time.Hour, State: []byte(`{"v":1,"lanes":{"0":""}}`)})
		testkit.Must(t, err)
		time.Sleep(5 * time.Second)
		if s := testkit.Status(t, store); cut.Load() || s.Pending != 0 || s.Lanes[0].Owner != "a" {
			t.Errorf("the send was cut short: %v; the status is %+v", cut.Load(), s)
		}
	})
}

func TestRelayCutOffFromKafkaLeavesItsLanesToOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, good, bad := newStore(t, 8), newKafka(), newKafka()
		testkit.Run(t, testkit.NewRelay(t, store, good, ferry.RelayConfig{}))
		testkit.Run(t, testkit.NewRelay(t, store, bad, ferry.RelayConfig{}))
		time.Sleep(time.Second)
		bad.SetDown(ferry.ErrFatal)
		for i := range 100 {
			write(t, store, fmt.Sprint(i, ":1"))
		}
		if time.Sleep(5 * time.Second); testkit.Status(t, store).Pending == 0 {
			t.Fatal("the relay had no lanes")
		}
		if time.Sleep(25 * time.Second); len(good.Messages("events")) != 100 || !slices.Equal(shares(t, store), []int{8}) {
			t.Fatalf("the status is %+v", testkit.Status(t, store))
		}
		bad.SetDown(nil)
		if time.Sleep(10 * time.Second); !slices.Equal(shares(t, store), []int{4, 4}) {
			t.Fatalf("the relay did not return: %+v", testkit.Status(t, store))
		}
	})
}
