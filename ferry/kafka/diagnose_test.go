package kafka_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

func TestSetUpsThatCanLoseEventsAreProblems(t *testing.T) {
	t.Parallel()
	fake := newFake(t, kfake.NumBrokers(3))
	testkit.Must(t, fake.CreateTopic("safe", 2, map[string]string{"min.insync.replicas": "2"}))
	r, safe := newRig(t, fake.ListenAddrs(), 1), kafka.Config{Topics: []string{"safe"}}
	r.finds(safe, "in-sync replicas", ferry.SeverityOK, "topic safe")
	r.finds(kafka.Config{}, "topics", ferry.SeverityWarning, "none is named")
	r.finds(kafka.Config{Acks: kafka.AcksLeader, DisableIdempotence: true}, "acks", ferry.SeverityProblem)
	r.finds(kafka.Config{Topics: []string{"good"}}, "in-sync replicas", ferry.SeverityProblem, "topic good", "min.insync.replicas is 1")
	_, err := kafka.EnsureTopic(t.Context(), kafka.Cluster{Brokers: r.brokers}, "lone", kafka.TopicConfig{ReplicationFactor: 1, Settings: map[string]string{"min.insync.replicas": "2"}})
	testkit.Must(t, err)
	r.finds(kafka.Config{Topics: []string{"lone"}}, "in-sync replicas", ferry.SeverityProblem, "topic lone", "one replica")
	offline(fake, "safe")
	r.finds(safe, "in-sync replicas", ferry.SeverityProblem, "partition 1", "LEADER_NOT_AVAILABLE")
}

func TestTopicThatGainsPartitionsIsNoticed(t *testing.T) {
	t.Parallel()
	brokers := testkit.Brokers(t)
	r, topic := newRig(t, brokers, 1), testkit.Topic(t, brokers, 2)
	var grown testkit.Log[kafka.GrowthInfo]
	cfg := kafka.Config{Transactional: true, Topics: []string{topic}, ReceiptsTopic: testkit.Topic(t, brokers, 1, "cleanup.policy=compact")}
	watched := cfg
	watched.Hooks = []kafka.Hooks{{OnPartitionsAdded: grown.Add}}
	p := r.publisher(watched)
	r.write(16, 0, topic)
	testkit.Drain(t, r.store, p, ferry.RelayConfig{})
	// Another producer may place its keys as it likes.
	produce(t, brokers, &kgo.Record{Topic: topic, Key: []byte("k")}, &kgo.Record{Topic: topic, Key: []byte("k"), Partition: 1})
	r.finds(cfg, "partitions", ferry.SeverityOK, topic, "16 recent")

	_, err := testkit.Admin(t, brokers).UpdatePartitions(t.Context(), 5, topic)
	testkit.Must(t, err)
	testkit.Eventually(t, "the relay warns", func() bool {
		return p.Writable(t.Context(), topic) == nil && r.logged("level=WARN", "gained partitions", topic) > 0
	})
	testkit.Must(t, p.Writable(t.Context(), topic))
	r.finds(cfg, "partitions", ferry.SeverityProblem, topic, "of 16 recent")
	if got := grown.Await(t, 1); len(got) != 1 || got[0] != (kafka.GrowthInfo{Topic: topic, From: 2, To: 5}) {
		t.Errorf("the hook got %v", got)
	}
}

func TestTopicThatMayNotBeReadIsAWarning(t *testing.T) {
	t.Parallel()
	fake := newFake(t)
	r := newRig(t, fake.ListenAddrs(), 1)
	produce(t, r.brokers, &kgo.Record{Topic: "good"})
	fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	r.finds(kafka.Config{Topics: []string{"good"}}, "partitions", ferry.SeverityWarning, "unknown", "TOPIC_AUTHORIZATION_FAILED")
}
