package system

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A labelledQueue returns records as large as Ferry's. It tells the cost of the
// headers from that of the protocol.
type labelledQueue struct{ *postgresQueue }

func (q labelledQueue) next(ctx context.Context, limit int) ([]kgo.Record, error) {
	rows := q.query(ctx, `id, key, value, event_id, type, content_type, created_at`, limit)
	records := make([]kgo.Record, 0, limit)
	var key, value, id, kind, content []byte
	var at time.Time
	_, err := pgx.ForEachRow(rows, []any{&q.after, &key, &value, &id, &kind, &content, &at}, func() error {
		q.ids = append(q.ids, q.after)
		l := labels{id, kind, at.UTC().AppendFormat(make([]byte, 0, len(timeLayout)), timeLayout), content}
		records = append(records, kgo.Record{Key: key, Value: value, Headers: l.headers()})
		return nil
	})
	return records, err
}
