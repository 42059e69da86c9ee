package flow

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/topicname"
)

// A Fold says how events of type E change each key's state, of type S.
//
// Its functions run one at a time for a partition, and concurrently across
// partitions. Their context ends when the partition is given up. Work that was
// not flushed is done again, so only what goes through the [Entry] happens
// exactly once.
//
// An error stops the flow, unless it matches [codec.ErrUnavailable]: then the
// partition goes back to its last flush and tries again.
type Fold[S, E any] struct {
	// Events decodes the input. It is required.
	Events codec.Codec[E]

	// State encodes snapshots. It is required.
	State codec.Codec[S]

	// OnEvent folds one event into its key's entry. It is required.
	OnEvent func(ctx context.Context, entry *Entry[S], event ferry.Event[E]) error

	// OnTimer runs once for each timer that comes due. A fold that sets
	// timers needs it.
	OnTimer func(ctx context.Context, entry *Entry[S], timer Timer) error
}

// A Timer is a call to [Fold].OnTimer that one key has asked for.
type Timer struct {
	Name string

	// At is kept to the millisecond, rounded up.
	At time.Time
}

// An Entry is a fold's access to one key. It is valid only during the call
// that it was passed to.
type Entry[S any] struct {
	key   string
	table *table[S]
	rules entryRules
	err   error // a misuse, which fails the call
}

// entryRules is what an Entry must know of its flow.
type entryRules struct {
	snapshotTopic string
	hasOnTimer    bool
}

// Key returns the key.
func (e *Entry[S]) Key() string { return e.key }

// State returns the key's state, or the zero value and false if it has none.
// After changing a state in place, through a map or a pointer, call Set.
func (e *Entry[S]) State() (state S, ok bool) {
	state, ok = e.table.states[e.key]
	return state, ok
}

// Set replaces the key's state.
func (e *Entry[S]) Set(state S) { e.table.set(e.key, state) }

// Delete removes the key's state and its timers.
func (e *Entry[S]) Delete() { e.table.remove(e.key) }

// SetTimer asks for a call to OnTimer when the owner's clock reaches at. It
// replaces the key's timer of the same name. Timers are saved with the state.
func (e *Entry[S]) SetTimer(name string, at time.Time) {
	if !e.rules.hasOnTimer {
		e.err = errNoOnTimer
		return
	}
	e.table.setTimer(e.key, name, at.Add(time.Millisecond-1).UnixMilli())
}

// CancelTimer removes the key's timer of that name, if there is one.
func (e *Entry[S]) CancelTimer(name string) { e.table.cancelTimer(e.key, name) }

var errNoOnTimer = fmt.Errorf("%w fold: it has a timer but no OnTimer", ferry.ErrInvalid)

// Emit sends an event in the transaction that saves the entry's state, so a
// read_committed consumer sees it once. The event needs a Topic. A nil Key
// means the entry's, an empty ID a random one, and a zero Time now.
func Emit[S, T any](entry *Entry[S], c codec.Codec[T], event ferry.Event[T]) error {
	m, err := encodeEvent(c, event, entry.rules)
	if err != nil {
		return fmt.Errorf("flow: emit: %w", err)
	}
	if m.Key == nil {
		m.Key = []byte(entry.key)
	}
	entry.table.emitted = append(entry.table.emitted, m)
	return nil
}

// encodeEvent returns a message that shares no memory with the event, because
// it is kept until the next flush.
func encodeEvent[T any](c codec.Codec[T], e ferry.Event[T], rules entryRules) (ferry.Message, error) {
	if err := topicname.Check(e.Topic); err != nil {
		return ferry.Message{}, fmt.Errorf("%w event: %w", ferry.ErrInvalid, err)
	}
	if e.Topic == rules.snapshotTopic {
		return ferry.Message{}, fmt.Errorf("%w event: %q is the snapshot topic", ferry.ErrInvalid, e.Topic)
	}
	m := ferry.Message{ID: e.ID, Type: e.Type, Topic: e.Topic, Key: bytes.Clone(e.Key), Time: cmp.Or(e.Time, time.Now())}
	if m.ID == "" {
		m.ID = rand.Text()
	}
	for _, h := range e.Headers {
		if h.Key == ferry.HeaderID || h.Key == ferry.HeaderType || h.Key == ferry.HeaderTime {
			return ferry.Message{}, fmt.Errorf("%w event: header %q is Ferry's own", ferry.ErrInvalid, h.Key)
		}
		m.Headers = append(m.Headers, ferry.Header{Key: h.Key, Value: bytes.Clone(h.Value)})
	}
	if e.Tombstone {
		return m, nil
	}
	if _, ok := m.Header(ferry.HeaderContentType); !ok && c.ContentType() != "" {
		m.Headers = append(m.Headers, ferry.Header{Key: ferry.HeaderContentType, Value: []byte(c.ContentType())})
	}
	var err error
	switch m.Value, err = c.Append(nil, e.Value); {
	case errors.Is(err, codec.ErrUnavailable):
		return ferry.Message{}, err
	case err != nil:
		return ferry.Message{}, fmt.Errorf("%w event: %w", ferry.ErrInvalid, err)
	case m.Value == nil:
		m.Value = []byte{} // nil would be a tombstone
	}
	return m, nil
}
