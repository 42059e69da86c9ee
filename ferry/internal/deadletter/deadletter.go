// Package deadletter builds the copy of an event that goes to a dead-letter
// topic, for the relay, the consumer and the flow.
package deadletter

import (
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/ferry-outbox/ferry-go/ferry/internal/event"
)

const (
	maxReasonBytes = 1024

	// smallPart is the most key, or headers, that the copy of an oversized event keeps.
	smallPart = 4 << 10
)

// A Cause says why an event is copied.
type Cause struct {
	Kind, Reason string
	At           time.Time

	// Oversized leaves the value out of the copy, and a large key or headers.
	Oversized bool

	// Group is the consumer group that gave up on the record at Partition and
	// Offset. It is empty for a relay's letter.
	Group     string
	Partition int32
	Offset    int64
}

// Copy returns m for the given topic, with headers that say where it came from and why.
func Copy[H ~event.Header](m event.Message[H], topic string, c Cause) event.Message[H] {
	m.Headers = slices.Clip(m.Headers)
	var omitted string
	if c.Oversized {
		m.Value, omitted = []byte{}, "value"
		if len(m.Key) > smallPart {
			m.Key, omitted = nil, omitted+",key"
		}
		size := 0
		for _, h := range m.Headers {
			size += len(event.Header(h).Key) + len(event.Header(h).Value) + 2 // and their lengths
		}
		if size > smallPart {
			m.Headers, omitted = nil, omitted+",headers"
		}
	}
	add := func(name, value string) { m.Headers = append(m.Headers, H{"ferry-dead-" + name, []byte(value)}) }
	add("topic", m.Topic)
	if c.Group != "" {
		add("partition", strconv.Itoa(int(c.Partition)))
		add("offset", strconv.FormatInt(c.Offset, 10))
		add("group", c.Group)
	}
	add("id", m.ID)
	add("kind", c.Kind)
	add("reason", c.Reason)
	add("time", c.At.UTC().Format(time.RFC3339Nano))
	if omitted != "" {
		add("omitted", omitted)
	}
	m.Topic = topic
	return m
}

// Reason makes an error's text fit any store or header: NUL and bytes that
// are not UTF-8 become \x escapes, and the end of a long text is cut.
func Reason(text string) string {
	var b strings.Builder
	for text != "" {
		if b.Len() >= maxReasonBytes {
			return b.String() + "..."
		}
		r, size := utf8.DecodeRuneInString(text)
		if r == 0 || (r == utf8.RuneError && size == 1) {
			b.WriteString(strings.Trim(strconv.Quote(text[:1]), `"`))
		} else {
			b.WriteRune(r)
		}
		text = text[size:]
	}
	return b.String()
}
