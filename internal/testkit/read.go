package testkit

import (
	"context"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// ReadCommitted returns a topic's committed records, in order for each
// partition. It waits for the transactions that are open when it is called.
func ReadCommitted(t testing.TB, brokers []string, topic string) []*kgo.Record {
	t.Helper()
	return read(t, brokers, topic, kgo.ReadCommitted())
}

// ReadUncommitted is like [ReadCommitted], with the records of open and aborted
// transactions too.
func ReadUncommitted(t testing.TB, brokers []string, topic string) []*kgo.Record {
	t.Helper()
	return read(t, brokers, topic, kgo.ReadUncommitted())
}

func read(t testing.TB, brokers []string, topic string, level kgo.IsolationLevel) (records []*kgo.Record) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	ends, err := Admin(t, brokers).ListEndOffsets(ctx, topic)
	check(t, err)
	check(t, ends.Error())
	unread := map[int32]int64{}
	for partition, end := range ends[topic] {
		if end.Offset > 0 {
			unread[partition] = end.Offset - 1
		}
	}

	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(level), kgo.KeepControlRecords())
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
