package ferry_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

func letters(t *testing.T, store ferry.Store, sel ferry.Selection) (all []ferry.Letter) {
	t.Helper()
	for l, err := range ferry.ListLetters(t.Context(), store, sel) {
		testkit.Must(t, err)
		all = append(all, l)
	}
	return all
}

func TestPoisonIsFoundAloneAndHoldsOnlyItsKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, kafka := newStore(t, 1), newKafka()
		before, after := numbered("a", 60), numbered("b", 39)
		write(t, store, slices.Concat(before, []string{"p:1", "p:invalid", "p:3"}, after)...)
		var reported []ferry.Letter
		cfg := ferry.RelayConfig{DeadLetterTopic: deadTopic, Hooks: []ferry.Hooks{{OnDead: func(l ferry.Letter) { reported = append(reported, l) }}}}
		testkit.Drain(t, store, kafka, cfg)
		kafka.Want(t, "events", slices.Concat(before, []string{"p:1"}, after)...)

		dead := letters(t, store, ferry.Selection{All: true})
		if len(dead) != 1 || len(reported) != 1 || dead[0].ID != "p:invalid" || dead[0].Kind != ferry.KindInvalid || dead[0].At.IsZero() || dead[0].Reason != `record refused: bad \x00\xff record` {
			t.Fatalf("the dead letters are %+v, and the hook saw %d", dead, len(reported))
		}
		copies := kafka.Messages(deadTopic)
		if len(copies) != 1 || string(copies[0].Value) != "invalid" {
			t.Fatalf("the copies are %+v", copies)
		}
		for header, want := range map[string]string{"topic": "events", "id": "p:invalid", "kind": "invalid", "reason": dead[0].Reason, "time": dead[0].At.Format(time.RFC3339Nano)} {
			if got, _ := copies[0].Header("ferry-dead-" + header); string(got) != want {
				t.Errorf("the copy's %s is %q, not %q", header, got, want)
			}
		}

		write(t, store, "p:4")
		kafka.mended.Store(true)
		if n, err := ferry.Redrive(t.Context(), store, ferry.Selection{Topic: "events"}); n != 1 || err != nil {
			t.Fatalf("redrove %d: %v", n, err)
		}
		testkit.Drain(t, store, kafka, cfg)
		kafka.Want(t, "events", slices.Concat(before, []string{"p:1"}, after, []string{"p:invalid", "p:3", "p:4"})...)
	})
}

func TestSkipDeadLetsTheKeyGoOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, kafka := newStore(t, 1), newKafka()
		write(t, store, "k:1", "k:large", "k:invalid", "k:4")
		testkit.Drain(t, store, kafka, ferry.RelayConfig{SkipDead: true})
		if kafka.Want(t, "events", "k:1", "k:4"); testkit.Status(t, store).Dead != 2 {
			t.Error(testkit.Status(t, store))
		}
	})
}

func TestDiscardFreesTheEventsBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, kafka, behind := newStore(t, 1), newKafka(), numbered("a", 2500)
		write(t, store, slices.Concat([]string{"a:large", "b:large", "b:2"}, behind)...)
		testkit.Drain(t, store, kafka, ferry.RelayConfig{})
		if s := testkit.Status(t, store); s.Dead != 2 || s.Held != 2501 || !strings.Contains(s.Lanes[0].Stuck, "a:large holds its key") {
			t.Fatalf("the status is %+v", s)
		}
		if shown := letters(t, store, ferry.Selection{IDs: []string{"b:2"}}); len(shown) != 1 || string(shown[0].Value) != "2" || shown[0].Kind != ferry.KindHeld {
			t.Errorf("the letter is %+v", shown)
		}

		moved := 0
		n, err := ferry.Discard(t.Context(), store, ferry.Selection{IDs: []string{"a:large", "typo"}, Progress: func(n int) { moved = n }})
		if testkit.WantError(t, err, ferry.ErrInvalid, `"typo"`); n != 1 || moved != 2501 {
			t.Errorf("discarded %d letters and moved %d", n, moved)
		}
		testkit.Drain(t, store, kafka, ferry.RelayConfig{})
		if kafka.Want(t, "events", behind...); len(letters(t, store, ferry.Selection{All: true, Held: true})) != 2 {
			t.Error(testkit.Status(t, store))
		}
	})
}

func TestSelectionMustBeExplicit(t *testing.T) {
	for _, sel := range []ferry.Selection{{}, {Held: true}, {All: true, Topic: "events"}} {
		_, err := ferry.Discard(t.Context(), newStore(t, 1), sel)
		testkit.WantError(t, err, ferry.ErrInvalid, "selection")
	}
}

func TestHeldKeyUnderConstantTrafficDoesNotStarveItsLane(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, kafka := newStore(t, 1), newKafka()
		write(t, store, "held:large")
		testkit.Run(t, testkit.NewRelay(t, store, kafka, ferry.RelayConfig{BatchSize: 10}))
		var others []string
		for round := range 20 {
			others = append(others, fmt.Sprint("other:", round))
			write(t, store, append(numbered("held", 50), fmt.Sprint("fresh", round, ":large"), others[round])...)
			time.Sleep(5 * time.Millisecond)
			kafka.Want(t, "events", others...)
		}
		if s := testkit.Status(t, store); s.Held != 1000 || s.Dead != 21 {
			t.Errorf("the status is %+v", s)
		}
	})
}

// An interleaved store lets other work happen before each Resolve.
type interleaved struct {
	ferry.Store
	before func()
}

func (s interleaved) Resolve(ctx context.Context, r ferry.Resolution) (int, error) {
	s.before()
	return s.Store.Resolve(ctx, r)
}

func TestRedriveAlsoFreesWhatWasHeldMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, kafka := newStore(t, 1), newKafka()
		write(t, store, "k:large", "k:2")
		testkit.Run(t, testkit.NewRelay(t, store, kafka, ferry.RelayConfig{}))
		time.Sleep(10 * time.Millisecond)
		kafka.mended.Store(true)
		busy := interleaved{store, sync.OnceFunc(func() {
			write(t, store, "k:3")
			if time.Sleep(10 * time.Millisecond); testkit.Status(t, store).Held != 2 {
				t.Error("the new event was not held")
			}
		})}
		_, err := ferry.Redrive(t.Context(), busy, ferry.Selection{All: true})
		testkit.Must(t, err)
		time.Sleep(10 * time.Millisecond)
		kafka.Want(t, "events", "k:large", "k:2", "k:3")
	})
}

func TestSweepDoesNotPublishWhatIsBeingDiscarded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, kafka := newStore(t, 1), newKafka()
		write(t, store, append([]string{"k:large"}, numbered("k", 2500)...)...)
		testkit.Run(t, testkit.NewRelay(t, store, kafka, ferry.RelayConfig{}))
		time.Sleep(time.Second)
		slow := interleaved{store, func() { time.Sleep(10 * time.Second) }}
		if n, err := ferry.Discard(t.Context(), slow, ferry.Selection{All: true, Held: true}); n != 2501 || err != nil {
			t.Errorf("discarded %d: %v", n, err)
		}
		kafka.Want(t, "events")
	})
}

func TestStepWhoseReplyIsLostStillCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, lost := &faultyStore{Store: newStore(t, 1)}, false
		write(t, store.Store, "a:large", "b:large", "c:large")
		testkit.Drain(t, store, newKafka(), ferry.RelayConfig{})
		store.resolve = func(r ferry.Resolution) error {
			if lost {
				return nil
			}
			lost = true
			_, err := store.Store.Resolve(t.Context(), r)
			return errors.Join(err, errors.New("connection reset"))
		}
		if n, err := ferry.Discard(t.Context(), store, ferry.Selection{All: true}); n != 3 || err != nil || !lost {
			t.Errorf("discarded %d: %v", n, err)
		}
	})
}
