package flow

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
)

// A folder folds records and timers into one partition's table. It knows
// nothing of Kafka: a tenure and a [TestDriver] both feed it, save its changes
// and restore them.
type folder[S any] struct {
	table   *table[S]
	pager   *pager[S] // nil if all keys are in the table
	state   codec.Codec[S]
	handle  ferry.Handler
	onTimer func(context.Context, *Entry[S], Timer) error
	entry   Entry[S] // aimed at each call's key in turn
	calls   callWatch

	// Both are saved in records of their own, beside the keys' snapshots.
	seen *window
	ids  *stableIDs

	// undoable copies a key before each record, so that a call which is rejected
	// or deferred half way leaves no trace.
	undoable bool

	// torn means that a fold or a flush stopped half way, so the table stands
	// for no offset and must never be written.
	torn bool
}

func newFolder[S, E any](fold Fold[S, E], cfg Config) *folder[S] {
	f := &folder[S]{
		table: newTable[S](), state: fold.State, onTimer: fold.OnTimer,
		seen: newWindow(cfg.DropRepeats), ids: newStableIDs(cfg),
	}
	f.entry = Entry[S]{table: f.table, rules: entryRules{cfg.SnapshotTopic, fold.OnTimer != nil}}
	if cfg.StableIDs != "" {
		f.entry.ids = f.ids
	}
	if fold.Handler != nil {
		f.handle = fold.Handler(&f.entry)
	} else {
		f.handle = ferry.Handle(fold.Events, func(ctx context.Context, e ferry.Event[E]) error {
			err := fold.OnEvent(ctx, &f.entry, e)
			if isUndecodable(err) {
				f.entry.err = errors.Join(f.entry.err, errNotSetAside)
			}
			return err
		})
	}
	return f
}

// A record is a message with its place in the input.
type record struct {
	ferry.Message
	partition int32
	offset    int64
}

// An outcome is what became of a record. All but the first two have an error,
// and have changed nothing unless the folder is torn.
type outcome int

const (
	folded   outcome = iota
	repeated         // its id was folded before
	rejected         // it is undecodable
	deferred         // it is to be tried again
	failed
)

var (
	errNoKey = fmt.Errorf("%w record: it has no key", ferry.ErrUndecodable)

	// OnEvent gets a record that was decoded, so what it cannot decode may be
	// something else, and setting the record aside would skip a sound event.
	errNotSetAside = errors.New("OnEvent cannot send a record to the dead-letter topic; a fold's Handler can")
)

func isUndecodable(err error) bool {
	return errors.Is(err, ferry.ErrUndecodable) && !asksForRetry(err)
}

func (f *folder[S]) foldRecord(ctx context.Context, r record) (outcome, error) {
	if r.Key == nil {
		return rejected, errNoKey
	}
	key := string(r.Key)
	var id digest
	if f.seen.size > 0 {
		if id = digestOf(r.Topic, key, r.ID); f.seen.has(id) {
			return repeated, nil
		}
	}
	if err := f.open(key); err != nil {
		return failed, err
	}
	var undo func() error
	if f.undoable {
		var err error
		if undo, err = f.remember(key); err != nil {
			return failed, err
		}
	}
	f.entry.ids.beginRecord(r)
	err := f.call(Call{Topic: r.Topic, Offset: r.offset, ID: r.ID, Key: key}, func() error { return f.handle(ctx, r.Message) })
	result := failed
	switch {
	case err == nil:
		f.seen.add(id)
		return folded, nil
	case f.entry.err != nil: // a misuse or a timeout, whatever the fold returned
	case asksForRetry(err):
		result = deferred
	case isUndecodable(err):
		result = rejected
	}
	if result == failed || (f.entry.touched && undo == nil) {
		f.torn = true
		return result, err
	}
	if f.entry.touched {
		if err := undo(); err != nil {
			f.torn = true
			return failed, fmt.Errorf("put back the state of key %.60q: %w", key, err)
		}
	}
	return result, err
}

// fireTimer runs the first timer if it is due, and reports whether there was one.
func (f *folder[S]) fireTimer(ctx context.Context, now time.Time) (bool, error) {
	if err := f.pager.loadDue(now.UnixMilli()); err != nil {
		return false, err
	}
	tm := f.table.nextTimer()
	if tm == nil || tm.at > now.UnixMilli() {
		return false, nil
	}
	if f.onTimer == nil {
		return false, errNoOnTimer
	}
	key, timer := tm.key, Timer{Name: tm.name, At: time.UnixMilli(tm.at)}
	if err := f.open(key); err != nil {
		return false, err
	}
	f.table.cancelTimer(key, timer.Name)
	f.entry.ids.beginTimer(key, timer)
	if err := f.call(Call{Key: key, Timer: timer.Name}, func() error { return f.onTimer(ctx, &f.entry, timer) }); err != nil {
		f.torn = true
		return false, fmt.Errorf("timer %.60q: %w", timer.Name, err)
	}
	return true, nil
}

// open aims the entry at a key. It comes before any other use of the key, and
// an error leaves the table whole.
func (f *folder[S]) open(key string) error {
	if f.handle == nil {
		return fmt.Errorf("%w fold: its Handler returned nil", ferry.ErrInvalid)
	}
	f.entry.key, f.entry.touched, f.entry.err = key, false, nil
	return f.pager.load(key)
}

// call runs the user's code on the open key.
func (f *folder[S]) call(c Call, fn func() error) error {
	c.Since = time.Now()
	f.calls.begin(c)
	err := fn()
	if late := f.calls.end(); late != nil {
		f.entry.err = late
		return late
	}
	if err = errors.Join(err, f.entry.err); err != nil {
		return callError{c, fmt.Errorf("key %.60q: %w", c.Key, err)}
	}
	return nil
}

// remember returns a function that puts a key back as it is now. Only the
// state's codec can copy a state that a fold may change in place.
func (f *folder[S]) remember(key string) (undo func() error, err error) {
	snapshot, err := f.table.snapshot(f.state, key)
	if err != nil {
		return nil, fmt.Errorf("encode the state of key %.60q: %w", key, err)
	}
	emitted, causes := len(f.table.emitted), f.ids.encode(key)
	return func() error {
		f.table.emitted = f.table.emitted[:emitted]
		return errors.Join(f.table.restore(f.state, key, snapshot), f.ids.restore(key, causes))
	}, nil
}

// changes passes each record that the next flush must write to the snapshot
// topic, except the checkpoint. A nil value is a tombstone.
func (f *folder[S]) changes(write func(name string, value []byte)) error {
	for key := range f.table.changedKeys() {
		value, err := f.table.snapshot(f.state, key)
		if err != nil {
			return fmt.Errorf("encode the state of key %.60q: %w", key, err)
		}
		write(snapshotPrefix+key, value)
	}
	f.seen.changes(write)
	f.ids.changes(write)
	return nil
}

// flushed notes that the changes and the emitted events have been written.
func (f *folder[S]) flushed() {
	f.table.flushed()
	clear(f.seen.dirty)
	clear(f.ids.dirty)
}

// restore takes in a record that changes wrote. Records of different names may
// come in any order; restored must follow the last.
func (f *folder[S]) restore(name string, value []byte) error {
	if key, ok := strings.CutPrefix(name, snapshotPrefix); ok {
		return f.table.restore(f.state, key, value)
	}
	if number, ok := strings.CutPrefix(name, windowPrefix); ok {
		return f.seen.restore(number, value)
	}
	if key, ok := strings.CutPrefix(name, causesPrefix); ok {
		return f.ids.restore(key, value)
	}
	if value == nil {
		return nil
	}
	if _, err := payload(value); err != nil {
		return err
	}
	return errDamaged
}

func (f *folder[S]) restored() {
	f.seen.restored()
	f.ids.restored()
}
