package flow

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kgo"
)

// An anchor is the checkpoint record up to which a copy of a partition's
// snapshots, in a cache or a view, is whole.
//
// A copy may go on from there only if Kafka still has that very record. A log
// that was cut back or made again has another in its place. And compaction,
// which works from the oldest record on, removes it as soon as it reaches the
// next checkpoint, so before it can remove a tombstone of any later flush. No
// clock and no topic setting is involved.
type anchor struct {
	Offset   int64  `json:"offset"`
	Producer int64  `json:"producer"`
	Epoch    int16  `json:"epoch"`
	Value    []byte `json:"value"`
}

func newAnchor(checkpoint *kgo.Record) *anchor {
	return &anchor{checkpoint.Offset, checkpoint.ProducerID, checkpoint.ProducerEpoch, bytes.Clone(checkpoint.Value)}
}

func (a *anchor) is(r *kgo.Record) bool {
	return r.Offset == a.Offset && r.ProducerID == a.Producer && r.ProducerEpoch == a.Epoch &&
		string(r.Key) == checkpointKey && bytes.Equal(r.Value, a.Value)
}

// An unusableCopy says why a copy must begin again from the topic's start.
type unusableCopy string

func (why unusableCopy) Error() string { return string(why) }

const (
	errAhead = unusableCopy("it is ahead of the snapshot topic")
	errStale = unusableCopy("the snapshot topic has been compacted or rewritten since")
)

// A trail checks that the records read from an anchor on bring its copy up to
// date. The zero value is for reading from the start, and accepts all.
type trail struct {
	from *anchor // nil once the next checkpoint has been reached
	last *anchor // the last checkpoint that was followed
	next int64   // zero until a record has been followed
	gap  bool
}

func (t *trail) start() kgo.Offset {
	if t.from == nil {
		return kgo.NewOffset().AtStart()
	}
	return kgo.NewOffset().At(t.from.Offset)
}

// follow takes each committed record and each marker in turn.
func (t *trail) follow(r *kgo.Record) error {
	switch {
	case t.from == nil:
	case t.next == 0:
		if !t.from.is(r) {
			return errStale
		}
	case r.Attrs.IsControl(): // an aborted flush leaves a gap before its marker
	default:
		// A segment may end within the next flush. Then compaction can take
		// that flush's tombstones, and yet not reach its checkpoint.
		t.gap = t.gap || r.Offset != t.next
		if string(r.Key) == checkpointKey {
			if t.gap {
				return errStale
			}
			t.from = nil
		}
	}
	if t.next = r.Offset + 1; string(r.Key) == checkpointKey {
		t.last = newAnchor(r)
	}
	return nil
}
