package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/bench/internal/report"
	"github.com/ferry-outbox/ferry-go/bench/internal/workload"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
)

const handlersGroup = "A 5 ms handler, with 1,000 keys on one partition"

var handleRate = metric{"handled", "events/s"}

func keysSideBySide() scenario {
	together := newArm("64 keys at once", ferryDefault, slowHandler(40_000, 64))
	single := newArm("one at a time", ferryDefault, slowHandler(1_000, 0))
	return scenario{name: "keys", group: handlersGroup, checks: []check{
		compare("a consumer's keys side by side", handleRate, together, report.AtLeast(20), single),
	}}
}

// slowHandler times a consumer on a backlog in one partition. It fails unless
// every event is handled once, in its key's order, and committed.
func slowHandler(events, concurrency int) procedure {
	const keys, work = 1000, 5 * time.Millisecond
	return func(ctx context.Context, t *trial) (figures, error) {
		events := t.scaled(events)
		client, err := t.lab.Client(kgo.DefaultProduceTopic(t.Name), kgo.RecordPartitioner(kgo.ManualPartitioner()))
		if err != nil {
			return nil, err
		}
		defer client.Close()
		records := make([]*kgo.Record, events)
		for seq := range records {
			order := workload.New(seq, keys)
			value, err := json.Marshal(order)
			if err != nil {
				return nil, err
			}
			records[seq] = kgo.KeySliceRecord([]byte(order.Customer), value)
		}
		if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
			return nil, err
		}

		running, stop := context.WithTimeout(ctx, time.Minute+time.Duration(events)*work)
		defer stop()
		var mu sync.Mutex
		var finished []time.Duration
		ledger := workload.NewLedger(events, keys)
		brokers, _ := client.OptValue(kgo.SeedBrokers).([]string)
		consumer, err := kafka.NewConsumer(kafka.Cluster{Brokers: brokers}, t.Name, []string{t.Name}, func(_ context.Context, m ferry.Message) error {
			time.Sleep(work)
			mu.Lock()
			defer mu.Unlock()
			ledger.Add(m.Key, m.Value)
			if finished = append(finished, now()); len(finished) == events {
				stop()
			}
			return nil
		}, kafka.ConsumerConfig{Concurrency: concurrency})
		if err != nil {
			return nil, err
		}
		if err := errors.Join(consumer.Run(running), ledger.Check(events, false)); err != nil {
			return nil, err
		}
		commits, err := t.lab.Admin.FetchOffsets(ctx, t.Name)
		if err != nil {
			return nil, err
		}
		if at := commits[t.Name][0].At; at != int64(events) {
			return nil, fmt.Errorf("the group committed offset %d after %d events", at, events)
		}
		rate, err := steadyRate(finished)
		return figures{handleRate: rate}, err
	}
}
