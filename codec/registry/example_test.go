package registry_test

import (
	"context"
	"fmt"
	"log"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/ferry-outbox/ferry-go/codec"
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

func ExampleProtobuf() {
	server := srfake.New() // stands in for your registry
	defer server.Close()
	client, err := sr.NewClient(sr.URLs(server.URL()))
	if err != nil {
		log.Fatal(err)
	}
	c, err := registry.Protobuf[wrapperspb.StringValue](context.Background(), client, "", registry.Config{Strategy: registry.RecordName})
	if err != nil {
		log.Fatal(err)
	}
	data, _ := c.Append(nil, wrapperspb.String("o-1"))
	value, _ := c.Decode(data)
	fmt.Println(value.GetValue(), server.SubjectExists("google.protobuf.StringValue"))
	// Output: o-1 true
}

// A consumer of JSON needs no registry: it only takes the frame off.
func ExampleJSON_decodeOnly() {
	c, err := registry.JSON(context.Background(), nil, codec.JSON[Order](), "", registry.Config{Mode: registry.DecodeOnly})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(c.Decode([]byte("\x00\x00\x00\x00\x07" + `{"id":"o-1","cents":250}`)))
	// Output: {o-1 250} <nil>
}
