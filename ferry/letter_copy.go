package ferry

import (
	"time"

	"github.com/ferry-outbox/ferry-go/ferry/internal/deadheader"
)

// smallPart is the most key, or headers, that the copy of an oversized event keeps.
const smallPart = 4 << 10

// deadLetterCopy makes the event that announces a dead letter on topic.
// It stays in the letter's lane, which is its key's.
func deadLetterCopy(l Letter, topic string) Row {
	original, _ := l.Message() // damaged headers are left out
	m := Message{ID: newID(l.At), Type: l.Type, Topic: topic, Key: l.Key, Value: l.Value, Headers: original.Headers, Time: l.At}

	var omitted string
	if l.Kind == KindTooLarge {
		m.Value, omitted = []byte{}, "value"
		if len(l.Key) > smallPart {
			m.Key, omitted = nil, omitted+",key"
		}
		if len(l.Headers) > smallPart {
			m.Headers, omitted = nil, omitted+",headers"
		}
	}
	m.Headers = append(m.Headers,
		Header{deadheader.Topic, []byte(l.Topic)},
		Header{deadheader.ID, []byte(l.ID)},
		Header{deadheader.Kind, []byte(l.Kind)},
		Header{deadheader.Reason, []byte(l.Reason)},
		Header{deadheader.Time, l.At.AppendFormat(nil, time.RFC3339Nano)},
	)
	if omitted != "" {
		m.Headers = append(m.Headers, Header{deadheader.Omitted, []byte(omitted)})
	}
	row := Row{Lane: l.Lane}
	row.set(m)
	return row
}
