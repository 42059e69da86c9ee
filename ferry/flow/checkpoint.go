package flow

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/topicname"
)

// A checkpoint says what input a partition's snapshots stand for. It repeats
// the committed offsets, because Kafka drops an idle group's offsets and anyone
// can reset them, while the snapshots stay.
type checkpoint struct {
	Group      string `json:"group"`
	Topic      string `json:"topic"`
	TopicID    string `json:"topic_id,omitempty"`
	Partitions int    `json:"partitions"`
	Offset     int64  `json:"offset"` // of the first record that is not in the snapshots

	Remade bool `json:"remade,omitempty"` // see position

	// More are the other inputs. One that is no longer read keeps its place,
	// so that nothing is folded twice if it comes back.
	More []position `json:"more,omitempty"`

	// Start marks the checkpoint that only says where the input began. No
	// offset is committed with it.
	Start bool `json:"start,omitempty"`
}

// A position is how far one input has been folded.
type position struct {
	Topic   string `json:"topic"`
	TopicID string `json:"topic_id,omitempty"`
	Offset  int64  `json:"offset"`

	// Remade means that the flow has read an earlier topic of this name.
	Remade bool `json:"remade,omitempty"`
}

// newCheckpoint returns one with the first input alone.
func newCheckpoint(group, topic string, topics layout, offset int64) checkpoint {
	return checkpoint{Group: group, Topic: topic, TopicID: topicname.FormatID(topics.inputs[0]), Partitions: topics.partitions, Offset: offset}
}

func (c checkpoint) position(topic string) (position, bool) {
	if topic == c.Topic {
		return position{c.Topic, c.TopicID, c.Offset, c.Remade}, true
	}
	if i := slices.IndexFunc(c.More, func(p position) bool { return p.Topic == topic }); i >= 0 {
		return c.More[i], true
	}
	return position{}, false
}

// with returns a copy that has p as its topic's position.
func (c checkpoint) with(p position) checkpoint {
	if p.Topic == c.Topic {
		c.TopicID, c.Offset, c.Remade = p.TopicID, p.Offset, p.Remade
		return c
	}
	c.More = append(slices.DeleteFunc(slices.Clone(c.More), func(old position) bool { return old.Topic == p.Topic }), p)
	return c
}

// encode raises the version for several inputs: a release that knows one would
// drop the others' positions.
func (c checkpoint) encode() []byte {
	b, _ := json.Marshal(c) // strings and integers cannot fail
	if len(c.More) > 0 {
		return append([]byte{extendedFormat}, b...)
	}
	return append([]byte{formatVersion}, b...)
}

func decodeCheckpoint(value []byte) (*checkpoint, error) {
	b, err := payloadUpTo(extendedFormat, value)
	if err != nil {
		return nil, err
	}
	var c checkpoint
	if json.Unmarshal(b, &c) != nil || c.Partitions <= 0 || c.Offset < 0 || slices.ContainsFunc(c.More, func(p position) bool { return p.Offset < 0 }) {
		return nil, errDamaged
	}
	return &c, nil
}

// fits says why snapshots with this checkpoint cannot serve the flow that now
// describes, or returns nil.
func (c checkpoint) fits(now checkpoint) error {
	switch {
	case c.Group != now.Group || c.Topic != now.Topic:
		return unfit("they belong to group %q on topic %q", c.Group, c.Topic)
	case c.Partitions != now.Partitions:
		return errKeysMoved(c.Topic, c.Partitions, now.Partitions)
	}
	return nil
}

// remade reports whether a topic's ids show that it is now another of the same name.
func remade(was, is string) bool { return was != is && was != "" && is != "" }

func errKeysMoved(topic string, had, has int) error {
	return unfit("topic %q had %d partitions and now has %d, so keys have moved", topic, had, has)
}

func unfit(why string, args ...any) error {
	return fmt.Errorf("%w snapshots: %s; %s", ferry.ErrInvalid, fmt.Sprintf(why, args...), startAfresh)
}

const startAfresh = "to fold the input from its start, use a new group and snapshot topic"
