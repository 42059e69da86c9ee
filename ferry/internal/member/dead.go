package member

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/deadletter"
	"github.com/ferry-outbox/ferry-go/ferry/internal/event"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
)

// ShortestLetter is a size limit under which any copy can be made to fit.
const ShortestLetter = 4 << 10

const deadPrefix = "ferry-dead-"

// DeadLetter returns the copy, for topic, of a record that group gave up on.
// It keeps the event's id, so that an inbox knows it if it is replayed. Whoever
// sends the copy knows the topic's limit, and calls [FitDeadLetter].
func DeadLetter(topic, group string, r *kgo.Record, cause error) ferry.Message {
	kind := "failed"
	if errors.Is(cause, ferry.ErrUndecodable) {
		kind = "undecodable"
	}
	return ferry.Message(deadletter.Copy(event.Message[ferry.Header](kafkax.Message(r)), topic, deadletter.Cause{
		Kind: kind, Reason: deadletter.Reason(cause.Error()), At: time.Now(),
		Group: group, Partition: r.Partition, Offset: r.Offset,
	}))
}

// NoteHandledID puts the id that the group's handler saw among the headers that
// [DeadLetter] added to a copy.
func NoteHandledID(letter ferry.Message, id string) {
	_, cause := splitHeaders(letter.Headers)
	cause[cause.index("id")].Value = []byte(id)
}

// causeHeaders are those that the latest copying added.
type causeHeaders []ferry.Header

// splitHeaders parts a copy's headers from the original's, which may be a copy too.
func splitHeaders(all []ferry.Header) (original []ferry.Header, cause causeHeaders) {
	for i, h := range slices.Backward(all) {
		if h.Key == deadPrefix+"topic" {
			return all[:i:i], all[i:]
		}
	}
	return all, nil
}

func (c causeHeaders) index(name string) int {
	return slices.IndexFunc(c, func(h ferry.Header) bool { return h.Key == deadPrefix+name })
}

func (c causeHeaders) get(name string) string {
	if i := c.index(name); i >= 0 {
		return string(c[i].Value)
	}
	return ""
}

// parts is a set of the things that a copy can do without.
type parts uint8

const (
	value parts = 1 << iota
	key
	headers
)

// FitDeadLetter leaves as little out of a copy as it must, to keep it within
// limit. A compacted topic takes no record without a key, so there the
// original's place stands in for one.
//
// A limit below [ShortestLetter] is taken for a mistake: the copy keeps its
// size, to be refused until someone raises the limit.
func FitDeadLetter(m ferry.Message, limit int, compacted bool) (short ferry.Message) {
	for _, omit := range [...]parts{0, value, headers, key, value | headers, value | key, key | headers, value | key | headers} {
		if compacted && m.Key == nil {
			omit |= key
		}
		if short = without(m, omit, compacted); kafkax.Size(&short) <= limit || limit < ShortestLetter {
			break
		}
	}
	return short
}

func without(m ferry.Message, omit parts, needsKey bool) ferry.Message {
	if omit == 0 {
		return m
	}
	original, cause := splitHeaders(slices.Clone(m.Headers))
	place := cause.get("topic") + "/" + cause.get("partition") + "/" + cause.get("offset")
	var omitted []string
	if omit&value != 0 {
		m.Value, omitted = []byte{}, append(omitted, "value") // nil would be a tombstone
	}
	if omit&key != 0 {
		if m.Key, omitted = nil, append(omitted, "key"); needsKey {
			m.Key = []byte(place)
		}
	}
	if omit&headers != 0 {
		// Another producer's id and type are headers too, of any length.
		short := func(label string) string {
			if len(label) > event.MaxLabelBytes {
				return ""
			}
			return label
		}
		original, omitted = nil, append(omitted, "headers")
		m.ID, m.Type = cmp.Or(short(m.ID), place), short(m.Type)
		cause[cause.index("id")].Value = []byte(cmp.Or(short(cause.get("id")), m.ID))
	}
	m.Headers = slices.Concat(original, cause, []ferry.Header{{Key: deadPrefix + "omitted", Value: []byte(strings.Join(omitted, ","))}})
	return m
}

// An Original is what a copy has of the record that a group gave up on.
type Original struct {
	ferry.Message
	Partition int32
	Offset    int64

	// Omitted lists the parts that Message lacks, or is empty.
	Omitted string
}

// ReadDeadLetter undoes [DeadLetter]. It returns nil for a record that is not a
// copy that group made.
func ReadDeadLetter(group string, r *kgo.Record) (*Original, error) {
	o := &Original{Message: kafkax.Message(r)}
	var cause causeHeaders
	if o.Headers, cause = splitHeaders(o.Headers); cause.get("group") != group {
		return nil, nil
	}
	partition, badPartition := strconv.ParseUint(cause.get("partition"), 10, 31)
	offset, badOffset := strconv.ParseUint(cause.get("offset"), 10, 63)
	if badPartition != nil || badOffset != nil {
		return nil, fmt.Errorf("%w headers: they do not say where the original is", ferry.ErrInvalid)
	}
	o.Topic, o.Partition, o.Offset, o.Omitted = cause.get("topic"), int32(partition), int64(offset), cause.get("omitted")
	return o, nil
}

// Complete takes the omitted parts from r. It reports false if r is another
// record, as it is when the topic has been deleted and created again.
func (o *Original) Complete(r *kgo.Record) bool {
	whole := kafkax.Message(r)
	kept := func(part string) bool { return !strings.Contains(o.Omitted, part) }
	if r.Offset != o.Offset || whole.Time.UnixMilli() != o.Time.UnixMilli() || kept("key") && !slices.Equal(whole.Key, o.Key) {
		return false
	}
	if kept("headers") {
		whole.ID = o.ID // which tells a topic that was made again from the first
	}
	o.Message, o.Omitted = whole, ""
	return true
}
