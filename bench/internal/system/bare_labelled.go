package system

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
)

// labelColumns make the bare table hold what Ferry sends as headers.
const labelColumns = `ALTER TABLE %[1]s.outbox
	ADD event_id     text        NOT NULL DEFAULT gen_random_uuid(),
	ADD type         text        NOT NULL DEFAULT 'Order',
	ADD content_type text        NOT NULL DEFAULT 'application/json',
	ADD created_at   timestamptz NOT NULL DEFAULT now()`

// A labelledQueue returns records as large as Ferry's. It tells the cost of the
// headers from that of the protocol.
type labelledQueue struct{ *postgresQueue }

func (q labelledQueue) next(ctx context.Context, limit int) ([]kgo.Record, error) {
	rows := q.query(ctx, `id, key, value, event_id, type, content_type, created_at`, limit)
	records := make([]kgo.Record, 0, limit)
	var key, value, id, kind, contentType []byte
	var at time.Time
	_, err := pgx.ForEachRow(rows, []any{&q.after, &key, &value, &id, &kind, &contentType, &at}, func() error {
		q.ids = append(q.ids, q.after)
		records = append(records, kgo.Record{Key: key, Value: value, Headers: []kgo.RecordHeader{
			{Key: ferry.HeaderID, Value: id},
			{Key: ferry.HeaderType, Value: kind},
			{Key: ferry.HeaderTime, Value: at.UTC().AppendFormat(nil, time.RFC3339)},
			{Key: ferry.HeaderContentType, Value: contentType},
		}})
		return nil
	})
	return records, err
}
