package system

import (
	"bytes"
	"context"
	"fmt"

	"github.com/redis/go-redis/v9"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/bench/internal/workload"
)

// fieldEnd divides a list item into its key, any labels and its value.
var fieldEnd = []byte{0}

func listName(s Spec, lane int) string { return fmt.Sprint(s.Name, ":", lane) }

func (o *Outbox) pushItems(ctx context.Context, orders []workload.Order) error {
	items := map[int][]any{}
	for _, row := range o.bareRows(orders) {
		fields := [][]byte{row.key}
		if o.Headers {
			l := newLabels()
			fields = append(fields, l[:]...)
		}
		items[row.lane] = append(items[row.lane], bytes.Join(append(fields, row.value), fieldEnd))
	}
	_, err := o.lab.redis.TxPipelined(ctx, func(pipe redis.Pipeliner) error {
		for lane := range items {
			pipe.RPush(ctx, listName(o.Spec, lane), items[lane]...)
		}
		return nil
	})
	return err
}

type redisQueue struct {
	db       *redis.Client
	list     string
	taken    int
	labelled bool
}

func (q *redisQueue) next(ctx context.Context, limit int) ([]kgo.Record, error) {
	items, err := q.db.LRange(ctx, q.list, 0, int64(limit-1)).Result()
	records := make([]kgo.Record, len(items))
	for i, item := range items {
		r := &records[i]
		r.Key, r.Value, _ = bytes.Cut([]byte(item), fieldEnd)
		if q.labelled {
			var l labels
			for j := range l {
				l[j], r.Value, _ = bytes.Cut(r.Value, fieldEnd)
			}
			r.Headers = l.headers()
		}
	}
	q.taken = len(items)
	return records, err
}

func (q *redisQueue) remove(ctx context.Context) error {
	return q.db.LTrim(ctx, q.list, int64(q.taken), -1).Err()
}
