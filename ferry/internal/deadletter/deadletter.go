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

// Refit changes a relay's copy that its topic refuses. One that is too large loses
// the first that it still has of its value, the original's headers and its key.
// Otherwise one without a key gets the letter's id, which a compacted topic needs.
// Refit reports false if m is no such copy, or nothing is left to try.
func Refit[H ~event.Header](m event.Message[H], tooLarge bool) (event.Message[H], bool) {
	var omitted []string
	headers := m.Headers
	if n := len(headers) - 1; n >= 0 && event.Header(headers[n]).Key == "ferry-dead-omitted" {
		headers, omitted = headers[:n], strings.Split(string(event.Header(headers[n]).Value), ",")
	}
	names := []string{"topic", "id", "kind", "reason", "time"}
	original := max(0, len(headers)-len(names))
	cause := headers[original:]
	if !slices.EqualFunc(cause, names, func(h H, name string) bool { return event.Header(h).Key == "ferry-dead-"+name }) {
		return m, false
	}
	switch {
	case !tooLarge && m.Key == nil:
		m.Key = append([]byte{}, event.Header(cause[1]).Value...)
		if !slices.Contains(omitted, "key") {
			omitted = append(omitted, "key")
		}
	case !tooLarge:
		return m, false
	case len(m.Value) > 0:
		m.Value, omitted = []byte{}, append(omitted, "value") // nil would be a tombstone
	case original > 0:
		headers, omitted = cause, append(omitted, "headers")
	case m.Key != nil && !slices.Contains(omitted, "key"):
		m.Key, omitted = nil, append(omitted, "key")
	default:
		return m, false
	}
	m.Headers = append(slices.Clip(headers), H{"ferry-dead-omitted", []byte(strings.Join(omitted, ","))})
	return m, true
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
