package flow

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

var driverStart = time.Unix(1_000_000_000, 0)

func (r *rig) driver(fold textFold, cfg Config) *TestDriver[string, string] {
	r.Helper()
	d, err := NewTestDriver("in", fold, cfg, driverStart)
	r.must(err)
	return d
}

func summaries(msgs []ferry.Message) (texts []string) {
	for _, m := range msgs {
		texts = append(texts, fmt.Sprintf("%s=%s", m.Key, m.Value))
	}
	return texts
}

func TestDriverAgreesWithAFlow(t *testing.T) {
	r := setUp(t, 1)
	out := testkit.Topic(t, r.brokers, 1)
	fold := concat(emitTo(out), func(_ context.Context, entry *textEntry, event string) error {
		switch event {
		case "bad":
			return ferry.ErrUndecodable
		case "delete":
			entry.Delete()
		}
		return nil
	})
	fold = asHandler(fold)
	cfg := Config{FlushInterval: 10 * time.Millisecond, DropRepeats: 20, StableIDs: "s", DeadLetterTopic: out}
	random := rand.New(rand.NewPCG(1, 0))
	var input []ferry.Message
	for range 300 {
		m := message(fmt.Sprint(random.IntN(20)), fmt.Sprint(random.IntN(5)), []string{"1", "2", "3", "bad", "delete", "garbage"}[random.IntN(6)])
		m.Time = driverStart
		input = append(input, m)
	}
	r.send(input...)
	a := r.start(fold, cfg)
	d, err := NewTestDriver(r.input, fold, cfg, driverStart)
	r.must(err)
	r.must(d.SendMessages(t.Context(), input...))

	r.awaitCommit(0, 300)
	r.must(a.stop())
	var states []string
	for _, key := range d.Keys() {
		state, _ := d.State(key)
		states = append(states, key+"="+state)
	}
	r.expectSaved(0, 300, states...)
	emitted, records := d.Emitted(), testkit.ReadCommitted(r, r.brokers, out, 0)
	r.equal("events and dead letters", len(emitted), len(records))
	for i, record := range records {
		m := kafkax.Message(record)
		r.equal(fmt.Sprint("output ", i), fmt.Sprint(emitted[i].ID, summaries(emitted[i:i+1])), fmt.Sprint(m.ID, summaries([]ferry.Message{m})))
	}
	stats := a.Stats()
	r.equal("the input has all kinds", min(stats.Repeats, stats.DeadLetters, stats.Emitted) > 0, true)
}

func TestDriverFiresEachTimerAtItsTime(t *testing.T) {
	r := &rig{TB: t}
	every := func(entry *textEntry) error {
		state, _ := entry.State()
		period, err := time.ParseDuration(state)
		entry.SetTimer("tick", entry.Now().Add(period))
		return err
	}
	fold := concat(func(_ context.Context, entry *textEntry, _ string) error { return every(entry) })
	fold.OnTimer = func(_ context.Context, entry *textEntry, _ Timer) error {
		return errors.Join(every(entry), Emit(entry, text{}, ferry.Event[string]{Topic: "out", Value: entry.Now().Sub(driverStart).String()}))
	}
	d := r.driver(fold, Config{})
	r.must(d.Send(t.Context(), ferry.Event[string]{Key: []byte("a"), Value: "2s"}, ferry.Event[string]{Key: []byte("b"), Value: "3s"}))
	r.must(d.Advance(t.Context(), 2*time.Second-1))
	r.equal("fired early", len(d.Emitted()), 0)
	r.must(d.Advance(t.Context(), 5*time.Second+1))
	r.equal("fired", summaries(d.Emitted()), []string{"a=2s", "b=3s", "a=4s", "a=6s", "b=6s"})
	r.equal("clock", d.Now(), driverStart.Add(7*time.Second))
	r.equal("timers", d.Timers("b"), []Timer{{"tick", driverStart.Add(9 * time.Second)}})

	testkit.WantError(t, d.Send(t.Context(), ferry.Event[string]{Key: []byte("c"), Value: "0s"}), ferry.ErrInvalid, `key "c"`, "one instant")
}

func TestDriverFiresATimerAfterExactlyItsDelay(t *testing.T) {
	r := &rig{TB: t}
	d, err := NewTestDriver("in", reminding("out", time.Hour), Config{}, driverStart.Add(time.Microsecond)) // as time.Now gives
	r.must(err)
	r.must(d.SendMessages(t.Context(), message("", "k", "1")))
	r.equal("pending", len(d.Timers("k")), 1)
	r.must(d.Advance(t.Context(), time.Hour))
	r.equal("pending", len(d.Timers("k")), 0)
}

func TestDriverShowsOnlyWhatARecoveryWould(t *testing.T) {
	type counts struct{ Saved, dropped int }
	r, errBug := &rig{TB: t}, errors.New("bug")
	var seen []counts
	d, err := NewTestDriver("in", Fold[*counts, string]{
		Events: text{}, State: codec.JSON[*counts](),
		OnEvent: func(_ context.Context, entry *Entry[*counts], e ferry.Event[string]) error {
			state, ok := entry.State()
			if !ok {
				state = new(counts)
			}
			seen = append(seen, *state)
			state.Saved++
			state.dropped++
			if e.Value != "no Set" {
				entry.Set(state)
			}
			if e.Value == "fail" {
				return errors.Join(errBug, Emit(entry, text{}, ferry.Event[string]{Topic: "out"}))
			}
			return nil
		},
	}, Config{}, driverStart)
	r.must(err)
	testkit.WantError(t, d.SendMessages(t.Context(), message("", "k", "1"), message("", "k", "no Set"), message("", "k", "fail")), errBug, "offset 2")
	r.must(d.SendMessages(t.Context(), message("", "k", "2")))
	r.equal("states that the fold saw", seen, []counts{{}, {Saved: 1}, {Saved: 1}, {Saved: 1}})
	state, _ := d.State("k")
	r.equal("state", *state, counts{Saved: 2})
	r.equal("emitted", len(d.Emitted()), 0)
}

func TestDriverRefusesMisuse(t *testing.T) {
	r := &rig{TB: t}
	failure := func(_ *TestDriver[string, string], err error) error { return err }
	d := r.driver(concat(), Config{})
	handled := r.driver(textFold{State: text{}, Handler: func(*textEntry) ferry.Handler { return nil }}, Config{})
	for words, err := range map[string]error{
		"OnEvent":          failure(NewTestDriver("in", textFold{}, Config{}, driverStart)),
		"DropRepeats":      failure(NewTestDriver("in", concat(), Config{DropRepeats: -1}, driverStart)),
		"start":            failure(NewTestDriver("in", concat(), Config{}, time.Time{})),
		"among the inputs": d.SendMessages(t.Context(), ferry.Message{Topic: "other"}),
		"negative":         d.Advance(t.Context(), -1),
		"use SendMessages": handled.Send(t.Context(), ferry.Event[string]{}),
		"returned nil":     handled.SendMessages(t.Context(), message("", "k", "1")),
	} {
		testkit.WantError(t, err, ferry.ErrInvalid, words)
	}
	testkit.WantError(t, d.Send(t.Context(), ferry.Event[string]{}), ferry.ErrUndecodable, "no key")
	testkit.WantError(t, d.SendMessages(t.Context(), message("", "k", "garb"), message("", "k", "age")), ferry.ErrUndecodable, "read back")
}
