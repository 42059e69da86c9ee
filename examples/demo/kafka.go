package main

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/ferry-outbox/ferry-go/ferry/kafka"
)

// openCluster starts franz-go's in-process Kafka, or finds the real one.
func openCluster(inProcess bool) (cluster kafka.Cluster, stop func(), err error) {
	if !inProcess {
		brokers, err := setting("FERRY_BROKERS")
		return kafka.Cluster{Brokers: strings.Split(brokers, ",")}, func() {}, err
	}
	fake, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.MaxVersions(kversion.V4_2_0())) // as 4.4, its default, it would draw a warning
	if err != nil {
		return cluster, nil, err
	}
	return kafka.Cluster{Brokers: fake.ListenAddrs()}, fake.Close, nil
}

// readTopic returns every committed event of a topic with one partition. It is
// a plain franz-go consumer, and removes no repeats.
func readTopic(ctx context.Context, cluster kafka.Cluster, topic string) ([]OrderChanged, error) {
	client, err := kgo.NewClient(
		kgo.SeedBrokers(cluster.Brokers...),
		kgo.ConsumeTopics(topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // the log ends with one
	)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
	if err != nil {
		return nil, err
	}

	var read []OrderChanged
	for next := int64(0); next < ends[topic][0].Offset; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, err
		}
		for record := range fetches.RecordsAll() {
			if next = record.Offset + 1; record.Attrs.IsControl() {
				continue
			}
			var change OrderChanged
			if err := json.Unmarshal(record.Value, &change); err != nil {
				return nil, err
			}
			read = append(read, change)
		}
	}
	return read, ends.Error()
}

// deleteTopics deletes those of the topics that exist.
func deleteTopics(ctx context.Context, cluster kafka.Cluster, topics ...string) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Brokers...))
	if err != nil {
		return err
	}
	defer client.Close()
	_, err = kadm.NewClient(client).DeleteTopics(ctx, topics...)
	return err
}
