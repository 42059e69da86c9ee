package system

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/bench/internal/workload"
)

// keyEnd divides a list item into key and value.
var keyEnd = []byte{0}

func listName(s Spec, lane int) string { return fmt.Sprint(s.Name, ":", lane) }

func (o *Outbox) pushItems(ctx context.Context, orders []workload.Order) error {
	items := map[int][]any{}
	for _, row := range o.bareRows(orders) {
		items[row.lane] = append(items[row.lane], slices.Concat(row.key, keyEnd, row.value))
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
	db    *redis.Client
	list  string
	taken int
}

func (q *redisQueue) next(ctx context.Context, limit int) ([]kgo.Record, error) {
	items, err := q.db.LRange(ctx, q.list, 0, int64(limit-1)).Result()
	records := make([]kgo.Record, len(items))
	for i, item := range items {
		records[i].Key, records[i].Value, _ = bytes.Cut([]byte(item), keyEnd)
	}
	q.taken = len(items)
	return records, err
}

func (q *redisQueue) remove(ctx context.Context) error {
	return q.db.LTrim(ctx, q.list, int64(q.taken), -1).Err()
}
