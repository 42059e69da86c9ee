package diskcache_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/flow"
	"github.com/ferry-outbox/ferry-go/ferry/flow/diskcache"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
)

// A flow runs twice on one directory, and finds its state there the second time.
func Example() {
	broker := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "deposits"), kfake.MaxVersions(kversion.V4_2_0()))
	defer broker.Close()
	producer, err := kgo.NewClient(kgo.SeedBrokers(broker.ListenAddrs()...), kgo.DefaultProduceTopic("deposits"))
	if err != nil {
		log.Fatal(err)
	}
	defer producer.Close()
	dir, err := os.MkdirTemp("", "balances")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	for _, cents := range []string{"500", "250"} {
		ctx, stop := context.WithCancel(context.Background())
		defer stop()
		if err := producer.ProduceSync(ctx, kgo.KeyStringRecord("alice", cents)).FirstErr(); err != nil {
			log.Fatal(err)
		}
		var balance int64
		balances, err := flow.New(kafka.Cluster{Brokers: broker.ListenAddrs()}, "balances", "deposits", flow.Fold[int64, int64]{
			Events: codec.JSON[int64](),
			State:  codec.JSON[int64](),
			OnEvent: func(_ context.Context, account *flow.Entry[int64], e ferry.Event[int64]) error {
				balance, _ = account.State()
				balance += e.Value
				account.Set(balance)
				return nil
			},
		}, flow.Config{
			Cache:      diskcache.Cache{Dir: dir},
			FlushCount: 1,
			Hooks: []flow.Hooks{{
				OnRecovered: func(info flow.RecoveryInfo) { fmt.Println("keys:", info.Keys, "warm:", info.Warm) },
				OnFlushed:   func(flow.FlushInfo) { stop() },
			}},
		})
		if err != nil {
			log.Fatal(err)
		}
		if err := balances.Run(ctx); err != nil {
			log.Fatal(err)
		}
		fmt.Println("balance:", balance)
	}
	// Output:
	// keys: 0 warm: false
	// balance: 500
	// keys: 1 warm: true
	// balance: 750
}
