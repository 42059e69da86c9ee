package system

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/bench/internal/workload"
)

const bareTable = `CREATE TABLE %[1]s.outbox (
	id    bigint GENERATED ALWAYS AS IDENTITY,
	lane  int   NOT NULL,
	key   bytea NOT NULL,
	value bytea NOT NULL,
	PRIMARY KEY (lane, id)
)`

func (o *Outbox) insertRows(ctx context.Context, tx pgx.Tx, orders []workload.Order) error {
	rows := o.bareRows(orders)
	if len(rows) == 1 {
		_, err := tx.Exec(ctx, `INSERT INTO `+o.Name+`.outbox (lane, key, value) VALUES ($1, $2, $3)`, rows[0].lane, rows[0].key, rows[0].value)
		return err
	}
	_, err := tx.CopyFrom(ctx, pgx.Identifier{o.Name, "outbox"}, []string{"lane", "key", "value"},
		pgx.CopyFromSlice(len(rows), func(i int) ([]any, error) { return []any{rows[i].lane, rows[i].key, rows[i].value}, nil }))
	return err
}

type postgresQueue struct {
	db     *pgxpool.Pool
	schema string
	lane   int
	after  int64
	ids    []int64
}

// query starts a batch. Any error is in the rows.
func (q *postgresQueue) query(ctx context.Context, columns string, limit int) pgx.Rows {
	q.ids = q.ids[:0]
	rows, _ := q.db.Query(ctx, `SELECT `+columns+` FROM `+q.schema+`.outbox WHERE lane = $1 AND id > $2 ORDER BY id LIMIT $3`, q.lane, q.after, limit)
	return rows
}

func (q *postgresQueue) next(ctx context.Context, limit int) ([]kgo.Record, error) {
	rows := q.query(ctx, `id, key, value`, limit)
	records := make([]kgo.Record, 0, limit)
	var key, value []byte
	_, err := pgx.ForEachRow(rows, []any{&q.after, &key, &value}, func() error {
		q.ids, records = append(q.ids, q.after), append(records, kgo.Record{Key: key, Value: value})
		return nil
	})
	return records, err
}

func (q *postgresQueue) remove(ctx context.Context) error {
	_, err := q.db.Exec(ctx, `DELETE FROM `+q.schema+`.outbox WHERE lane = $1 AND id = ANY ($2)`, q.lane, q.ids)
	return err
}
