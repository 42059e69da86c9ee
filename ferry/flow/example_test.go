package flow_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/flow"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
)

// startKafka stands in for a real cluster. Its topic has the given values, all
// with the key "ada".
func startKafka(topic string, values ...string) (cluster kafka.Cluster, stop func()) {
	fake := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, topic, "abandoned"), kfake.MaxVersions(kversion.V4_2_0()))
	cluster = kafka.Cluster{Brokers: fake.ListenAddrs()}
	sender, err := kafka.NewSender(cluster, kafka.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer sender.Close()
	for _, value := range values {
		if _, err := sender.SendBatch(context.Background(), ferry.Message{Topic: topic, Key: []byte("ada"), Value: []byte(value)}); err != nil {
			log.Fatal(err)
		}
	}
	return cluster, fake.Close
}

func Example() {
	cluster, stopKafka := startKafka("deposits", "10", "32")
	defer stopKafka()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	balances, err := flow.New(cluster, "balances", "deposits", flow.Fold[int, int]{
		Events: codec.JSON[int](),
		State:  codec.JSON[int](),
		OnEvent: func(_ context.Context, account *flow.Entry[int], deposit ferry.Event[int]) error {
			balance, _ := account.State()
			account.Set(balance + deposit.Value)
			fmt.Println(account.Key(), "has", balance+deposit.Value)
			return nil
		},
	}, flow.Config{
		FlushCount:    2,
		FlushInterval: time.Minute,
		Hooks: []flow.Hooks{{OnFlushed: func(f flow.FlushInfo) {
			fmt.Println("saved up to offset", f.Offset)
			stop()
		}}},
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := balances.Run(ctx); err != nil {
		log.Print(err)
	}
	// Output:
	// ada has 10
	// ada has 42
	// saved up to offset 2
}

// A cart that has been left alone is announced and forgotten.
func ExampleEntry_SetTimer() {
	cluster, stopKafka := startKafka("cart-items", `"tea"`)
	defer stopKafka()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	carts, err := flow.New(cluster, "carts", "cart-items", flow.Fold[[]string, string]{
		Events: codec.JSON[string](),
		State:  codec.JSON[[]string](),
		OnEvent: func(_ context.Context, cart *flow.Entry[[]string], item ferry.Event[string]) error {
			items, _ := cart.State()
			cart.Set(append(items, item.Value))
			cart.SetTimer("idle", cart.Now().Add(10*time.Millisecond))
			return nil
		},
		OnTimer: func(_ context.Context, cart *flow.Entry[[]string], _ flow.Timer) error {
			defer stop()
			items, _ := cart.State()
			cart.Delete()
			fmt.Println(cart.Key(), "left", items)
			return flow.Emit(cart, codec.JSON[[]string](), ferry.Event[[]string]{Topic: "abandoned", Value: items})
		},
	}, flow.Config{})
	if err != nil {
		log.Fatal(err)
	}
	if err := carts.Run(ctx); err != nil {
		log.Print(err)
	}
	fmt.Println("events emitted:", carts.Stats().Emitted)
	// Output:
	// ada left [tea]
	// events emitted: 1
}
