package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

var errConsumerOdd = errors.New("odd \xff number")

// consumerEvens handles even numbers and fails on odd ones.
func consumerEvens() (ferry.Handler, *testkit.Log[int]) {
	tried := new(testkit.Log[int])
	return ferry.Handle(codec.JSON[int](), func(_ context.Context, e ferry.Event[int]) error {
		if tried.Add(e.Value); e.Value%2 == 1 {
			return errConsumerOdd
		}
		return nil
	}), tried
}

func TestConsumerStopsAtARecordAndLeavesItUncommitted(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		value string
		cfg   kafka.ConsumerConfig
		err   error
		tried []int
	}{
		"undecodable": {"{", kafka.ConsumerConfig{}, ferry.ErrUndecodable, []int{2}},
		"failing":     {"3", kafka.ConsumerConfig{OnFailure: kafka.PolicyStop, Attempts: 2}, errConsumerOdd, []int{2, 3, 3}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newConsumerRig(t, 1)
			r.write(0, "2", c.value, "4")
			handler, tried := consumerEvens()
			_, wait := r.start(handler, c.cfg)
			if err := wait(); !errors.Is(err, c.err) || !strings.Contains(err.Error(), "partition 0, offset 1") {
				t.Fatalf("got %v, want %v and the record's place", err, c.err)
			}
			consumerExpect(t, tried.All(), c.tried...)
			if offset := r.committed(0); offset != 1 {
				t.Errorf("committed offset %d, want 1", offset)
			}
		})
	}
}

func TestConsumerRetriesOnePartitionWhileOthersFlow(t *testing.T) {
	t.Parallel()
	r := newConsumerRig(t, 2)
	r.cluster.Options = []kgo.Opt{kgo.FetchMaxPartitionBytes(1 << 10)}
	// The backlog is enough to pause the partition.
	backlog := make([]string, 40)
	for i := range backlog {
		backlog[i] = fmt.Sprintf("%03d%100000s", i, "")
	}
	r.write(0, append([]string{"stuck"}, backlog...)...)
	var mended atomic.Bool
	var failures testkit.Log[kafka.FailureInfo]
	record, seen := consumerValues()
	r.start(func(ctx context.Context, m ferry.Message) error {
		if string(m.Value) == "stuck" && !mended.Load() {
			return errors.New("not yet")
		}
		return record(ctx, m)
	}, kafka.ConsumerConfig{Hooks: []kafka.ConsumerHooks{{OnFailed: failures.Add}, {OnFailed: func(kafka.FailureInfo) { panic("hook") }}}})

	if f := failures.Await(t, 10)[9]; f.Attempt != 10 || f.Offset != 0 || f.Topic != r.topic {
		t.Errorf("the tenth failure is %+v", f)
	}
	r.write(1, "other")
	r.awaitCommit(1, 1)
	if offset := r.committed(0); offset > 0 {
		t.Fatalf("committed offset %d past a failing record", offset)
	}
	mended.Store(true)
	r.awaitCommit(0, 41)
	if !slices.Equal(seen.All(), append([]string{"other", "stuck"}, backlog...)) {
		t.Error("the backlog did not arrive once and in order")
	}
}

func TestConsumerCopiesDeadLettersAndGoesOn(t *testing.T) {
	t.Parallel()
	r := newConsumerRig(t, 1)
	dead := testkit.Topic(t, r.cluster.Brokers, 1)
	r.write(0, "{", "3", "4")
	var buried testkit.Log[kafka.FailureInfo]
	handler, tried := consumerEvens()
	r.start(handler, kafka.ConsumerConfig{
		OnUndecodable: kafka.PolicyDeadLetter, OnFailure: kafka.PolicyDeadLetter, Attempts: 2, DeadLetterTopic: dead,
		Hooks: []kafka.ConsumerHooks{{OnDeadLetter: buried.Add}},
	})
	r.awaitCommit(0, 3)
	consumerExpect(t, tried.All(), 3, 3, 4)
	if got := buried.Await(t, 2); got[0].Attempt != 1 || got[1].Attempt != 2 {
		t.Errorf("the hook saw %+v", got)
	}

	source, group := r.topic, r.group
	r.topic, r.group = dead, testkit.Name(t)
	var letters testkit.Log[ferry.Message]
	r.start(func(_ context.Context, m ferry.Message) error { letters.Add(m); return nil }, kafka.ConsumerConfig{})
	for i, want := range []struct{ value, kind, reason string }{{"{", "undecodable", "JSON"}, {"3", "failed", "odd \\xff number"}} {
		m := letters.Await(t, 2)[i]
		header := func(name string) string { v, _ := m.Header("ferry-dead-" + name); return string(v) }
		consumerExpect(t,
			[]string{string(m.Key), string(m.Value), m.ID, header("kind"), header("topic"), header("group"), header("partition"), header("offset")},
			"key", want.value, fmt.Sprintf("%s/0/%d", source, i), want.kind, source, group, "0", fmt.Sprint(i))
		if !strings.Contains(header("reason"), want.reason) {
			t.Errorf("the reason is %q, want %q in it", header("reason"), want.reason)
		}
	}
}

func TestConsumerWaitsForADeadLetterThatKafkaRefuses(t *testing.T) {
	t.Parallel()
	r := newConsumerRig(t, 1)
	dead := testkit.Topic(t, r.cluster.Brokers, 1, "max.message.bytes=1000")
	r.write(0, strings.Repeat("x", 2000), "2")
	var trouble testkit.Log[error]
	handler, tried := consumerEvens()
	r.start(handler, kafka.ConsumerConfig{OnUndecodable: kafka.PolicyDeadLetter, DeadLetterTopic: dead, Hooks: []kafka.ConsumerHooks{{OnError: trouble.Add}}})
	if err := trouble.Await(t, 3)[2]; !errors.Is(err, ferry.ErrTooLarge) {
		t.Fatalf("got %v, want ErrTooLarge", err)
	}
	if offset := r.committed(0); offset > 0 || len(tried.All()) > 0 {
		t.Fatalf("the consumer passed the record: offset %d, handled %v", offset, tried.All())
	}
	_, err := kafka.EnsureTopic(t.Context(), r.cluster, dead, kafka.TopicConfig{Settings: map[string]string{"max.message.bytes": "100000"}})
	testkit.Must(r, err)
	r.awaitCommit(0, 2)
}

func TestConsumerDoesNotBlameARecordForAnUnavailableCodec(t *testing.T) {
	t.Parallel()
	r := newConsumerRig(t, 1)
	r.write(0, "a")
	var attempts atomic.Int32
	stop, _ := r.start(func(context.Context, ferry.Message) error {
		if attempts.Add(1) <= 5 {
			return fmt.Errorf("%w: %w", ferry.ErrUndecodable, codec.ErrUnavailable)
		}
		return nil
	}, kafka.ConsumerConfig{OnFailure: kafka.PolicyStop, Attempts: 1})
	r.awaitCommit(0, 1)
	testkit.Must(r, stop())
	if n := attempts.Load(); n != 6 {
		t.Errorf("%d attempts, want 6", n)
	}
}
