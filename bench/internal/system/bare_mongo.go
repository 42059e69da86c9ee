package system

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/ferry-outbox/ferry-go/bench/internal/workload"
)

type document struct {
	ID    int64  `bson:"_id"`
	Key   []byte `bson:"key"`
	Value []byte `bson:"value"`
}

// documentID puts the lane in the id, so that the collection needs no second index.
func documentID(lane int, seq int64) int64 { return int64(lane)<<48 | seq }

func (l *Lab) bareCollection(s Spec) *mongo.Collection {
	return l.mongo.Database(s.Name).Collection("outbox")
}

func (o *Outbox) insertDocuments(ctx context.Context, orders []workload.Order) error {
	docs := make([]document, len(orders))
	for i, row := range o.bareRows(orders) {
		docs[i] = document{documentID(row.lane, row.seq), row.key, row.value}
	}
	_, err := o.lab.bareCollection(o.Spec).InsertMany(ctx, docs)
	return err
}

type mongoQueue struct {
	events    *mongo.Collection
	from, end int64
	ids       []int64
}

func (q *mongoQueue) next(ctx context.Context, limit int) ([]kgo.Record, error) {
	cursor, err := q.events.Find(ctx, bson.M{"_id": bson.M{"$gte": q.from, "$lt": q.end}},
		options.Find().SetSort(bson.M{"_id": 1}).SetLimit(int64(limit)).SetBatchSize(int32(limit)))
	if err != nil {
		return nil, err
	}
	var docs []document
	if err := cursor.All(ctx, &docs); err != nil {
		return nil, err
	}
	records := make([]kgo.Record, len(docs))
	q.ids = q.ids[:0]
	for i, doc := range docs {
		records[i] = kgo.Record{Key: doc.Key, Value: doc.Value}
		q.ids, q.from = append(q.ids, doc.ID), doc.ID+1
	}
	return records, nil
}

func (q *mongoQueue) remove(ctx context.Context) error {
	_, err := q.events.DeleteMany(ctx, bson.M{"_id": bson.M{"$in": q.ids}})
	return err
}
