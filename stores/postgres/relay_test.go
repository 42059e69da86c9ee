package postgres_test

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

// startRelay runs a relay until stop is called or the test ends.
func (o outbox) startRelay(brokers []string, transactional bool, cfg ferry.RelayConfig) (stop func()) {
	o.t.Helper()
	cfg.Logger = slog.New(slog.NewTextHandler(o.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	pub, err := kafka.NewPublisher(kafka.Cluster{Brokers: brokers}, kafka.Config{Transactional: transactional, Logger: cfg.Logger})
	check(o.t, err)
	relay, err := ferry.NewRelay(o.Store, pub, cfg)
	check(o.t, err)
	ctx, cancel := context.WithCancel(o.t.Context())
	done := make(chan error, 1)
	go func() { done <- relay.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			o.t.Error(err)
		}
		pub.Close()
	})
	o.t.Cleanup(stop)
	return stop
}

func (o outbox) status() ferry.Status {
	o.t.Helper()
	status, err := ferry.ReadStatus(o.t.Context(), o.Store)
	check(o.t, err)
	return status
}

func (o outbox) awaitEmpty() {
	o.t.Helper()
	testkit.Eventually(o.t, "nothing is pending", func() bool { return o.status().Pending == 0 })
}

// readAll returns the committed records of a topic with one partition.
func readAll(t *testing.T, brokers []string, topic string) []*kgo.Record {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
	defer cancel()
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	check(t, err)
	defer client.Close()
	end := &kgo.Record{Topic: topic}
	check(t, client.ProduceSync(ctx, end).FirstErr())
	var all []*kgo.Record
	for len(all) == 0 || all[len(all)-1].Offset < end.Offset {
		fetches := client.PollFetches(ctx)
		check(t, fetches.Err())
		all = append(all, fetches.Records()...)
	}
	return all[:len(all)-1]
}

// valuesByKey keeps the order that Ferry promises.
func valuesByKey(records []*kgo.Record) map[string][]string {
	values := map[string][]string{}
	for _, r := range records {
		values[string(r.Key)] = append(values[string(r.Key)], string(r.Value))
	}
	return values
}
