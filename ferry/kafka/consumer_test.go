package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"go.uber.org/goleak"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/internal/testkit/faultproxy"
)

// It is not parallel, so that every new goroutine is its own.
func TestConsumerDeliversTheWholeEventAndLeavesNoGoroutine(t *testing.T) {
	before := goleak.IgnoreCurrent()
	t.Cleanup(func() { goleak.VerifyNone(t, before) })
	r := newConsumerRig(t, 1)
	want := ferry.Event[int]{
		Value: 7, ID: "id-1", Type: "Seven", Topic: r.topic, Key: []byte("k"), Time: time.UnixMilli(1e12).UTC(),
		Headers: []ferry.Header{{Key: "traceparent", Value: []byte("00-1-2-01")}, {Key: "nil"}},
	}
	sender, err := kafka.NewSender(r.cluster, kafka.Config{})
	testkit.Must(r, err)
	defer sender.Close()
	_, err = sender.SendBatch(t.Context(),
		ferry.Message{ID: want.ID, Type: want.Type, Topic: r.topic, Key: want.Key, Value: []byte("7"), Headers: want.Headers, Time: want.Time},
		ferry.Message{Topic: r.topic, Key: want.Key})
	testkit.Must(r, err)

	var seen testkit.Log[ferry.Event[int]]
	stop, _ := r.start(ferry.Handle(codec.JSON[int](), func(_ context.Context, e ferry.Event[int]) error {
		seen.Add(e)
		return nil
	}), kafka.ConsumerConfig{OnFailure: kafka.PolicyDeadLetter, DeadLetterTopic: testkit.Topic(t, r.cluster.Brokers, 1)})
	got := seen.Await(t, 2)
	testkit.Must(r, stop())
	if !reflect.DeepEqual(got[0], want) {
		t.Errorf("got %+v, want %+v", got[0], want)
	}
	if !got[1].Tombstone || got[1].ID != r.topic+"/0/1" {
		t.Errorf("got %+v, want a tombstone named by its place", got[1])
	}
	if offset := r.committed(0); offset != 2 {
		t.Errorf("stopping committed offset %d, want 2", offset)
	}
}

func TestConsumerReadsCommittedByDefault(t *testing.T) {
	t.Parallel()
	r := newConsumerRig(t, 1)
	producer := r.client(kgo.TransactionalID(testkit.Name(t)))
	for _, end := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		testkit.Must(r, producer.BeginTransaction())
		r.writeWith(producer, 0, fmt.Sprint("committed=", end))
		testkit.Must(r, producer.EndTransaction(t.Context(), end))
	}
	handler, seen := consumerValues()
	r.start(handler, kafka.ConsumerConfig{})
	r.awaitCommit(0, 4) // past the last marker
	consumerExpect(t, seen.All(), "committed=true")

	r.group = testkit.Name(t)
	handler, seen = consumerValues()
	r.start(handler, kafka.ConsumerConfig{ReadUncommitted: true})
	consumerExpect(t, seen.Await(t, 2), "committed=false", "committed=true")
}

func TestConsumerCommitsOnlyWhatTheHandlerFinished(t *testing.T) {
	t.Parallel()
	r := newConsumerRig(t, 1)
	r.write(0, "a", "hangs", "c")
	hanging := make(chan struct{})
	stop, _ := r.start(func(ctx context.Context, m ferry.Message) error {
		if string(m.Value) == "hangs" {
			close(hanging)
			<-ctx.Done()
		}
		return ctx.Err()
	}, kafka.ConsumerConfig{StopTimeout: 50 * time.Millisecond, OnFailure: kafka.PolicyStop, Attempts: 1})
	testkit.Receive(t, "the handler hangs", hanging)
	r.awaitCommit(0, 1)
	testkit.Must(r, stop())

	handler, seen := consumerValues()
	r.start(handler, kafka.ConsumerConfig{})
	consumerExpect(t, seen.Await(t, 2), "hangs", "c")
}

func TestConsumerLetsAHandlerFinishWhenItStops(t *testing.T) {
	t.Parallel()
	r := newConsumerRig(t, 2)
	r.write(0, "slow", "not begun")
	running, idleReleased := make(chan struct{}), make(chan struct{})
	stop, _ := r.start(func(ctx context.Context, _ ferry.Message) error {
		close(running)
		<-idleReleased
		return ctx.Err()
	}, kafka.ConsumerConfig{StopTimeout: time.Minute, Hooks: []kafka.ConsumerHooks{{OnReleased: func(_ string, partition int32) {
		if partition == 1 {
			close(idleReleased)
		}
	}}}})
	testkit.Receive(t, "the handler runs", running)
	testkit.Must(r, stop())
	if offset := r.committed(0); offset != 1 {
		t.Errorf("committed offset %d, want 1", offset)
	}
}

func TestConsumerHandsPartitionsOverWithoutLossOrRepeat(t *testing.T) {
	t.Parallel()
	for name, balancer := range map[string]kgo.GroupBalancer{"eager": kgo.RangeBalancer(), "cooperative": kgo.CooperativeStickyBalancer()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newConsumerRig(t, 2)
			var seen [2]testkit.Log[int]
			var handled [2]atomic.Int32
			member := func(i int) (stop func() error) {
				stop, _ = r.start(ferry.Handle(codec.JSON[int](), func(_ context.Context, e ferry.Event[int]) error {
					seen[e.Value%2].Add(e.Value / 2)
					handled[i].Add(1)
					return nil
				}), kafka.ConsumerConfig{GroupOptions: []kgo.GroupOpt{kgo.Balancers(balancer)}})
				return stop
			}
			producer := r.client()
			var want []int
			feedUntil := func(what string, done func() bool) {
				testkit.Eventually(t, what, func() bool {
					for partition := range 2 {
						r.writeWith(producer, int32(partition), strconv.Itoa(2*len(want)+partition))
					}
					want = append(want, len(want))
					return done()
				})
			}
			stopFirst := member(0)
			feedUntil("the first member works", func() bool { return handled[0].Load() > 0 })
			member(1)
			feedUntil("the second member works", func() bool { return handled[1].Load() > 0 })
			testkit.Must(r, stopFirst())
			feedUntil("more is written", func() bool { return true })
			for partition := range seen {
				r.awaitCommit(int32(partition), int64(len(want)))
				consumerExpect(t, seen[partition].All(), want...)
			}
		})
	}
}

func TestConsumerRidesOutAnOutage(t *testing.T) {
	t.Parallel()
	r := newConsumerRig(t, 1)
	proxy := faultproxy.New()
	t.Cleanup(proxy.Close)
	r.cluster.Options = []kgo.Opt{kgo.Dialer(proxy.Dial)}
	restore := proxy.Blackout()
	var trouble testkit.Log[error]
	handler, seen := consumerValues()
	r.start(handler, kafka.ConsumerConfig{Hooks: []kafka.ConsumerHooks{{OnError: trouble.Add}}})
	trouble.Await(t, 1)
	restore()
	r.write(0, "a")
	r.awaitCommit(0, 1)

	if proxy.Cut() == 0 {
		t.Fatal("no connection was cut")
	}
	r.write(0, "b")
	r.awaitCommit(0, 2)
	consumerExpect(t, seen.All()[:2], "a", "b")
}

func TestConsumerStopsWhileKafkaIsFrozen(t *testing.T) {
	t.Parallel()
	r := newConsumerRig(t, 1)
	proxy := faultproxy.New()
	t.Cleanup(proxy.Close)
	r.cluster.Options = []kgo.Opt{kgo.Dialer(proxy.Dial), kgo.RequestTimeoutOverhead(10 * time.Minute)}
	r.write(0, "a")
	handler, seen := consumerValues()
	stop, _ := r.start(handler, kafka.ConsumerConfig{})
	seen.Await(t, 1)
	defer proxy.Stall()()
	testkit.Must(r, stop())
}

func TestConsumerReportsRecordsThatKafkaDeletedUnread(t *testing.T) {
	t.Parallel()
	r := newConsumerRig(t, 1)
	r.write(0, "read", "deleted", "deleted", "kept")
	at := func(offset int64) (o kadm.Offsets) {
		o.AddOffset(r.topic, 0, offset, -1)
		return o
	}
	testkit.Must(r, r.admin.CommitAllOffsets(t.Context(), r.group, at(1)))
	_, err := r.admin.DeleteRecords(t.Context(), at(3))
	testkit.Must(r, err)

	var trouble testkit.Log[error]
	handler, seen := consumerValues()
	r.start(handler, kafka.ConsumerConfig{Hooks: []kafka.ConsumerHooks{{OnError: trouble.Add}}})
	consumerExpect(t, seen.Await(t, 1), "kept")
	if err := trouble.Await(t, 1)[0]; !errors.Is(err, kerr.OffsetOutOfRange) || !strings.Contains(err.Error(), "offsets 1 to 2") {
		t.Errorf("got %v, want the gap", err)
	}
}

func TestConsumerNamesAMissingTopic(t *testing.T) {
	t.Parallel()
	r := newConsumerRig(t, 1)
	missing := testkit.Name(t)
	handler, _ := consumerValues()
	_, noDeadLetterTopic := r.start(handler, kafka.ConsumerConfig{OnFailure: kafka.PolicyDeadLetter, DeadLetterTopic: missing})
	r.topic = missing
	_, noInput := r.start(handler, kafka.ConsumerConfig{})
	for _, err := range []error{noDeadLetterTopic(), noInput()} {
		if !errors.Is(err, ferry.ErrFatal) || !errors.Is(err, ferry.ErrTopicUnavailable) || !strings.Contains(err.Error(), missing) {
			t.Errorf("got %v, want a fatal error that names %s", err, missing)
		}
	}
}

func TestConsumerNamesAGroupItMayNotJoin(t *testing.T) {
	t.Parallel()
	secure := testkit.Secure(t)
	user := secure.NewUser(t)
	r := &consumerRig{T: t, topic: testkit.Topic(t, secure.Plaintext, 1), group: testkit.Name(t), cluster: kafka.Cluster{
		Brokers: secure.SASL, TLS: secure.TLS(t), SASL: scram.Auth{User: user.Name, Pass: user.Password}.AsSha256Mechanism(),
	}}
	_, err := testkit.Admin(t, secure.Plaintext).CreateACLs(t.Context(), kadm.NewACLs().
		Allow(user.Principal()).Topics(r.topic).Operations(kadm.OpRead).ResourcePatternType(kadm.ACLPatternLiteral))
	testkit.Must(r, err)
	handler, _ := consumerValues()
	testkit.Eventually(t, "the right to the topic takes effect", func() bool {
		_, wait := r.start(handler, kafka.ConsumerConfig{})
		err = wait()
		return !errors.Is(err, kerr.TopicAuthorizationFailed)
	})
	if !errors.Is(err, ferry.ErrFatal) || !errors.Is(err, kerr.GroupAuthorizationFailed) || !strings.Contains(err.Error(), r.group) {
		t.Errorf("got %v, want a fatal error that names the group", err)
	}
}

func TestConsumerRefusesBadArguments(t *testing.T) {
	cluster := kafka.Cluster{Brokers: []string{"127.0.0.1:9092"}}
	handler, _ := consumerValues()
	refused := func(want string, err error) {
		t.Helper()
		if !errors.Is(err, ferry.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want ErrInvalid about %q", err, want)
		}
	}
	for want, cfg := range map[string]kafka.ConsumerConfig{
		`policy "skip"`:       {OnFailure: "skip"},
		"attempts":            {Attempts: -1},
		"stop timeout":        {StopTimeout: -1},
		"concurrency":         {Concurrency: -1},
		"max backlog":         {MaxBacklog: -1},
		"slow after":          {SlowAfter: -1},
		"NewBatchConsumer":    {MaxBatch: 2},
		"type header":         {TypeHeader: ferry.IDFromPlace},
		"autocommit interval": {GroupOptions: []kgo.GroupOpt{kgo.AutoCommitInterval(0)}},
		"backoff":             {Retry: ferry.Backoff{Min: -1}},
		"set both":            {OnUndecodable: kafka.PolicyDeadLetter},
		"or neither":          {DeadLetterTopic: "dead"},
		"own dead letters":    {OnFailure: kafka.PolicyDeadLetter, DeadLetterTopic: "t"},
		"group options":       {GroupOptions: []kgo.GroupOpt{kgo.GreedyAutoCommit()}},
	} {
		_, err := kafka.NewConsumer(cluster, "g", []string{"t"}, handler, cfg)
		refused(want, err)
	}
	for want, args := range map[string]struct {
		cluster kafka.Cluster
		group   string
		topics  []string
		handler ferry.Handler
	}{
		"brokers": {kafka.Cluster{}, "g", []string{"t"}, handler},
		"group":   {cluster, "", []string{"t"}, handler},
		"topics":  {cluster, "g", nil, handler},
		"a b":     {cluster, "g", []string{"a b"}, handler},
		"handler": {cluster, "g", []string{"t"}, nil},
	} {
		_, err := kafka.NewConsumer(args.cluster, args.group, args.topics, args.handler, kafka.ConsumerConfig{})
		refused(want, err)
	}
}
