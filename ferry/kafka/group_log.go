package kafka

import (
	"cmp"
	"context"
	"fmt"
	"iter"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
)

// A logReader reads committed records by their offsets, one stretch at a time.
type logReader struct{ *kgo.Client }

func (c Cluster) newLogReader() (logReader, error) {
	client, err := c.newClient(
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // a stretch may end in one
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.DisableFetchSessions(),
	)
	if err != nil {
		return logReader{}, fail("make a client", err)
	}
	return logReader{client}, nil
}

// A stretch is the offsets from Next up to End, which is not among them.
type stretch struct {
	Next int64 `json:"next"`
	End  int64 `json:"end"`
}

// bounds returns what each of a topic's partitions has, up to any open transaction.
func (l logReader) bounds(ctx context.Context, topic string) (map[int32]stretch, error) {
	ctx, cancel := context.WithTimeout(ctx, kafkax.AdminTimeout)
	defer cancel()
	admin := kadm.NewClient(l.Client)
	starts, startErr := admin.ListStartOffsets(ctx, topic)
	ends, endErr := admin.ListCommittedOffsets(ctx, topic)
	if err := cmp.Or(startErr, endErr, starts.Error(), ends.Error()); err != nil {
		return nil, fail(fmt.Sprintf("list the offsets of topic %q", topic), err)
	}
	bounds := map[int32]stretch{}
	for partition, end := range ends[topic] {
		bounds[partition] = stretch{starts[topic][partition].Offset, end.Offset}
	}
	return bounds, nil
}

// read yields the records of a stretch that is within the partition's bounds.
func (l logReader) read(ctx context.Context, topic string, partition int32, s stretch) iter.Seq2[*kgo.Record, error] {
	return func(yield func(*kgo.Record, error) bool) {
		if s.Next >= s.End {
			return
		}
		l.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: kgo.NewOffset().At(s.Next)}})
		defer l.RemoveConsumePartitions(map[string][]int32{topic: {partition}})
		for {
			waiting, cancel := context.WithTimeout(ctx, 2*kafkax.AdminTimeout)
			fetches := l.PollFetches(waiting)
			cancel()
			if err := fetches.Err(); err != nil {
				yield(nil, fail(fmt.Sprintf("read topic %q, partition %d", topic, partition), err))
				return
			}
			for r := range fetches.RecordsAll() {
				if r.Offset >= s.End || !r.Attrs.IsControl() && !yield(r, nil) || r.Offset == s.End-1 {
					return
				}
			}
		}
	}
}

// first returns a partition's first record from one offset up to another, or nil.
func (l logReader) first(ctx context.Context, topic string, partition int32, from, last int64) (*kgo.Record, error) {
	bounds, err := l.bounds(ctx, topic)
	if err != nil {
		return nil, err
	}
	all := bounds[partition]
	for r, err := range l.read(ctx, topic, partition, stretch{max(from, all.Next), min(last, all.End-1) + 1}) {
		return r, err
	}
	return nil, nil
}
