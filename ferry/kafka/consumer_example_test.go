package kafka_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
)

func ExampleConsumer() {
	type OrderPlaced struct{ ID string }
	handler := ferry.Handle(codec.JSON[OrderPlaced](), func(_ context.Context, e ferry.Event[OrderPlaced]) error {
		fmt.Println("event", e.ID, "placed order", e.Value.ID)
		return nil
	})

	cluster := kafka.Cluster{Brokers: []string{"localhost:9092"}}
	consumer, err := kafka.NewConsumer(cluster, "shipping", []string{"orders"}, handler, kafka.ConsumerConfig{
		OnUndecodable:   kafka.PolicyDeadLetter,
		DeadLetterTopic: "shipping-dead",
	})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := consumer.Run(ctx); err != nil {
		log.Print(err)
	}
}
