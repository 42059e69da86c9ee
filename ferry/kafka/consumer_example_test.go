package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kversion"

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

// startPayments stands in for a real cluster. Its topic "payments" has one
// partition, with the given keys and values.
func startPayments(keysAndValues ...string) (cluster kafka.Cluster, stop func()) {
	fake := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "payments"), kfake.MaxVersions(kversion.V4_2_0()))
	cluster = kafka.Cluster{Brokers: fake.ListenAddrs()}
	sender, err := kafka.NewSender(cluster, kafka.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer sender.Close()
	var payments []ferry.Message
	for pair := range slices.Chunk(keysAndValues, 2) {
		payments = append(payments, ferry.Message{Topic: "payments", Key: []byte(pair[0]), Value: []byte(pair[1])})
	}
	if _, err := sender.SendBatch(context.Background(), payments...); err != nil {
		log.Fatal(err)
	}
	return cluster, fake.Close
}

// Ada's payments wait, in their order, while Bob's passes them.
func ExampleConsumer_keysSideBySide() {
	cluster, stopKafka := startPayments("ada", "10", "ada", "20", "bob", "5")
	defer stopKafka()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	var adaIsVerified atomic.Bool
	handler := ferry.Handle(codec.JSON[int](), func(ctx context.Context, e ferry.Event[int]) error {
		if string(e.Key) == "ada" && !adaIsVerified.Load() {
			return ferry.RetryAfter(10*time.Millisecond, errors.New("not verified yet"))
		}
		place, _ := ferry.PlaceOf(ctx)
		fmt.Printf("offset %d: %s pays %d\n", place.Offset, e.Key, e.Value)
		adaIsVerified.Store(true)
		if e.Value == 20 {
			stop()
		}
		return nil
	})
	consumer, err := kafka.NewConsumer(cluster, "billing", []string{"payments"}, handler, kafka.ConsumerConfig{Concurrency: 32})
	if err != nil {
		log.Fatal(err)
	}
	if err := consumer.Run(ctx); err != nil {
		log.Print(err)
	}
	// Output:
	// offset 2: bob pays 5
	// offset 0: ada pays 10
	// offset 1: ada pays 20
}

func ExampleNewBatchConsumer() {
	cluster, stopKafka := startPayments("ada", "10", "ada", "20", "bob", "5")
	defer stopKafka()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	total := 0
	handler := ferry.HandleBatch(codec.JSON[int](), func(_ context.Context, payments []ferry.Event[int]) error {
		for _, payment := range payments {
			total += payment.Value
		}
		if total == 35 {
			stop()
		}
		return nil
	})
	consumer, err := kafka.NewBatchConsumer(cluster, "totals", []string{"payments"}, handler, kafka.ConsumerConfig{MaxBatch: 500})
	if err != nil {
		log.Fatal(err)
	}
	if err := consumer.Run(ctx); err != nil {
		log.Print(err)
	}
	fmt.Println(consumer.Stats().Handled, "payments make", total)
	// Output: 3 payments make 35
}
