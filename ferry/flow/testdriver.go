package flow

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/event"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/ferry/internal/member"
)

// A TestDriver runs a fold as a [Flow] of one partition would, with no servers
// and with a clock that the test moves. It is not safe for concurrent use.
//
// It flushes after each record and timer, and reads the changed keys back
// through the state's codec. So a test shows what a recovery would: a field that
// the codec drops is gone, and so is a change in place without [Entry.Set].
//
// Where a flow would stop or try again, the driver returns the error. The call
// that failed leaves no trace, and the driver can be used further.
type TestDriver[S, E any] struct {
	fold   Fold[S, E]
	cfg    Config
	inputs []string
	now    time.Time
	folder *folder[S]

	next    map[string]int64  // each input's next offset
	saved   map[string][]byte // the snapshot topic, compacted
	emitted []ferry.Message
}

const testGroup = "test"

// NewTestDriver returns a driver of a fold of topic, whose clock stands at start,
// cut to the millisecond as timers are kept. Settings for flushes, retries,
// timeouts, hooks, the cache and the group have no effect.
func NewTestDriver[S, E any](topic string, fold Fold[S, E], cfg Config, start time.Time) (*TestDriver[S, E], error) {
	cfg, err := cfg.withDefaults(testGroup, topic)
	if err = cmp.Or(fold.check(), err); err != nil {
		return nil, fmt.Errorf("flow: %w", err)
	}
	if year := start.UTC().Year(); year < 1970 || year > 9999 {
		return nil, fmt.Errorf("flow: %w start: the year %d is not between 1970 and 9999", ferry.ErrInvalid, year)
	}
	d := &TestDriver[S, E]{
		fold: fold, cfg: cfg, inputs: append([]string{topic}, cfg.MoreInputs...), now: start.Truncate(time.Millisecond),
		next: map[string]int64{}, saved: map[string][]byte{},
	}
	return d, d.recover()
}

// Send encodes events with the fold's Events, and folds them as
// [TestDriver.SendMessages] does.
func (d *TestDriver[S, E]) Send(ctx context.Context, events ...ferry.Event[E]) error {
	if d.fold.Events == nil {
		return fmt.Errorf("flow: %w call: a fold with a Handler has no codec for Send; use SendMessages", ferry.ErrInvalid)
	}
	for _, e := range events {
		m, err := event.NewEncoder[E, ferry.Header](d.fold.Events, "").Encode(event.Event[E, ferry.Header](e), d.now)
		if err != nil {
			return fmt.Errorf("flow: %w", err)
		}
		m.ID = e.ID // not a random one
		if err := d.SendMessages(ctx, ferry.Message(m)); err != nil {
			return err
		}
	}
	return nil
}

// SendMessages folds messages, and after each fires the timers that are due. It
// stops at the first error. An empty Topic means the first input, an empty ID
// the record's place, and a zero Time the driver's.
func (d *TestDriver[S, E]) SendMessages(ctx context.Context, msgs ...ferry.Message) error {
	for _, m := range msgs {
		if m.Topic = cmp.Or(m.Topic, d.inputs[0]); !slices.Contains(d.inputs, m.Topic) {
			return fmt.Errorf("flow: %w message: topic %q is not among the inputs %q", ferry.ErrInvalid, m.Topic, d.inputs)
		}
		m.Key, m.Value = bytes.Clone(m.Key), bytes.Clone(m.Value)
		r := kafkax.Records([]ferry.Message{m})[0]
		r.Offset, r.Timestamp = d.next[m.Topic], d.now
		d.next[m.Topic]++
		placed := ferry.WithPlaces(ctx, ferry.Place{Topic: r.Topic, Offset: r.Offset})
		result, err := d.folder.foldRecord(placed, record{d.cfg.reader().Message(r), r.Partition, r.Offset})
		if result == rejected && d.cfg.DeadLetterTopic != "" {
			d.emitted, err = append(d.emitted, member.DeadLetter(d.cfg.DeadLetterTopic, testGroup, r, err)), nil
		}
		if err = d.settle(err); err != nil {
			return fmt.Errorf("flow: topic %q: offset %d: %w", r.Topic, r.Offset, err)
		}
		if err := d.Advance(ctx, 0); err != nil {
			return err
		}
	}
	return nil
}

// maxChain is how many timers one key may fire while the clock stands still.
const maxChain = 10_000

// Advance moves the clock on, and fires each timer on the way with the clock at
// that timer's time. After an error the clock stays at the timer that failed.
func (d *TestDriver[S, E]) Advance(ctx context.Context, by time.Duration) error {
	if by < 0 {
		return fmt.Errorf("flow: %w advance by %v: it is negative", ferry.ErrInvalid, by)
	}
	end, chains := d.now.Add(by), map[string]int{}
	for ctx.Err() == nil {
		tm := d.folder.table.nextTimer()
		if tm == nil || tm.at > end.UnixMilli() {
			d.now = end
			return nil
		}
		if at := time.UnixMilli(tm.at); at.After(d.now) {
			d.now = at.In(d.now.Location())
			clear(chains)
		}
		if chains[tm.key]++; chains[tm.key] > maxChain {
			return fmt.Errorf("flow: %w fold: key %.60q has fired %d timers at one instant; set timer %.60q after Entry.Now",
				ferry.ErrInvalid, tm.key, maxChain, tm.name)
		}
		_, err := d.folder.fireTimer(ctx, d.now)
		if err = d.settle(err); err != nil {
			return fmt.Errorf("flow: %w", err)
		}
	}
	return ctx.Err()
}

// Now returns the driver's time.
func (d *TestDriver[S, E]) Now() time.Time { return d.now }

// State returns a copy of a key's saved state, or the zero value and false.
func (d *TestDriver[S, E]) State(key string) (state S, ok bool) {
	t := newTable[S]()
	if t.restore(d.fold.State, key, bytes.Clone(d.saved[snapshotPrefix+key])) != nil {
		return state, false // it was read back when it was saved, so the codec has changed its mind
	}
	return t.get(key)
}

// Keys returns the keys that have a state, in order.
func (d *TestDriver[S, E]) Keys() (keys []string) {
	for name := range d.saved {
		if key, ok := strings.CutPrefix(name, snapshotPrefix); ok {
			if _, ok := d.folder.table.get(key); ok {
				keys = append(keys, key)
			}
		}
	}
	slices.Sort(keys)
	return keys
}

// Timers returns a key's pending timers, in the order in which they would fire.
func (d *TestDriver[S, E]) Timers(key string) (timers []Timer) {
	for _, tm := range d.folder.table.timers[key] {
		timers = append(timers, Timer{Name: tm.name, At: time.UnixMilli(tm.at)})
	}
	slices.SortFunc(timers, func(a, b Timer) int { return cmp.Or(a.At.Compare(b.At), cmp.Compare(a.Name, b.Name)) })
	return timers
}

// Emitted returns the events and dead letters since it was last called, in
// order. [ferry.Decode] reads them.
func (d *TestDriver[S, E]) Emitted() []ferry.Message {
	emitted := d.emitted
	d.emitted = nil
	return emitted
}

// settle flushes a call that succeeded. Otherwise it goes back to the last flush.
func (d *TestDriver[S, E]) settle(err error) error {
	if err == nil {
		err = d.flush()
	}
	if err != nil {
		return errors.Join(err, d.recover())
	}
	return nil
}

func (d *TestDriver[S, E]) flush() error {
	changes := map[string][]byte{}
	if err := d.folder.changes(func(name string, value []byte) { changes[name] = value }); err != nil {
		return err
	}
	// The call's key comes back as it was saved, even if the call did not set it.
	name := snapshotPrefix + d.folder.entry.key
	value, changed := changes[name]
	if !changed {
		value = d.saved[name]
	}
	if err := d.folder.restore(name, bytes.Clone(value)); err != nil {
		return fmt.Errorf("read back key %.60q: %w", d.folder.entry.key, err)
	}
	for name, value := range changes {
		if d.saved[name] = value; value == nil {
			delete(d.saved, name)
		}
	}
	d.emitted = append(d.emitted, d.folder.table.emitted...)
	d.folder.flushed()
	return nil
}

func (d *TestDriver[S, E]) recover() error {
	f := newFolder(d.fold, d.cfg)
	f.entry.clock, f.undoable = &d.now, true
	for name, value := range d.saved {
		if err := f.restore(name, bytes.Clone(value)); err != nil {
			return fmt.Errorf("recover %.60q: %w", name, err)
		}
	}
	f.restored()
	d.folder = f
	return nil
}
