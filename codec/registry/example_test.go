package registry_test

import (
	"context"
	"fmt"
	"log"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/ferry-outbox/ferry-go/codec/registry"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/stores/memory"
)

type Order struct {
	ID    string `avro:"id" json:"id"`
	Cents int64  `avro:"cents" json:"cents"`
}

func Example() {
	ctx := context.Background()
	server := srfake.New() // stands in for your registry
	defer server.Close()
	client, err := sr.NewClient(sr.URLs(server.URL()))
	if err != nil {
		log.Fatal(err)
	}

	values, err := registry.Avro[Order](ctx, client, "", registry.Config{Topic: "orders"})
	if err != nil {
		log.Fatal(err)
	}
	keys, err := registry.Avro[string](ctx, client, `"string"`, registry.Config{Topic: "orders", Key: true})
	if err != nil {
		log.Fatal(err)
	}

	store, _ := memory.New("shop", memory.Config{})
	orders := ferry.New(store, values, ferry.Route[Order]{
		Topic:    "orders",
		KeyBytes: func(o Order) ([]byte, error) { return keys.Append(nil, o.ID) },
	})
	fmt.Println(orders.Enqueue(ctx, store.NoTx(), Order{ID: "o-1", Cents: 250}))
	fmt.Println(server.SubjectExists("orders-key"), server.SubjectExists("orders-value"))
	// Output:
	// <nil>
	// true true
}

func ExampleAvro_pinned() {
	c, err := registry.Avro[Order](context.Background(), nil, "", registry.Config{ID: 7})
	if err != nil {
		log.Fatal(err)
	}
	data, _ := c.Append(nil, Order{ID: "a", Cents: 1})
	fmt.Printf("% x\n", data)
	// Output: 00 00 00 00 07 02 61 02
}
