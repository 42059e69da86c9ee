package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

func TestABatchThatFailsBlamesOnlyItsBadRecords(t *testing.T) {
	t.Parallel()
	r := newConsumerRig(t, 1)
	dead := testkit.Topic(t, r.cluster.Brokers, 1)
	r.write(0, "0", "1", "{", "3", "4", "-5", "6", "7", "8", "9", "10", "11")
	var sizes, handled testkit.Log[int]
	handler := ferry.HandleBatch(codec.JSON[int](), func(ctx context.Context, events []ferry.Event[int]) error {
		if slices.ContainsFunc(events, func(e ferry.Event[int]) bool { return e.Value < 0 }) {
			return errors.New("negative")
		}
		sizes.Add(len(events))
		for i, e := range events {
			if handled.Add(e.Value); ferry.PlacesOf(ctx)[i].Offset != int64(e.Value) {
				t.Errorf("event %d has the place %+v", e.Value, ferry.PlacesOf(ctx)[i])
			}
		}
		return nil
	})
	consumer, err := kafka.NewBatchConsumer(r.cluster, r.group, []string{r.topic}, handler, consumerHurried(kafka.ConsumerConfig{
		MaxBatch: 4, OnUndecodable: kafka.PolicyDeadLetter, OnFailure: kafka.PolicyDeadLetter, Attempts: 1, DeadLetterTopic: dead,
	}))
	testkit.Must(t, err)
	testkit.Go(t, consumer.Run)
	r.awaitCommit(0, 12)
	consumerExpect(t, handled.All(), 0, 1, 3, 4, 6, 7, 8, 9, 10, 11)
	wantValues(t, r.cluster.Brokers, dead, "{", "-5")
	if s := consumer.Stats(); slices.Max(sizes.All()) != 4 || s.Handled != 10 || s.DeadLetters != 2 {
		t.Errorf("got batches of %v, and %+v", sizes.All(), s)
	}
}

func TestAPanicCanCountAsAFailure(t *testing.T) {
	t.Parallel()
	r := newConsumerRig(t, 1)
	r.write(0, "a")
	consumer, task := r.run(func(context.Context, ferry.Message) error { panic("out of cheese") },
		kafka.ConsumerConfig{RecoverPanics: true, OnFailure: kafka.PolicyStop, Attempts: 2})
	if err := task.Wait(); err == nil || !strings.Contains(err.Error(), "panicked: out of cheese") {
		t.Fatalf("got %v, want the panic", err)
	}
	if failures, offset := consumer.Stats().Failures, r.committed(0); failures != 2 || offset != 0 {
		t.Errorf("%d failures and offset %d, want 2 and 0", failures, offset)
	}
}

func TestAHandlerGetsTheChosenHeadersAndItsPlace(t *testing.T) {
	t.Parallel()
	r := newConsumerRig(t, 2)
	dead, producer := testkit.Topic(t, r.cluster.Brokers, 1), r.client()
	for _, part := range []string{"x", "y"} { // of one event, which another program has split
		testkit.Must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: r.topic, Partition: 1, Headers: []kgo.RecordHeader{
			{Key: ferry.HeaderID, Value: []byte("whole")}, {Key: "ce_id", Value: []byte(part)}, {Key: "ce_type", Value: []byte("Part")},
		}}).FirstErr())
	}
	var seen testkit.Log[string]
	r.start(func(ctx context.Context, m ferry.Message) error {
		place, ok := ferry.PlaceOf(ctx)
		seen.Add(fmt.Sprint(m.ID, " ", m.Type, " ", place.Partition, place.Offset, ok && place.Topic == m.Topic && place.TopicID != [16]byte{}))
		return ferry.ErrUndecodable
	}, kafka.ConsumerConfig{IDHeader: "ce_id", TypeHeader: "ce_type", OnUndecodable: kafka.PolicyDeadLetter, DeadLetterTopic: dead})
	r.awaitCommit(1, 2)
	consumerExpect(t, seen.All(), "x Part 1 0 true", "y Part 1 1 true")

	r.topic = dead
	var ids testkit.Log[string]
	r.group = testkit.Name(t)
	r.start(func(_ context.Context, m ferry.Message) error { ids.Add(m.ID); return nil }, kafka.ConsumerConfig{IDHeader: "ferry-dead-id"})
	consumerExpect(t, ids.Await(t, 2), "x", "y")
}

func TestARedriveKeepsTheIDsThatOtherGroupsSaw(t *testing.T) {
	t.Parallel()
	r := newConsumerRig(t, 1)
	dead := testkit.Topic(t, r.cluster.Brokers, 1)
	t.Cleanup(func() { _, _ = r.admin.DeleteTopic(context.Background(), dead+"-redriven") })
	theirs := kgo.RecordHeader{Key: "ce_id", Value: []byte("theirs")}
	testkit.Must(t, r.client().ProduceSync(t.Context(),
		&kgo.Record{Topic: r.topic, Value: []byte("a"), Headers: []kgo.RecordHeader{theirs, {Key: ferry.HeaderID, Value: []byte("ours")}}},
		&kgo.Record{Topic: r.topic, Value: []byte("b"), Headers: []kgo.RecordHeader{theirs}},
	).FirstErr())
	stop, _ := r.start(func(context.Context, ferry.Message) error { return ferry.ErrUndecodable },
		kafka.ConsumerConfig{IDHeader: "ce_id", OnUndecodable: kafka.PolicyDeadLetter, DeadLetterTopic: dead})
	r.awaitCommit(0, 2)
	testkit.Must(t, stop())
	_, err := kafka.RedriveTopic(t.Context(), r.cluster, r.group, dead, kafka.RedriveConfig{})
	testkit.Must(t, err)

	r.group = testkit.Name(t)
	handler, effects, repeats := consumerInbox()
	r.start(handler, kafka.ConsumerConfig{})
	r.awaitCommit(0, 5) // with the transaction's marker
	consumerExpect(t, effects.All(), "a", "b")
	consumerExpect(t, repeats.All(), "a", "b")
}

func TestAKeyThatAsksForDelaysLetsGoOfItsBatch(t *testing.T) {
	t.Parallel()
	r := newConsumerRig(t, 1)
	r.writeKeyed("b", "locked", "c", "d", "e")
	var sizes testkit.Log[int]
	var handled testkit.Log[string]
	consumer, err := kafka.NewBatchConsumer(r.cluster, r.group, []string{r.topic}, func(_ context.Context, batch []ferry.Message) error {
		if sizes.Add(len(batch)); slices.ContainsFunc(batch, func(m ferry.Message) bool { return string(m.Value) == "locked" }) {
			return ferry.RetryAfter(time.Millisecond, nil)
		}
		for _, m := range batch {
			handled.Add(string(m.Value))
		}
		return nil
	}, consumerHurried(kafka.ConsumerConfig{Concurrency: 2}))
	testkit.Must(t, err)
	testkit.Go(t, consumer.Run)
	consumerExpect(t, slices.Sorted(slices.Values(handled.Await(t, 4))), "b", "c", "d", "e")
	consumerExpect(t, sizes.All()[:1], 5)
	r.awaitCommit(0, 1)
}

func TestLagAndHealthShowAPartitionThatCannotBeFetched(t *testing.T) {
	t.Parallel()
	fake := newFake(t)
	brokers := fake.ListenAddrs()
	r := &consumerRig{T: t, cluster: kafka.Cluster{Brokers: brokers}, admin: testkit.Admin(t, brokers), topic: testkit.Topic(t, brokers, 1), group: "g"}
	r.write(0, "a", "b", "c")
	fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.KafkaStorageError, Count: -1})
	handler, seen := consumerValues()
	consumer, _ := r.run(handler, kafka.ConsumerConfig{})
	consumerAwait(t, consumer, "the lag is true", func(s kafka.PartitionStats) bool { return s.Lag == 3 })

	fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ListOffsets}, Err: kerr.KafkaStorageError, Count: -1})
	testkit.Eventually(t, "Health reports the partition", func() bool { return consumer.Health() != nil })
	consumerExpect(t, seen.All())
}

func TestHealthNamesTheRecordThatHangsOrFails(t *testing.T) {
	t.Parallel()
	r := newConsumerRig(t, 1)
	r.write(0, "a", "hangs", "fails")
	gate, errBroken := make(chan struct{}), errors.New("broken")
	var mended atomic.Bool
	consumer, task := r.run(func(ctx context.Context, m ferry.Message) error {
		if string(m.Value) == "hangs" {
			select {
			case <-gate:
			case <-ctx.Done():
			}
		}
		if string(m.Value) == "fails" && !mended.Load() {
			return errBroken
		}
		return nil
	}, kafka.ConsumerConfig{SlowAfter: 50 * time.Millisecond})
	says := func(want string) {
		t.Helper()
		testkit.Eventually(t, "Health says: "+want, func() bool { return strings.Contains(fmt.Sprint(consumer.Health()), want) })
	}

	says("partition 0, offset 1 has been running since")
	r.write(0, slices.Repeat([]string{"later"}, 500)...)
	s := consumerAwait(t, consumer, "the lag is true", func(s kafka.PartitionStats) bool { return s.Lag == 502 })
	if s.Offset != 1 || s.Running.ID != r.topic+"/0/1" || s.Failing != nil {
		t.Errorf("got %+v, running %+v", s, s.Running)
	}

	close(gate)
	says("partition 0, offset 2 has been failing since")
	s = consumerAwait(t, consumer, "the record is tried again", func(s kafka.PartitionStats) bool { return s.Failing.Attempts > 2 })
	if err := consumer.Health(); !errors.Is(err, errBroken) || !errors.Is(s.Failing.Err, errBroken) || s.Failing.Offset != 2 {
		t.Errorf("got %v, failing at %+v", err, s.Failing)
	}

	mended.Store(true)
	consumerAwait(t, consumer, "all is handled", func(s kafka.PartitionStats) bool { return s.Lag == 0 && s.Offset == 503 })
	says("<nil>")
	testkit.Must(t, task.Stop())
	says("not running")
	if s := consumer.Stats(); s.Handled != 503 || s.Failures < 2 || len(s.Partitions) > 0 {
		t.Errorf("after Run: %+v", s)
	}
}

func TestHealthReportsAnOutage(t *testing.T) {
	t.Parallel()
	r := newConsumerRig(t, 1)
	cluster, proxy := proxied(t, r.cluster.Brokers)
	r.cluster = cluster
	handler, _ := consumerValues()
	consumer, _ := r.run(handler, kafka.ConsumerConfig{})
	r.awaitCommit(0, 0)
	testkit.Eventually(t, "it is healthy", func() bool { return consumer.Health() == nil })
	restore := proxy.Blackout()
	testkit.Eventually(t, "it reports the outage", func() bool { return consumer.Health() != nil })
	restore()
	testkit.Eventually(t, "it is healthy again", func() bool { return consumer.Health() == nil })
}

func TestHealthReportsAMemberThatIsOutOfItsGroup(t *testing.T) {
	t.Parallel()
	fake := newFake(t)
	brokers := fake.ListenAddrs()
	r := &consumerRig{T: t, cluster: kafka.Cluster{Brokers: brokers}, admin: testkit.Admin(t, brokers), topic: "good", group: "g"}
	refuse := kfake.Fault{Keys: []kmsg.Key{kmsg.JoinGroup, kmsg.Heartbeat}, Err: kerr.GroupMaxSizeReached, Count: -1}
	refusing := fake.Fault(refuse)
	handler, _ := consumerValues()
	consumer, _ := r.run(handler, kafka.ConsumerConfig{})
	for range 2 { // at the start, and after it was a member
		testkit.Eventually(t, "the member is refused", func() bool { return refusing.Hits() > 1 })
		if err := consumer.Health(); !strings.Contains(fmt.Sprint(err), "not in its group") {
			t.Fatalf("Health returned %v", err)
		}
		refusing.Remove()
		testkit.Eventually(t, "it is healthy", func() bool { return consumer.Health() == nil })
		refusing = fake.Fault(refuse)
	}
}
