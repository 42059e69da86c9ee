package flow

import (
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/event"
)

// The snapshot topic's format, which docs/flow.md describes. Every value starts
// with the version byte.
const (
	formatVersion = 1

	// extendedFormat is the version of what the first release must not read: a
	// checkpoint of several inputs, and the last two kinds of record below.
	extendedFormat = 2

	snapshotPrefix = "k:"         // then the input's key
	checkpointKey  = "checkpoint" // written by every flush
	barrierKey     = "barrier"    // a tombstone, written by every recovery
	windowPrefix   = "seen:"      // then a page's number
	causesPrefix   = "causes:"    // then the input's key
)

func isSnapshot(name string) bool { return strings.HasPrefix(name, snapshotPrefix) }

var errDamaged = fmt.Errorf("%w: not a flow's snapshot", ferry.ErrUndecodable)

// payload checks a value's version and returns what follows it.
func payload(value []byte) ([]byte, error) { return payloadUpTo(formatVersion, value) }

func payloadUpTo(newest byte, value []byte) ([]byte, error) {
	switch {
	case len(value) == 0 || value[0] == 0:
		return nil, errDamaged
	case value[0] > newest:
		return nil, fmt.Errorf("it has format %d and this release reads %d; upgrade Ferry, or name the right topic: %w",
			value[0], newest, ferry.ErrNewerFormat)
	}
	return value[1:], nil
}

// snapshot encodes a key's timers and state. It is nil, a tombstone, if the key
// has neither.
func (t *table[S]) snapshot(c codec.Codec[S], key string) ([]byte, error) {
	state, ok := t.states[key]
	timers := t.timers[key]
	if !ok && len(timers) == 0 {
		return nil, nil
	}
	b := binary.AppendUvarint([]byte{formatVersion}, uint64(len(timers)))
	for _, tm := range timers {
		b = append(binary.AppendUvarint(b, uint64(len(tm.name))), tm.name...)
		b = binary.AppendVarint(b, tm.at)
	}
	if !ok {
		return append(b, 0), nil
	}
	return c.Append(append(b, 1), state)
}

// restore replaces a key's timers and state with those of a snapshot.
func (t *table[S]) restore(c codec.Codec[S], key string, value []byte) error {
	t.forget(key)
	if value == nil {
		return nil
	}
	b, err := payload(value)
	if err != nil {
		return err
	}
	count, n := binary.Uvarint(b)
	if n <= 0 {
		return errDamaged
	}
	for b = b[n:]; count > 0; count-- {
		size, n := binary.Uvarint(b)
		if n <= 0 || size > uint64(len(b)-n) {
			return errDamaged
		}
		name, rest := b[n:n+int(size)], b[n+int(size):]
		at, n := binary.Varint(rest)
		if n <= 0 {
			return errDamaged
		}
		t.schedule(key, string(name), at)
		b = rest[n:]
	}
	switch {
	case len(b) == 1 && b[0] == 0:
		return nil
	case len(b) == 0 || b[0] != 1:
		return errDamaged
	}
	state, err := c.Decode(b[1:])
	if err != nil {
		return event.CodecError(ferry.ErrUndecodable, "state", err)
	}
	t.states[key] = state
	return nil
}
