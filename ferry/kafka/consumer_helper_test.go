package kafka_test

import (
	"context"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

// A consumerRig is a topic and a group on the shared broker.
type consumerRig struct {
	*testing.T
	cluster      kafka.Cluster
	admin        *kadm.Client
	topic, group string
}

func newConsumerRig(t *testing.T, partitions int) *consumerRig {
	brokers := testkit.Brokers(t)
	return &consumerRig{t, kafka.Cluster{Brokers: brokers}, testkit.Admin(t, brokers), testkit.Topic(t, brokers, partitions), testkit.Name(t)}
}

func (r *consumerRig) client(opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(r.cluster.Brokers...), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	testkit.Must(r, err)
	r.Cleanup(client.Close)
	return client
}

func (r *consumerRig) write(partition int32, values ...string) {
	r.writeWith(r.client(), partition, values...)
}

func (r *consumerRig) writeWith(client *kgo.Client, partition int32, values ...string) {
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Topic: r.topic, Partition: partition, Key: []byte("key"), Value: []byte(value)})
	}
	testkit.Must(r, client.ProduceSync(r.Context(), records...).FirstErr())
}

// committed returns the group's offset, or -1.
func (r *consumerRig) committed(partition int32) int64 {
	offsets, _ := r.admin.FetchOffsets(r.Context(), r.group)
	if offset, ok := offsets.Lookup(r.topic, partition); ok {
		return offset.At
	}
	return -1
}

func (r *consumerRig) awaitCommit(partition int32, want int64) {
	r.Helper()
	testkit.Eventually(r, "the offset is committed", func() bool { return r.committed(partition) == want })
}

// start runs a consumer. Both results wait for Run and return its error; stop
// ends its context first.
func (r *consumerRig) start(handler ferry.Handler, cfg kafka.ConsumerConfig) (stop, wait func() error) {
	_, task := r.run(handler, cfg)
	return task.Stop, task.Wait
}

func (r *consumerRig) run(handler ferry.Handler, cfg kafka.ConsumerConfig) (*kafka.Consumer, *testkit.Task) {
	consumer, err := kafka.NewConsumer(r.cluster, r.group, []string{r.topic}, handler, consumerHurried(cfg))
	testkit.Must(r, err)
	return consumer, testkit.Go(r, consumer.Run)
}

func consumerHurried(cfg kafka.ConsumerConfig) kafka.ConsumerConfig {
	cfg.Logger = slog.New(slog.DiscardHandler)
	cfg.Retry = ferry.Backoff{Min: time.Millisecond, Max: 50 * time.Millisecond}
	cfg.GroupOptions = append([]kgo.GroupOpt{kgo.HeartbeatInterval(100 * time.Millisecond), kgo.AutoCommitInterval(100 * time.Millisecond)}, cfg.GroupOptions...)
	return cfg
}

// writeKeyed writes to partition 0. A value's first letter is its key.
func (r *consumerRig) writeKeyed(values ...string) {
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Topic: r.topic, Key: []byte(value[:1]), Value: []byte(value)})
	}
	testkit.Must(r, r.client().ProduceSync(r.Context(), records...).FirstErr())
}

// consumerAwait waits until the statistics of a consumer's one partition pass a test.
func consumerAwait(t testing.TB, c *kafka.Consumer, what string, test func(kafka.PartitionStats) bool) (s kafka.PartitionStats) {
	t.Helper()
	testkit.Eventually(t, what, func() bool {
		partitions := c.Stats().Partitions
		if len(partitions) != 1 {
			return false
		}
		s = partitions[0]
		return test(s)
	})
	return s
}

// consumerValues returns a handler that logs each value.
func consumerValues() (ferry.Handler, *testkit.Log[string]) {
	seen := new(testkit.Log[string])
	return func(_ context.Context, m ferry.Message) error { seen.Add(string(m.Value)); return nil }, seen
}

func consumerExpect[T comparable](t testing.TB, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}
