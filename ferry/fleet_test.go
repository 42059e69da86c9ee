package ferry_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

func newFleet(t *testing.T, pub ferry.Publisher, cfg ferry.RelayConfig) *ferry.Fleet {
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	fleet, err := ferry.NewFleet(pub, cfg)
	testkit.Must(t, err)
	return fleet
}

func TestFleetRefusesWhatItCouldNotTellApart(t *testing.T) {
	_, err := ferry.NewFleet(nil, ferry.RelayConfig{})
	testkit.WantError(t, err, ferry.ErrInvalid, "publisher")
	_, err = ferry.NewFleet(newKafka(), ferry.RelayConfig{Poll: -1})
	testkit.WantError(t, err, ferry.ErrInvalid, "poll")

	fleet, store := newFleet(t, newKafka(), ferry.RelayConfig{}), newStore(t, 1)
	testkit.Must(t, fleet.Add("a", store))
	testkit.WantError(t, fleet.Add("a", newStore(t, 1)), ferry.ErrInvalid, "of that name")
	testkit.WantError(t, fleet.Add("b", store), ferry.ErrInvalid, `"a"`, "--new-id")
	testkit.WantError(t, fleet.Add("", newStore(t, 1)), ferry.ErrInvalid, "name")
	testkit.WantError(t, fleet.Add("c", nil), ferry.ErrInvalid, "store")
	testkit.WantError(t, fleet.Health(), nil, "not running")
	fleet.Remove("a")
	fleet.Remove("a")
	testkit.Must(t, fleet.Add("b", store))
}

func TestOutboxesComeAndGoWhileAFleetRuns(t *testing.T) {
	t.Parallel()
	var all, own testkit.Log[string]
	published := func(to *testkit.Log[string]) ferry.Hooks {
		return ferry.Hooks{OnPublished: func(b ferry.BatchInfo) { to.Add(b.Outbox + " " + b.Messages[0].ID) }}
	}
	pub, early, late := newKafka(), newStore(t, 2), newStore(t, 2)
	fleet := newFleet(t, pub, ferry.RelayConfig{Hooks: []ferry.Hooks{published(&all)}})
	testkit.Must(t, fleet.Add("early", early))
	run := testkit.Go(t, fleet.Run)
	write(t, early, "k:1")
	all.Await(t, 1)
	testkit.WantError(t, fleet.Run(t.Context()), nil, "already running")

	testkit.Must(t, fleet.Add("late", late, published(&own)))
	fleet.Remove("early")
	if relays := testkit.Status(t, early).Relays; len(relays) > 0 {
		t.Errorf("the removed outbox has the relays %q", relays)
	}
	testkit.WantError(t, fleet.Health("early"), nil, "does not have it")
	write(t, early, "k:2")
	write(t, late, "k:3")
	pub.Await(t, "events", "k:1", "k:3")
	if all, own := all.Await(t, 2), own.Await(t, 1); fmt.Sprint(all, own) != "[early k:1 late k:3] [late k:3]" {
		t.Errorf("the fleet's hook saw %q, and the outbox's %q", all, own)
	}
	testkit.Must(t, run.Stop())
	if relays := testkit.Status(t, late).Relays; len(relays) > 0 {
		t.Errorf("the stopped fleet left the relays %q", relays)
	}
}

// A slowToRelease store drops a lease only once its gate is closed.
type slowToRelease struct {
	ferry.Store
	gate chan struct{}
}

func (s slowToRelease) Lease(ctx context.Context, l ferry.Lease) ([]ferry.Lease, error) {
	if l.Relay != "" && l.TTL == 0 {
		<-s.gate
	}
	return s.Store.Lease(ctx, l)
}

func TestEveryRemoveWaitsUntilTheStoreIsUnused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fleet, store := newFleet(t, newKafka(), ferry.RelayConfig{}), slowToRelease{newStore(t, 1), make(chan struct{})}
		testkit.Must(t, fleet.Add("a", store))
		testkit.Go(t, fleet.Run)
		testkit.Eventually(t, "the fleet is healthy", func() bool { return fleet.Health() == nil })
		var returned atomic.Int64
		for range 2 {
			go func() { fleet.Remove("a"); returned.Add(1) }()
		}
		time.Sleep(time.Second)
		early := returned.Load()
		close(store.gate)
		if time.Sleep(time.Second); early != 0 || returned.Load() != 2 {
			t.Errorf("%d calls returned while the store was in use, and %d in all", early, returned.Load())
		}
	})
}

// An upgradedStore was upgraded by a later release, until it is rolled back.
type upgradedStore struct {
	ferry.Store
	rolledBack atomic.Bool
}

func (s *upgradedStore) Lease(ctx context.Context, l ferry.Lease) ([]ferry.Lease, error) {
	if !s.rolledBack.Load() {
		return nil, ferry.ErrNewerFormat
	}
	return s.Store.Lease(ctx, l)
}

type lineLog struct{ testkit.Log[string] }

func (l *lineLog) Write(line []byte) (int, error) {
	l.Add(string(line))
	return len(line), nil
}

func TestFleetNamesAnOutboxThatStopsAndTriesItAgain(t *testing.T) {
	t.Parallel()
	var log lineLog
	pub, good, bad := newKafka(), newStore(t, 1), newStore(t, 1)
	upgraded := &upgradedStore{Store: bad}
	fleet := newFleet(t, pub, ferry.RelayConfig{Logger: slog.New(slog.NewTextHandler(&log, nil)), Retry: ferry.Backoff{Max: 20 * time.Millisecond}})
	testkit.Must(t, fleet.Add("good", good))
	testkit.Must(t, fleet.Add("bad", upgraded))
	testkit.Go(t, fleet.Run)
	testkit.Eventually(t, "the log names the outbox", func() bool {
		return slices.ContainsFunc(log.All(), func(line string) bool { return strings.Contains(line, `cannot be relayed; trying on" outbox=bad`) })
	})
	write(t, bad, "k:bad")
	write(t, good, "k:good")
	pub.Await(t, "events", "k:good")
	testkit.Must(t, fleet.Health("good"))
	testkit.WantError(t, fleet.Health(), ferry.ErrNewerFormat, `outbox "bad"`)

	upgraded.rolledBack.Store(true)
	pub.Await(t, "events", "k:good", "k:bad")
	testkit.Must(t, fleet.Health())
}

func TestFleetSharesLanesWithAPlainRelay(t *testing.T) {
	t.Parallel()
	pub, store := newKafka(), newStore(t, 2)
	fleet := newFleet(t, pub, ferry.RelayConfig{Name: "fleet"})
	testkit.Must(t, fleet.Add("a", store))
	testkit.Go(t, fleet.Run)
	stop := testkit.Run(t, testkit.NewRelay(t, store, pub, ferry.RelayConfig{Name: "plain"}))
	has := func(lanes int) func() bool {
		return func() bool {
			owners := fmt.Sprint(testkit.Status(t, store).Lanes)
			return strings.Count(owners, "fleet-") == lanes && strings.Count(owners, "plain-") == 2-lanes
		}
	}
	testkit.Eventually(t, "each has a lane", has(1))
	stop()
	testkit.Eventually(t, "the fleet has both", has(2))
}

type readCounter struct {
	ferry.Store
	letters, polls atomic.Int64
}

func (s *readCounter) Letters(ctx context.Context, q ferry.LetterQuery) ([]ferry.Letter, error) {
	s.letters.Add(1)
	return s.Store.Letters(ctx, q)
}

func (s *readCounter) Ready(ctx context.Context) ([]int, error) {
	s.polls.Add(1)
	return s.Store.Ready(ctx)
}

func TestIdleLanesWithoutLettersAreNotSweptAgain(t *testing.T) {
	t.Parallel()
	const tick = 5 * time.Millisecond
	store := newStore(t, 2)
	counter := &readCounter{Store: store}
	testkit.Run(t, testkit.NewRelay(t, counter, newKafka(), ferry.RelayConfig{Poll: tick, Retry: ferry.Backoff{Max: tick}}))
	testkit.Eventually(t, "twenty polls pass without a sweep, after a first one", func() bool {
		letters, polls := counter.letters.Load(), counter.polls.Load()
		testkit.Eventually(t, "the relay polls", func() bool { return counter.polls.Load() > polls+20 })
		return letters > 0 && counter.letters.Load() == letters
	})
	before := counter.letters.Load()
	write(t, store, "k:"+largeValue)
	testkit.Eventually(t, "a lane with a letter is swept again and again", func() bool { return counter.letters.Load() > before+20 })
}
