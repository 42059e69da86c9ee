package ferry

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/ferry-outbox/ferry-go/internal/topicname"
)

const (
	defaultEventBytes = 1_000_000
	maxEventBytes     = 8 << 20
	maxLabelBytes     = 255
)

// fill checks a message and makes the row its stored form.
func (r *Row) fill(m Message, lanes, maxBytes int) error {
	if err := checkMessage(m); err != nil {
		return err
	}
	r.set(m)
	if r.Size() > maxBytes {
		return fmt.Errorf("%w: key, value and headers take %d bytes, and the limit is %d", ErrTooLarge, r.Size(), maxBytes)
	}
	if m.Key == nil {
		r.Lane = rand.IntN(lanes)
	} else {
		r.Lane = laneOf(m.Key, lanes)
	}
	return nil
}

func (r *Row) set(m Message) {
	r.ID, r.Type, r.Topic = m.ID, m.Type, m.Topic
	r.Key, r.Value, r.Headers = m.Key, m.Value, encodeHeaders(m.Headers)
	r.Group = groupOf(m.Topic, m.Key)
	r.Time = storedTime(m.Time)
}

func storedTime(t time.Time) time.Time { return time.UnixMilli(t.UnixMilli()).UTC() }

func checkMessage(m Message) error {
	if err := topicname.Check(m.Topic); err != nil {
		return fmt.Errorf("%w event: %w", ErrInvalid, err)
	}
	if m.ID == "" || !isLabel(m.ID) {
		return fmt.Errorf("%w id %.60q: use 1 to %d bytes of UTF-8 without NUL", ErrInvalid, m.ID, maxLabelBytes)
	}
	if !isLabel(m.Type) {
		return fmt.Errorf("%w type %.60q: use at most %d bytes of UTF-8 without NUL", ErrInvalid, m.Type, maxLabelBytes)
	}
	if year := m.Time.UTC().Year(); year < 1970 || year > 9999 {
		return fmt.Errorf("%w time: the year %d is not between 1970 and 9999", ErrInvalid, year)
	}
	for _, h := range m.Headers {
		if h.Key == HeaderID || h.Key == HeaderType || h.Key == HeaderTime {
			return fmt.Errorf("%w header %q: Ferry sets it from the event's id, type or time", ErrInvalid, h.Key)
		}
	}
	return nil
}

func isLabel(s string) bool {
	return len(s) <= maxLabelBytes && utf8.ValidString(s) && !strings.Contains(s, "\x00")
}
