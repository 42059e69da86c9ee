package testkit

import (
	"context"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// ReadCommitted returns a topic's committed records, in order for each
// partition. It waits for the transactions that are open when it is called.
// If partitions are named, it neither reads nor waits for any other.
func ReadCommitted(t testing.TB, brokers []string, topic string, partitions ...int32) []*kgo.Record {
	t.Helper()
	return read(t, brokers, topic, kgo.ReadCommitted(), partitions...)
}

// ReadUncommitted is like [ReadCommitted], with the records of open and aborted
// transactions too.
func ReadUncommitted(t testing.TB, brokers []string, topic string) []*kgo.Record {
	t.Helper()
	return read(t, brokers, topic, kgo.ReadUncommitted())
}

func read(t testing.TB, brokers []string, topic string, level kgo.IsolationLevel, partitions ...int32) (records []*kgo.Record) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	ends, err := Admin(t, brokers).ListEndOffsets(ctx, topic)
	check(t, err)
	check(t, ends.Error())
	unread, from := map[int32]int64{}, map[int32]kgo.Offset{}
	for partition, end := range ends[topic] {
		if end.Offset > 0 && (len(partitions) == 0 || slices.Contains(partitions, partition)) {
			unread[partition], from[partition] = end.Offset-1, kgo.NewOffset().AtStart()
		}
	}

	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.FetchIsolationLevel(level), kgo.KeepControlRecords(),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: from}))
	check(t, err)
	defer client.Close()
	for len(unread) > 0 {
		fetches := client.PollFetches(ctx)
		check(t, fetches.Err())
		for r := range fetches.RecordsAll() {
			if !r.Attrs.IsControl() {
				records = append(records, r)
			}
			if r.Offset >= unread[r.Partition] {
				delete(unread, r.Partition)
			}
		}
	}
	return records
}
