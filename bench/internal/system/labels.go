package system

import (
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
)

// What Ferry sends in the headers of every order, beside its id.
const (
	orderType   = "Order"
	contentType = "application/json"
	timeLayout  = "2006-01-02T15:04:05.000Z"
)

// labelColumns make another system's table hold what Ferry sends as headers.
const labelColumns = `ALTER TABLE %[1]s.outbox
	ADD event_id     text        NOT NULL DEFAULT gen_random_uuid(),
	ADD type         text        NOT NULL DEFAULT '` + orderType + `',
	ADD content_type text        NOT NULL DEFAULT '` + contentType + `',
	ADD created_at   timestamptz NOT NULL DEFAULT now()`

// labels are the values of Ferry's headers: id, type, time and content type.
type labels [4][]byte

func newLabels() labels {
	return labels{[]byte(uuid.NewString()), []byte(orderType), time.Now().UTC().AppendFormat(nil, timeLayout), []byte(contentType)}
}

func (l labels) headers() []kgo.RecordHeader {
	return []kgo.RecordHeader{
		{Key: ferry.HeaderID, Value: l[0]},
		{Key: ferry.HeaderType, Value: l[1]},
		{Key: ferry.HeaderTime, Value: l[2]},
		{Key: ferry.HeaderContentType, Value: l[3]},
	}
}

// Labelled reports whether the system is meant to send Ferry's headers.
func (s Spec) Labelled() bool { return s.Kind == Ferry || s.Headers }

// HasLabels reports whether a record's headers are as many as Ferry's, and
// their values at least as long, but for the zeros that may end a time.
func HasLabels(r *kgo.Record) bool {
	const idSize = 36
	size := 0
	for _, h := range r.Headers {
		size += len(h.Value)
	}
	return len(r.Headers) == len(labels{}) && size >= idSize+len(orderType)+len(contentType)+len(timeLayout)-len(".000")
}
