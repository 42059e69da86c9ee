package ferry_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/memory"
)

// A fencing publisher is a picky one that is transactional, fences as Kafka does,
// and notes each send. Every step takes some time.
type fencing struct {
	*picky
	openFault func(lane int) error
	unfit     string // a writer whose sends fail

	sends testkit.Log[send]
	open  atomic.Int32

	mu     sync.Mutex
	epochs map[string]int
}

type send struct {
	writer string
	lanes  []int
	err    error
}

func newFencing() *fencing {
	k := &fencing{picky: newKafka(), epochs: map[string]int{}}
	k.Idempotent = false
	return k
}

func (k *fencing) raise(writer string, by int) int {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.epochs[writer] += by
	return k.epochs[writer]
}

func (k *fencing) Open(ctx context.Context, outbox ferry.Meta, lane int) (ferry.Producer, error) {
	if time.Sleep(3 * time.Millisecond); k.openFault != nil {
		if err := k.openFault(lane); err != nil {
			return nil, err
		}
	}
	p, err := k.picky.Open(ctx, outbox, lane)
	k.open.Add(1)
	return fencingProducer{p, k, lane, k.raise(p.Writer(), 1)}, err
}

type fencingProducer struct {
	ferry.Producer
	kafka       *fencing
	lane, epoch int
}

func (p fencingProducer) Close() { p.kafka.open.Add(-1) }

func (p fencingProducer) Fence(_ context.Context, writer string) error {
	if writer != p.Writer() {
		time.Sleep(time.Duration(3*p.lane) * time.Millisecond)
		p.kafka.raise(writer, 1)
	}
	return nil
}

func (p fencingProducer) Send(ctx context.Context, msgs []ferry.Message, token string) error {
	return p.SendFor(ctx, []int{p.lane}, msgs, token)
}

func (p fencingProducer) SendFor(ctx context.Context, lanes []int, msgs []ferry.Message, token string) error {
	time.Sleep(3 * time.Millisecond)
	err := ferry.ErrFenced
	if p.Writer() == p.kafka.unfit {
		err = ferry.ErrRetriable
	} else if p.kafka.raise(p.Writer(), 0) == p.epoch {
		err = p.Producer.(interface {
			SendFor(context.Context, []int, []ferry.Message, string) error
		}).SendFor(ctx, lanes, msgs, token)
	}
	p.kafka.sends.Add(send{p.Writer(), lanes, err})
	return err
}

// failures returns the sends that failed.
func (k *fencing) failures() []send {
	return slices.DeleteFunc(k.sends.All(), func(s send) bool { return s.err == nil })
}

// wantOnce checks that each of the events has landed once, and no other.
func (k *fencing) wantOnce(t *testing.T, events []string) {
	t.Helper()
	var landed []string
	for _, m := range k.Messages("events") {
		landed = append(landed, m.ID)
	}
	if slices.Sort(landed); !slices.Equal(landed, slices.Sorted(slices.Values(events))) {
		t.Errorf("%d events landed for %d written", len(landed), len(events))
	}
}

// trickle writes events of many keys for that long, one for each gap.
func trickle(t *testing.T, store *memory.Store, gap, length time.Duration) (events []string) {
	for start := time.Now(); time.Since(start) < length; time.Sleep(gap) {
		events = append(events, fmt.Sprint(len(events)%64, ":", time.Now().UnixNano()))
		write(t, store, events[len(events)-1])
	}
	return events
}

func everyLane() (events []string) {
	for key := range 64 {
		events = append(events, fmt.Sprint(key, ":v"))
	}
	return events
}

// A convoyStore counts claims. Unless it is its own Self, it is a user's wrapper.
type convoyStore struct {
	*memory.Store
	wrapper, unsupported bool
	claims, all          atomic.Int32
}

func (s *convoyStore) Self() ferry.Store {
	if s.wrapper {
		return s.Store.Self()
	}
	return s
}

func (s *convoyStore) Claim(ctx context.Context, c ferry.Claim) (ferry.Claimed, error) {
	s.claims.Add(1)
	return s.Store.Claim(ctx, c)
}

func (s *convoyStore) ClaimAll(ctx context.Context, claims []ferry.Claim) ([]ferry.ClaimResult, error) {
	if s.all.Add(1); s.unsupported {
		return nil, fmt.Errorf("old tables: %w", errors.ErrUnsupported)
	}
	return s.Store.ClaimAll(ctx, claims)
}

func TestQuietLanesShareOneWriteAndOneTransaction(t *testing.T) {
	for name, c := range map[string]struct {
		store       *convoyStore
		claims, all int32 // to open the batches, and to settle them
	}{
		"a store that claims together": {&convoyStore{}, 0, 2},
		"a store that cannot just now": {&convoyStore{unsupported: true}, 16, 2},
		"a type that embeds a store":   {&convoyStore{wrapper: true}, 16, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			store, kafka := c.store, newFencing()
			store.Store = newStore(t, 8)
			testkit.Run(t, testkit.NewRelay(t, store, kafka, ferry.RelayConfig{}))
			time.Sleep(time.Second)
			write(t, store.Store, everyLane()...)
			time.Sleep(time.Second)
			kafka.wantOnce(t, everyLane())
			if sends := kafka.sends.All(); len(sends) != 1 || len(sends[0].lanes) != 8 || store.claims.Load() != c.claims || store.all.Load() != c.all {
				t.Errorf("%s: the sends were %v, after %d calls of Claim and %d of ClaimAll", name, sends, store.claims.Load(), store.all.Load())
			}
		})
	}
}

// A wrapping publisher hides all but the methods of [ferry.Producer].
type wrapping struct{ ferry.Publisher }

func (p wrapping) Open(ctx context.Context, outbox ferry.Meta, lane int) (ferry.Producer, error) {
	producer, err := p.Publisher.Open(ctx, outbox, lane)
	return struct{ ferry.Producer }{producer}, err
}

func TestWrappedProducersSendTheirOwnLanes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, kafka := newStore(t, 8), newFencing()
		testkit.Run(t, testkit.NewRelay(t, store, wrapping{kafka}, ferry.RelayConfig{}))
		events := trickle(t, store, time.Millisecond, time.Second)
		time.Sleep(2 * time.Minute)
		kafka.wantOnce(t, events)
		for _, s := range kafka.sends.All() {
			if s.writer != fmt.Sprint("writer-", s.lanes[0]) || len(s.lanes) != 1 {
				t.Fatalf("a send was %v", s)
			}
		}
		if opened := len(kafka.Opens()); opened != 8 || kafka.open.Load() != 0 {
			t.Errorf("%d producers were opened, and %d still are", opened, kafka.open.Load())
		}
	})
}

func TestProducersFollowTheLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, kafka := newStore(t, 8), newFencing()
		testkit.Run(t, testkit.NewRelay(t, store, kafka, ferry.RelayConfig{}))
		want := func(when string, open int32) {
			t.Helper()
			if kafka.open.Load() != open {
				t.Errorf("%s, %d producers are open; want %d", when, kafka.open.Load(), open)
			}
		}
		time.Sleep(time.Second)
		want("before any event", 0)
		events := trickle(t, store, 100*time.Millisecond, time.Second)
		want("at 10 events a second", 1)

		events = append(events, trickle(t, store, time.Millisecond, time.Second)...)
		want("at 1,000 events a second", 3)
		sends := kafka.sends.All()
		if a, b, c := sends[len(sends)-3].writer, sends[len(sends)-2].writer, sends[len(sends)-1].writer; a == b || b == c || a == c {
			t.Errorf("the last sends were by %s, %s and %s", a, b, c)
		}

		time.Sleep(2 * time.Minute)
		want("after a pause", 0)
		events = append(events, trickle(t, store, 100*time.Millisecond, time.Second)...)
		want("at 10 events a second again", 1)
		kafka.wantOnce(t, events)
	})
}

func TestLaneWithABacklogLeavesTheConvoyAndComesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, kafka, release := newStore(t, 8), newFencing(), make(chan struct{})
		kafka.BeforeSend = func(_ context.Context, msgs []ferry.Message) error {
			if len(msgs) > 150 {
				<-release
			}
			return nil
		}
		testkit.Run(t, testkit.NewRelay(t, store, kafka, ferry.RelayConfig{}))
		backlog := numbered("hot", 1000)
		write(t, store, backlog...)
		time.Sleep(time.Second)
		write(t, store, everyLane()...)
		time.Sleep(time.Second)
		waiting := slices.DeleteFunc(testkit.Status(t, store).Lanes, func(l ferry.LaneStatus) bool { return l.Pending == 0 })
		if len(waiting) != 1 || waiting[0].Pending < 900 {
			t.Errorf("while the backlog's send is held, these lanes wait: %v", waiting)
		}

		close(release)
		time.Sleep(time.Second)
		kafka.wantOnce(t, append(backlog, everyLane()...))
		before := len(kafka.sends.All())
		write(t, store, everyLane()...)
		time.Sleep(time.Second)
		if sends := kafka.sends.All()[before:]; len(sends) != 1 || len(sends[0].lanes) != 8 {
			t.Errorf("after the backlog, the sends were %v", sends)
		}
	})
}

func TestOneFailedTripFailsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, kafka := newStore(t, 8), newFencing()
		var fail atomic.Bool
		kafka.BeforeSend = func(context.Context, []ferry.Message) error {
			if fail.Swap(false) {
				return ferry.ErrRetriable
			}
			return nil
		}
		relay := testkit.NewRelay(t, store, kafka, ferry.RelayConfig{})
		testkit.Run(t, relay)
		var events []string
		for range 10 {
			events = append(events, trickle(t, store, time.Millisecond, 500*time.Millisecond)...)
			fail.Store(true)
		}
		fail.Store(false)
		time.Sleep(time.Second)
		kafka.wantOnce(t, events)
		testkit.Must(t, relay.Health())
		failures := kafka.failures()
		if len(failures) != 9 || !slices.ContainsFunc(failures, func(s send) bool { return len(s.lanes) > 2 }) {
			t.Errorf("nine sends were made to fail, and these did: %v", failures)
		}
	})
}

func TestRefusedEventsDoNotStopAConvoy(t *testing.T) {
	for value, failsASend := range map[string]bool{largeValue: false, invalidValue: true} {
		synctest.Test(t, func(t *testing.T) {
			store, kafka := newStore(t, 8), newFencing()
			testkit.Run(t, testkit.NewRelay(t, store, kafka, ferry.RelayConfig{}))
			time.Sleep(time.Second)
			write(t, store, append(everyLane(), "bad:"+value, "bad:next")...)
			time.Sleep(10 * time.Second)
			kafka.wantOnce(t, everyLane())
			if status := testkit.Status(t, store); status.Dead != 1 || status.Held != 1 || status.Pending != 0 {
				t.Errorf("%s: the outbox has %+v", value, status.LaneStats)
			}
			if first := kafka.sends.All()[0]; len(first.lanes) < 7 || (first.err != nil) != failsASend {
				t.Errorf("%s: the first send was %v", value, first)
			}
		})
	}
}

func TestIDThatCannotBeUsedStopsNoOtherLane(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, kafka := newStore(t, 8), newFencing()
		var refused atomic.Int32
		kafka.openFault = func(lane int) error {
			if lane != 0 {
				return nil
			}
			refused.Add(1)
			time.Sleep(10 * time.Second)
			return ferry.ErrRetriable
		}
		// Lane 0 is the first to drive. It has no events, so it comes back to the convoy.
		events := outsideLane(t, 0)
		testkit.Run(t, testkit.NewRelay(t, store, kafka, ferry.RelayConfig{}))
		for range 3 {
			time.Sleep(time.Second)
			write(t, store, events...)
			time.Sleep(time.Minute)
		}
		kafka.wantOnce(t, slices.Repeat(events, 3))
		if sends := kafka.sends.All(); refused.Load() != 1 || len(sends[len(sends)-1].lanes) != 7 {
			t.Errorf("the id was tried %d times, and the sends were %v", refused.Load(), sends)
		}
	})
}

func TestLanesChangeHandsUnderATrickleWithoutAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, kafka := newStore(t, 8), newFencing()
		var failures, gained atomic.Int32
		cfg := ferry.RelayConfig{Hooks: []ferry.Hooks{{
			OnError:      func(ferry.LaneInfo, error) { failures.Add(1) },
			OnLaneGained: func(ferry.LaneInfo) { gained.Add(1) },
		}}}
		var events []string
		stopLast := func() {}
		for range 4 {
			stop := testkit.Run(t, testkit.NewRelay(t, store, kafka, cfg))
			events = append(events, trickle(t, store, time.Millisecond, time.Second)...)
			stopLast()
			stopLast = stop
		}
		time.Sleep(time.Second)
		kafka.wantOnce(t, events)
		if failures.Load() != 0 || gained.Load() < 24 {
			t.Errorf("lanes were gained %d times, with %d failures; the failed sends are %v", gained.Load(), failures.Load(), kafka.failures())
		}
	})
}

// outsideLane returns events for each of 8 lanes but one.
func outsideLane(t *testing.T, lane int) []string {
	return slices.DeleteFunc(everyLane(), func(e string) bool {
		probe := newStore(t, 8)
		write(t, probe, e)
		return testkit.Status(t, probe).Lanes[lane].Pending > 0
	})
}

func TestIDThatCannotSendStopsDriving(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, kafka, events := newStore(t, 8), newFencing(), outsideLane(t, 0)
		kafka.unfit = "writer-0"
		testkit.Run(t, testkit.NewRelay(t, store, kafka, ferry.RelayConfig{}))
		for range 3 {
			time.Sleep(time.Second)
			write(t, store, events...)
			time.Sleep(time.Second)
		}
		kafka.wantOnce(t, slices.Repeat(events, 3))
		if failures := kafka.failures(); len(failures) != 1 {
			t.Errorf("these sends failed: %v", failures)
		}
	})
}

func TestLaneThatIsLostWhileTheDriverConnectsFailsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, kafka, connect := newStore(t, 8), newFencing(), make(chan struct{})
		kafka.openFault = func(lane int) error {
			if lane == 0 {
				<-connect
			}
			return nil
		}
		var failures, lost atomic.Int32
		cfg := ferry.RelayConfig{Name: "a", StopTimeout: time.Second, Hooks: []ferry.Hooks{{
			OnError:    func(ferry.LaneInfo, error) { failures.Add(1) },
			OnLaneLost: func(ferry.LaneInfo) { lost.Add(1) },
		}}}
		testkit.Run(t, testkit.NewRelay(t, store, kafka, cfg))
		time.Sleep(time.Second)
		write(t, store, everyLane()...)
		testkit.Run(t, testkit.NewRelay(t, store, kafka, ferry.RelayConfig{Name: "b"}))
		time.Sleep(5 * time.Second)
		close(connect)
		time.Sleep(time.Second)
		kafka.wantOnce(t, everyLane())
		if failures.Load() != 0 || lost.Load() != 4 {
			t.Errorf("%d lanes were lost, with %d failures", lost.Load(), failures.Load())
		}
	})
}

// The doctor would take an empty writer for a sign of idempotent mode.
func TestLastSettleKeepsTheWriter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, kafka := newStore(t, 1), newFencing()
		write(t, store, "k:v")
		lane := ferry.NewLane(store, kafka, ferry.RelayConfig{}, 0)
		testkit.Must(t, lane.Begin())
		_, errs := lane.Drive([]*ferry.Lane{lane})
		testkit.Must(t, errors.Join(errs[0], lane.End()))
		if batch, err := store.Load(t.Context(), 0); len(batch.Positions) > 0 || batch.Writer != "writer-0" {
			t.Errorf("the lane has %+v: %v", batch, err)
		}
	})
}
