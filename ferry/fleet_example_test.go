package ferry_test

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/stores/memory"
)

func ExampleFleet() {
	ctx, stop := context.WithCancel(context.Background())
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "orders"), kfake.MaxVersions(kversion.V4_2_0()))
	check(err)
	defer broker.Close()
	pub, err := kafka.NewPublisher(kafka.Cluster{Brokers: broker.ListenAddrs()}, kafka.Config{Transactional: true, ReceiptsTopic: "receipts"})
	check(err)
	defer pub.Close()

	published := make(chan string)
	fleet, err := ferry.NewFleet(pub, ferry.RelayConfig{Hooks: []ferry.Hooks{{
		OnPublished: func(b ferry.BatchInfo) { published <- fmt.Sprintf("%s: %s", b.Outbox, b.Messages[0].Value) },
	}}})
	check(err)
	stopped := make(chan error)
	go func() { stopped <- fleet.Run(ctx) }()

	for _, tenant := range []string{"acme", "globex"} {
		store, err := memory.New("shop", memory.Config{}) // or postgres.Open, on one pool, with the tenant's schema
		check(err)
		check(fleet.Add(tenant, store))

		orders := ferry.New(store, codec.JSON[OrderPlaced](), ferry.Route[OrderPlaced]{Topic: "orders", Key: OrderPlaced.Key})
		check(orders.Enqueue(ctx, store.NoTx(), OrderPlaced{ID: tenant + "-1", Cents: 1250}))
		fmt.Println(<-published)
	}
	fleet.Remove("acme")

	stop()
	check(<-stopped)
	// Output:
	// acme: {"id":"acme-1","cents":1250}
	// globex: {"id":"globex-1","cents":1250}
}
