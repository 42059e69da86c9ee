package kafka

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/ferry-outbox/ferry-go/ferry"
)

func TestMissingTopicsAreNotRemembered(t *testing.T) {
	t.Parallel()
	fake := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "good"))
	defer fake.Close()
	s, err := NewSender(Cluster{Brokers: fake.ListenAddrs()}, Config{})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if results, err := s.SendBatch(t.Context(), ferry.Message{Topic: "good"}, ferry.Message{Topic: "missing"}); err == nil || results[0].Err != nil {
		t.Fatalf("the results are %v", results)
	}
	if names := s.base.topics.names(); !slices.Equal(names, []string{"good"}) {
		t.Errorf("it remembers %q", names)
	}
}
