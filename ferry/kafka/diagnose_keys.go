package kafka

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
)

// A recent record is among the last sampleSize of its partition, and younger than sampleAge.
const (
	sampleSize    = 100
	sampleAge     = 24 * time.Hour
	sampleTimeout = 5 * time.Second
)

// keys notices that a topic has gained partitions, of which Kafka keeps no
// history, by events that are not where their keys would go now.
func (d *diagnosis) keys(ctx context.Context, info *kafkax.Topic) {
	events, moved := 0, 0
	err := d.sample(ctx, info.Name, func(r *kgo.Record) {
		ours := slices.ContainsFunc(r.Headers, func(h kgo.RecordHeader) bool { return h.Key == ferry.HeaderID })
		if !ours || r.Key == nil || time.Since(r.Timestamp) > sampleAge {
			return
		}
		if events++; partitionOf(r, len(info.Partitions)) != r.Partition {
			moved++
		}
	})
	if err != nil && moved == 0 {
		d.check("partitions", fmt.Errorf("topic %s: it is unknown whether it has gained any: %w", info.Name, err), ferry.SeverityWarning, "", "run this with the right Read on it")
		return
	}
	d.check("partitions", fault(moved > 0, fmt.Sprintf(
		"topic %s: %d of %d recent events are not in the partition that their key has now, so it has gained partitions and later events can overtake them", info.Name, moved, events)),
		ferry.SeverityProblem, fmt.Sprintf("topic %s: %d recent events are in their keys' partitions", info.Name, events),
		"if every consumer had caught up before it grew, nothing is wrong and this passes within a day; otherwise check the order of those keys")
}

// sample reads the end of each of a topic's partitions.
func (d *diagnosis) sample(ctx context.Context, topic string, each func(*kgo.Record)) error {
	ctx, cancel := context.WithTimeout(ctx, sampleTimeout)
	defer cancel()
	admin := kadm.NewClient(d.admin)
	starts, err := admin.ListStartOffsets(ctx, topic)
	if err = cmp.Or(err, starts.Error()); err != nil {
		return err
	}
	ends, err := admin.ListEndOffsets(ctx, topic)
	if err = cmp.Or(err, ends.Error()); err != nil {
		return err
	}
	unread := map[int32]kgo.Offset{}
	for partition, end := range ends[topic] {
		if from := max(starts[topic][partition].Offset, end.Offset-sampleSize); from < end.Offset {
			unread[partition] = kgo.NewOffset().At(from)
		}
	}
	client, err := d.cluster.newClient(kgo.FetchIsolationLevel(kgo.ReadUncommitted()), kgo.KeepControlRecords())
	if err != nil {
		return err
	}
	defer client.Close()
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: unread})
	for len(unread) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for r := range fetches.RecordsAll() {
			if each(r); r.Offset+1 >= ends[topic][r.Partition].Offset {
				delete(unread, r.Partition)
			}
		}
	}
	return nil
}
