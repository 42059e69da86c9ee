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
			store, kafka, events := newStore(t, 0), &fakeKafka{}, numbered("k", test.events)
			write(t, store, events...)
			drain(t, store, kafka, test.cfg)
			if kafka.want(t, events...); !slices.Equal(kafka.sizes(), test.want) {
				t.Errorf("with %+v the batches have %v events", test.cfg, kafka.sizes())
			}
		})
	}
}

func shares(t *testing.T, store ferry.Store) []int {
	lanes := map[string]int{}
	for _, lane := range status(t, store).Lanes {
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
		first := run(t, newRelay(t, store, &fakeKafka{}, cfg))
		want(time.Millisecond, 8)
		doomed := &cutOff{Store: store}
		run(t, newRelay(t, doomed, &fakeKafka{}, cfg))
		run(t, newRelay(t, store, &fakeKafka{}, cfg))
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
		store, kafka := newStore(t, 0), &fakeKafka{}
		counted := &countingStore{Store: store} // it hides the wake-ups
		run(t, newRelay(t, counted, kafka, ferry.RelayConfig{}))
		time.Sleep(time.Second)
		counted.claims.Store(0)
		counted.heartbeats.Store(0)
		time.Sleep(time.Minute)
		if claims, beats := counted.claims.Load(), counted.heartbeats.Load(); claims != 0 || beats < 15 || beats > 19 {
			t.Errorf("an idle minute had %d claims and %d heartbeats", claims, beats)
		}
		write(t, store, "k:1")
		time.Sleep(260 * time.Millisecond)
		kafka.want(t, "k:1")
	})
}

func TestWakeUpBeatsThePoll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, kafka := newStore(t, 0), &fakeKafka{}
		run(t, newRelay(t, store, kafka, ferry.RelayConfig{Poll: time.Hour}))
		time.Sleep(time.Hour)
		write(t, store, "k:1")
		time.Sleep(5 * time.Millisecond)
		kafka.want(t, "k:1")
	})
}

func TestFailuresBackOffWithJitterAndBuryNothing(t *testing.T) {
	for _, failure := range []error{ferry.ErrRetriable, ferry.ErrFenced, ferry.ErrFatal, ferry.ErrBackpressure, errors.New("unknown")} {
		synctest.Test(t, func(t *testing.T) {
			store, kafka := newStore(t, 1), &fakeKafka{}
			relay := newRelay(t, store, kafka, ferry.RelayConfig{Retry: ferry.Backoff{Min: 10 * time.Millisecond, Max: time.Second}})
			run(t, relay)
			time.Sleep(time.Second)
			kafka.set(func() { kafka.down = failure })
			write(t, store, "k:1", "k:2")
			time.Sleep(time.Minute)
			wantError(t, relay.Health(), failure, "lane 0")

			waits := map[time.Duration]bool{}
			kafka.set(func() {
				kafka.down = nil
				for i := 10; i < len(kafka.opens); i++ {
					waits[kafka.opens[i].Sub(kafka.opens[i-1])] = true
				}
			})
			if all := slices.Sorted(maps.Keys(waits)); len(all) < 40 || all[0] < time.Second/2 || all[len(all)-1] > time.Second {
				t.Errorf("the waits were %v", all)
			}
			time.Sleep(2 * time.Minute)
			kafka.want(t, "k:1", "k:2")
			must(t, relay.Health())
		})
	}
}

func TestStartOutlastsAnOutageButNotARefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, kafka := newStore(t, 1), &fakeKafka{down: ferry.ErrFatal}
		relay := newRelay(t, store, kafka, ferry.RelayConfig{})
		wantError(t, relay.Run(t.Context()), ferry.ErrFatal, "start relay")
		kafka.down = ferry.ErrRetriable
		wantError(t, relay.Drain(t.Context()), ferry.ErrRetriable, "start relay")

		run(t, relay)
		write(t, store, "k:1")
		time.Sleep(time.Minute)
		wantError(t, relay.Health(), ferry.ErrRetriable, "")
		if err := relay.Run(t.Context()); err == nil || !strings.Contains(err.Error(), "already running") {
			t.Errorf("a second Run returned %v", err)
		}
		kafka.set(func() { kafka.down = nil })
		time.Sleep(time.Minute)
		kafka.want(t, "k:1")
	})
}

func TestRelayStopsForALaterRelease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newStore(t, 1)
		_, err := store.Lease(t.Context(), ferry.Lease{Relay: "later", TTL: time.Hour, State: []byte(`{"v":2,"lanes":[]}`)})
		must(t, err)
		wantError(t, newRelay(t, store, &fakeKafka{}, ferry.RelayConfig{}).Run(t.Context()), ferry.ErrNewerFormat, `"later"`)
	})
}

func TestLeaseOfFormat1IsRead(t *testing.T) {
	store := newStore(t, 2)
	_, err := store.Lease(t.Context(), ferry.Lease{Relay: "old", TTL: time.Hour, State: []byte(`{"v":1,"lanes":{"1":"why"}}`)})
	must(t, err)
	if lanes := status(t, store).Lanes; lanes[0].Owner != "" || lanes[1].Owner != "old" || lanes[1].Stuck != "why" {
		t.Errorf("the lanes are %+v", lanes)
	}
}

func TestHookThatPanicsOrBlocksStopsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, kafka, events := newStore(t, 1), &fakeKafka{}, numbered("k", 1500)
		var panics, blocks, published atomic.Int32
		unblock := make(chan struct{})
		defer close(unblock)
		write(t, store, events...)
		drain(t, store, kafka, ferry.RelayConfig{BatchSize: 1, Hooks: []ferry.Hooks{
			{OnClaimed: func(ferry.BatchInfo) { panics.Add(1); panic("hook") }},
			{OnPublished: func(ferry.BatchInfo) { blocks.Add(1); <-unblock }},
			{OnPublished: func(b ferry.BatchInfo) { published.Add(int32(len(b.Messages))) }},
		}})
		kafka.want(t, events...)
		if pending := status(t, store).Pending; pending != 0 || panics.Load() != 1500 || blocks.Load() != 1 || published.Load() != 1500 {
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
		_, err := ferry.NewRelay(newStore(t, 1), &fakeKafka{}, cfg)
		wantError(t, err, ferry.ErrInvalid, cause)
	}
}

// A slowKafka reports whether a send was cut short.
type slowKafka struct {
	*fakeKafka
	cut *atomic.Bool
}

func (k slowKafka) Open(context.Context, ferry.Meta, int) (ferry.Producer, error) { return k, nil }

func (k slowKafka) Send(ctx context.Context, msgs []ferry.Message, token string) error {
	time.Sleep(2 * time.Second)
	k.cut.Store(ctx.Err() != nil)
	return k.fakeKafka.Send(ctx, msgs, token)
}

func TestRivalReachingForALaneDoesNotCutItsBatchShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, kafka := newStore(t, 1), slowKafka{&fakeKafka{}, new(atomic.Bool)}
		write(t, store, "k:1")
		run(t, newRelay(t, store, kafka, ferry.RelayConfig{Name: "b"}))
		time.Sleep(time.Second)
		_, err := store.Lease(t.Context(), ferry.Lease{Relay: "a", TTL: time.Hour, State: []byte(`{"v":1,"lanes":{"0":""}}`)})
		must(t, err)
		time.Sleep(5 * time.Second)
		if s := status(t, store); kafka.cut.Load() || s.Pending != 0 || s.Lanes[0].Owner != "a" {
			t.Errorf("the send was cut short: %v; the status is %+v", kafka.cut.Load(), s)
		}
	})
}

func TestRelayCutOffFromKafkaLeavesItsLanesToOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, good, bad := newStore(t, 8), &fakeKafka{}, &fakeKafka{}
		run(t, newRelay(t, store, good, ferry.RelayConfig{}))
		run(t, newRelay(t, store, bad, ferry.RelayConfig{}))
		time.Sleep(time.Second)
		bad.set(func() { bad.down = ferry.ErrFatal })
		for i := range 100 {
			write(t, store, fmt.Sprint(i, ":1"))
		}
		if time.Sleep(5 * time.Second); status(t, store).Pending == 0 {
			t.Fatal("the relay had no lanes")
		}
		if time.Sleep(25 * time.Second); len(good.messages("events")) != 100 || !slices.Equal(shares(t, store), []int{8}) {
			t.Fatalf("the status is %+v", status(t, store))
		}
		bad.set(func() { bad.down = nil })
		if time.Sleep(10 * time.Second); !slices.Equal(shares(t, store), []int{4, 4}) {
			t.Fatalf("the relay did not return: %+v", status(t, store))
		}
	})
}
