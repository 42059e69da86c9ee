package testenv_test

import (
	"testing"

	"github.com/ferry-outbox/ferry-go/internal/testenv"
)

func TestTopicHasItsPartitions(t *testing.T) {
	brokers := testenv.Brokers(t)
	topic := testenv.Topic(t, brokers, 3, "cleanup.policy=compact")
	topics, err := testenv.Admin(t, brokers).ListTopics(t.Context(), topic)
	if err != nil {
		t.Fatal(err)
	}
	if got := len(topics[topic].Partitions); got != 3 {
		t.Errorf("%d partitions, want 3", got)
	}
}
