package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
)

func ExampleSender() {
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "audit"), kfake.MaxVersions(kversion.V4_2_0()))
	if err != nil {
		log.Fatal(err)
	}
	defer broker.Close()

	sender, err := kafka.NewSender(kafka.Cluster{Brokers: broker.ListenAddrs()}, kafka.Config{
		Transactional:       true,
		TransactionalIDFunc: kafka.InstanceID("audit"),
	})
	if err != nil {
		log.Fatal(err)
	}
	defer sender.Close()

	results, err := sender.SendBatch(context.Background(),
		ferry.Message{Topic: "audit", Key: []byte("u-1"), Value: []byte("signed in")},
		ferry.Message{Topic: "audit", Key: []byte("u-1"), Value: []byte("signed out")},
	)
	switch {
	case errors.Is(err, ferry.ErrUnknownOutcome):
		fmt.Println("both landed, or neither")
	case err != nil:
		fmt.Println("neither landed:", err)
	default:
		fmt.Println("offsets", results[0].Offset, results[1].Offset)
	}
	// Output: offsets 0 1
}
