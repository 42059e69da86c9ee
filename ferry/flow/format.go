package flow

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/event"
	"github.com/ferry-outbox/ferry-go/ferry/internal/member"
)

// The snapshot topic's format, which docs/flow.md describes. Every value starts
// with the version byte.
const (
	formatVersion = 1

	snapshotPrefix = "k:"         // then the input's key
	checkpointKey  = "checkpoint" // written by every flush
	barrierKey     = "barrier"    // a tombstone, written by every recovery
)

var errDamaged = fmt.Errorf("%w: not a flow's snapshot", ferry.ErrUndecodable)

// payload checks a value's version and returns what follows it.
func payload(value []byte) ([]byte, error) {
	switch {
	case len(value) == 0 || value[0] == 0:
		return nil, errDamaged
	case value[0] > formatVersion:
		return nil, fmt.Errorf("it has format %d and this release reads %d; upgrade Ferry, or name the right topic: %w",
			value[0], formatVersion, ferry.ErrNewerFormat)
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

// A checkpoint says what input a partition's snapshots stand for. It repeats
// the committed offset, because Kafka drops an idle group's offsets and anyone
// can reset them, while the snapshots stay.
type checkpoint struct {
	Group      string `json:"group"`
	Topic      string `json:"topic"`
	TopicID    string `json:"topic_id,omitempty"`
	Partitions int    `json:"partitions"`
	Offset     int64  `json:"offset"` // of the first record that is not in the snapshots
}

func newCheckpoint(group, topic string, input member.Topic, offset int64) checkpoint {
	c := checkpoint{Group: group, Topic: topic, Partitions: input.Partitions, Offset: offset}
	if input.ID != [16]byte{} {
		c.TopicID = base64.RawURLEncoding.EncodeToString(input.ID[:]) // as Kafka's tools print it
	}
	return c
}

func (c checkpoint) encode() []byte {
	b, _ := json.Marshal(c) // strings and integers cannot fail
	return append([]byte{formatVersion}, b...)
}

func decodeCheckpoint(value []byte) (*checkpoint, error) {
	b, err := payload(value)
	if err != nil {
		return nil, err
	}
	var c checkpoint
	if json.Unmarshal(b, &c) != nil || c.Partitions <= 0 || c.Offset < 0 {
		return nil, errDamaged
	}
	return &c, nil
}

// fits says why snapshots with this checkpoint cannot serve the input that now
// describes, or returns nil.
func (c checkpoint) fits(now checkpoint) error {
	var why string
	switch {
	case c.Group != now.Group || c.Topic != now.Topic:
		why = fmt.Sprintf("they belong to group %q on topic %q", c.Group, c.Topic)
	case c.TopicID != now.TopicID && c.TopicID != "" && now.TopicID != "":
		why = fmt.Sprintf("topic %q has since been deleted and created again", c.Topic)
	case c.Partitions != now.Partitions:
		why = fmt.Sprintf("topic %q had %d partitions and now has %d, so keys have moved", c.Topic, c.Partitions, now.Partitions)
	default:
		return nil
	}
	return fmt.Errorf("%w snapshots: %s; %s", ferry.ErrInvalid, why, startAfresh)
}

const startAfresh = "to fold the input from its start, use a new group and snapshot topic"
