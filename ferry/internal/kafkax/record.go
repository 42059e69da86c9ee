package kafkax

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/topicname"
)

const timeLayout = "2006-01-02T15:04:05.000Z"

// Records turns messages into records, in a handful of allocations, and leaves
// room in the result for one more.
//
// A record's timestamp is left to be the time of sending. Were it the time of
// the enqueue, retention could delete a redriven event as soon as it arrived.
func Records(msgs []ferry.Message) []*kgo.Record {
	var headerCount, textSize int
	for i := range msgs {
		headerCount += len(msgs[i].Headers) + 3
		textSize += len(msgs[i].ID) + len(msgs[i].Type) + len(timeLayout)
	}
	records := make([]kgo.Record, len(msgs))
	pointers := make([]*kgo.Record, len(msgs), len(msgs)+1)
	headers := make([]kgo.RecordHeader, 0, headerCount)
	text := make([]byte, 0, textSize)
	add := func(key string, grown []byte) {
		headers = append(headers, kgo.RecordHeader{Key: key, Value: grown[len(text):len(grown):len(grown)]})
		text = grown
	}

	now := time.Now()
	var stamped time.Time
	var stamp []byte
	for i := range msgs {
		m, first := &msgs[i], len(headers)
		if m.ID != "" {
			add(ferry.HeaderID, append(text, m.ID...))
		}
		if m.Type != "" {
			add(ferry.HeaderType, append(text, m.Type...))
		}
		if !m.Time.IsZero() {
			if !m.Time.Equal(stamped) {
				stamped, stamp = m.Time, m.Time.UTC().AppendFormat(stamp[:0], timeLayout)
			}
			add(ferry.HeaderTime, append(text, stamp...))
		}
		for _, h := range m.Headers {
			headers = append(headers, kgo.RecordHeader(h))
		}
		r := &records[i]
		r.Topic, r.Key, r.Value, r.Timestamp = m.Topic, m.Key, m.Value, now
		r.Headers = headers[first:len(headers):len(headers)]
		pointers[i] = r
	}
	return pointers
}

// A Reader turns consumed records into messages. The zero value reads Ferry's
// own headers.
type Reader struct {
	// IDHeader and TypeHeader name headers that take the place of Ferry's in
	// the records that have them. IDHeader may be ferry.IDFromPlace.
	IDHeader, TypeHeader string

	// TopicID is that of the records' topic, if it is known. It is part of an
	// id by place under ferry.IDFromPlace, and if Remade is set: the topic has
	// replaced another of its name, whose records had the same places.
	TopicID [16]byte
	Remade  bool
}

// Check refuses headers that cannot be meant. Its error matches ferry.ErrInvalid.
func (rd Reader) Check() error {
	if rd.TypeHeader == ferry.IDFromPlace {
		return fmt.Errorf("%w type header: ferry.IDFromPlace is for IDHeader", ferry.ErrInvalid)
	}
	return nil
}

// Message reads a record. One that has no id has its place in the log as its
// id, and one that Ferry did not send has its timestamp as its time.
func (rd Reader) Message(r *kgo.Record) ferry.Message {
	m := ferry.Message{Topic: r.Topic, Key: r.Key, Value: r.Value, Time: r.Timestamp}
	var id, kind []byte
	for _, h := range r.Headers {
		if h.Key == rd.IDHeader && h.Key != "" {
			id = h.Value
		}
		if h.Key == rd.TypeHeader && h.Key != "" {
			kind = h.Value
		}
		switch h.Key {
		case ferry.HeaderID:
			m.ID = string(h.Value)
		case ferry.HeaderType:
			m.Type = string(h.Value)
		case ferry.HeaderTime:
			if t, err := time.Parse(time.RFC3339, string(h.Value)); err == nil {
				m.Time = t
			}
		default:
			m.Headers = append(m.Headers, ferry.Header(h))
		}
	}
	if len(kind) > 0 {
		m.Type = string(kind)
	}
	switch byPlace := rd.IDHeader == ferry.IDFromPlace; {
	case byPlace || len(id) == 0 && m.ID == "":
		m.ID = fmt.Sprintf("%s/%d/%d", r.Topic, r.Partition, r.Offset)
		if (byPlace || rd.Remade) && rd.TopicID != [16]byte{} {
			m.ID += "@" + topicname.FormatID(rd.TopicID)
		}
	case !utf8.Valid(id) || bytes.IndexByte(id, 0) >= 0:
		m.ID = hex.EncodeToString(id) // an inbox takes only text
	case len(id) > 0:
		m.ID = string(id)
	}
	return m
}

// Message reads a record with the zero [Reader].
func Message(r *kgo.Record) ferry.Message { return Reader{}.Message(r) }

// Size is what a topic's max.message.bytes must allow for the message to be
// sent alone and uncompressed. It errs high by 8 bytes, to cover the framing
// that franz-go counts and the broker does not.
func Size(m *ferry.Message) int {
	const batchHeader, slack = 61, 8
	headers := len(m.Headers)
	size := 3 + sized(len(m.Key)) + sized(len(m.Value)) // attributes and two deltas
	own := func(key string, present bool, value int) {
		if present {
			headers++
			size += sized(len(key)) + sized(value)
		}
	}
	own(ferry.HeaderID, m.ID != "", len(m.ID))
	own(ferry.HeaderType, m.Type != "", len(m.Type))
	own(ferry.HeaderTime, !m.Time.IsZero(), len(timeLayout))
	for _, h := range m.Headers {
		size += sized(len(h.Key)) + sized(len(h.Value))
	}
	return batchHeader + slack + sized(size+varintSize(headers))
}

func sized(n int) int { return varintSize(n) + n }

func varintSize(n int) int {
	size := 1
	for n >>= 6; n > 0; n >>= 7 {
		size++
	}
	return size
}
