package kafka_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/internal/testkit/faultproxy"
)

func TestSendBatchGivesAResultForEachMessage(t *testing.T) {
	t.Parallel()
	brokers := testkit.Brokers(t)
	topic := testkit.Topic(t, brokers, 1, "max.message.bytes=2000")
	msgs := append(messages(topic, "a", strings.Repeat("x", 3000), "b"), messages(testkit.Name(t), "c")...)
	results, err := newSender(t, kafka.Cluster{Brokers: brokers}, kafka.Config{}).SendBatch(t.Context(), msgs...)

	testkit.WantError(t, err, ferry.ErrPoison, "max.message.bytes is 2000")
	testkit.WantError(t, results[1].Err, ferry.ErrTooLarge)
	testkit.WantError(t, results[3].Err, ferry.ErrTopicUnavailable, msgs[3].Topic)
	if results[0] != (kafka.Result{}) || results[2] != (kafka.Result{Offset: 1}) {
		t.Errorf("the results are %v", results)
	}
	wantValues(t, brokers, topic, "a", "b")
}

func TestOneFailedRecordFailsTheWholeTransaction(t *testing.T) {
	t.Parallel()
	underBothProtocols(t, func(t *testing.T, brokers []string) {
		cluster := kafka.Cluster{Brokers: brokers}
		good, bad := testkit.Topic(t, brokers, 1), testkit.Topic(t, brokers, 1)
		var log hookLog
		s := newSender(t, cluster, kafka.Config{Transactional: true, TransactionalID: testkit.Name(t), Hooks: log.hooks()})
		testkit.Must(t, send(t, s, bad, "first"))

		// The sender remembers the old limit, so it is the broker that refuses.
		_, err := kafka.EnsureTopic(t.Context(), cluster, bad, kafka.TopicConfig{Settings: map[string]string{"max.message.bytes": "2000"}})
		testkit.Must(t, err)
		results, _ := s.SendBatch(t.Context(), append(messages(good, "a", "b"), messages(bad, strings.Repeat("x", 3000))...)...)
		for _, r := range results {
			if testkit.WantError(t, r.Err, ferry.ErrPoison, bad); errors.Is(r.Err, ferry.ErrUnknownOutcome) {
				t.Errorf("the outcome is known: %v", r.Err)
			}
		}
		testkit.Must(t, send(t, s, good, "c"))
		wantValues(t, brokers, good, "c")
		if sent := testkit.ReadUncommitted(t, brokers, good); len(sent) != 3 {
			t.Errorf("%d records reached the log; want 2 aborted and 1 committed", len(sent))
		}
		log.want(t, "connect publish abort error disconnect connect publish")
	})
}

func TestFencedSenderStaysFenced(t *testing.T) {
	t.Parallel()
	underBothProtocols(t, func(t *testing.T, brokers []string) {
		cluster, topic := kafka.Cluster{Brokers: brokers}, testkit.Topic(t, brokers, 1)
		var log hookLog
		cfg := kafka.Config{Transactional: true, TransactionalID: testkit.Name(t)}
		successor := newSender(t, cluster, cfg)
		cfg.Hooks = log.hooks()
		old := newSender(t, cluster, cfg)

		testkit.Must(t, send(t, old, topic, "old 1"))
		testkit.Must(t, send(t, successor, topic, "new 1"))
		testkit.WantError(t, send(t, old, topic, "old 2"), ferry.ErrFenced, cfg.TransactionalID)
		testkit.WantError(t, send(t, old, topic, "old 3"), ferry.ErrFenced)
		testkit.Must(t, send(t, successor, topic, "new 2"))
		wantValues(t, brokers, topic, "old 1", "new 1", "new 2")
		log.want(t, "connect publish abort error fenced disconnect error")
	})
}

func TestConcurrentFencedSendsShareOneRecovery(t *testing.T) {
	t.Parallel()
	underBothProtocols(t, func(t *testing.T, brokers []string) {
		cluster, topic, id := kafka.Cluster{Brokers: brokers}, testkit.Topic(t, brokers, 1), testkit.Name(t)
		var log hookLog
		var resolved atomic.Int32
		s := newSender(t, cluster, kafka.Config{
			Transactional: true, AutoRecoverFromFence: true, Hooks: log.hooks(),
			TransactionalIDFunc: func(context.Context) (string, error) { resolved.Add(1); return id, nil },
		})
		if resolved.Load() != 0 {
			t.Error("the id was resolved before the connect")
		}
		testkit.Must(t, s.Ping(t.Context()))
		testkit.Must(t, newSender(t, cluster, kafka.Config{Transactional: true, TransactionalID: id}).Ping(t.Context()))

		var sends sync.WaitGroup
		for range 3 {
			sends.Go(func() {
				if err := send(t, s, topic, "x"); err != nil {
					t.Error(err)
				}
			})
		}
		sends.Wait()
		wantValues(t, brokers, topic, "x", "x", "x")
		log.want(t, "connect abort error fenced disconnect connect publish publish publish")
		if resolved.Load() != 2 {
			t.Errorf("the id was resolved %d times; want once for each connect", resolved.Load())
		}
	})
}

func TestSecondFenceIsReturned(t *testing.T) {
	t.Parallel()
	brokers := testkit.Brokers(t)
	cluster, proxy := proxied(t, brokers)
	topic, cfg := testkit.Topic(t, brokers, 1), kafka.Config{Transactional: true, TransactionalID: testkit.Name(t), AutoRecoverFromFence: true}
	s := newSender(t, cluster, cfg)
	first, second := proxy.Hold(kmsg.Produce), proxy.Hold(kmsg.Produce)
	result := make(chan error)
	go func() { result <- send(t, s, topic, "x") }()
	for _, attempt := range []*faultproxy.Fault{first, second} {
		testkit.Receive(t, "the request", attempt.Hit())
		testkit.Must(t, newSender(t, kafka.Cluster{Brokers: brokers}, cfg).Ping(t.Context()))
		attempt.Release()
	}
	testkit.WantError(t, testkit.Receive(t, "the result", result), ferry.ErrFenced)
	if wantValues(t, brokers, topic); proxy.Count(kmsg.Produce) != 2 {
		t.Errorf("the batch was sent %d times", proxy.Count(kmsg.Produce))
	}
}

func TestBatchThatMayHaveCommittedIsUnknownAndNotResent(t *testing.T) {
	t.Parallel()
	underBothProtocols(t, func(t *testing.T, brokers []string) {
		cluster, proxy := proxied(t, brokers)
		topic, cfg := testkit.Topic(t, brokers, 1), kafka.Config{Transactional: true, TransactionalID: testkit.Name(t), AutoRecoverFromFence: true}
		s := newSender(t, cluster, cfg)
		commit := proxy.HoldReply(kmsg.EndTxn)
		result := make(chan error)
		go func() { result <- send(t, s, topic, "x") }()

		// The commit works; its retry is fenced.
		testkit.Receive(t, "the request", commit.Hit())
		testkit.Must(t, newSender(t, kafka.Cluster{Brokers: brokers}, cfg).Ping(t.Context()))
		commit.CutClient()
		testkit.WantError(t, testkit.Receive(t, "the result", result), ferry.ErrUnknownOutcome)
		testkit.Must(t, send(t, s, topic, "y"))
		wantValues(t, brokers, topic, "x", "y")
	})
}

func TestSenderOutlastsASilentBroker(t *testing.T) {
	t.Parallel()
	underBothProtocols(t, func(t *testing.T, brokers []string) {
		cluster, proxy := proxied(t, brokers)
		topic := testkit.Topic(t, brokers, 1)
		s := newSender(t, cluster, kafka.Config{Transactional: true, TransactionalID: testkit.Name(t)})
		for _, lost := range []struct {
			key     kmsg.Key
			unknown bool
		}{{kmsg.Produce, false}, {kmsg.EndTxn, true}} {
			held := proxy.HoldReply(lost.key)
			ctx, cancel := context.WithCancel(t.Context())
			go func() { <-held.Hit(); cancel() }()
			_, err := s.SendBatch(ctx, messages(topic, lost.key.Name())...)
			if testkit.WantError(t, err, ferry.ErrRetriable); errors.Is(err, ferry.ErrUnknownOutcome) != lost.unknown {
				t.Errorf("with no reply to %s: %v", lost.key.Name(), err)
			}
			testkit.Must(t, send(t, s, topic, "next"))
		}
		wantValues(t, brokers, topic, "next", "EndTxn", "next")
	})
}

func TestReconnectingDoesNotFenceASuccessor(t *testing.T) {
	t.Parallel()
	underBothProtocols(t, func(t *testing.T, brokers []string) {
		cluster, proxy := proxied(t, brokers)
		topic, cfg := testkit.Topic(t, brokers, 1), kafka.Config{Transactional: true, TransactionalID: testkit.Name(t)}
		successorCluster, successorProxy := proxied(t, brokers)
		old, successor := newSender(t, cluster, cfg), newSender(t, successorCluster, cfg)
		held := proxy.Hold(kmsg.Produce)
		ctx, cancel := context.WithCancel(t.Context())
		go func() { <-held.Hit(); cancel() }()
		_, err := old.SendBatch(ctx, messages(topic, "old 1")...)
		testkit.WantError(t, err, ferry.ErrRetriable)

		commit, result := successorProxy.Hold(kmsg.EndTxn), make(chan error)
		go func() { result <- send(t, successor, topic, "new 1") }()
		testkit.Receive(t, "the request", commit.Hit())
		testkit.WantError(t, send(t, old, topic, "old 2"), ferry.ErrFenced)
		commit.Release()
		testkit.Must(t, testkit.Receive(t, "the result", result))
		testkit.Must(t, send(t, successor, topic, "new 2"))
		wantValues(t, brokers, topic, "new 1", "new 2")
	})
}

func TestSendTimeoutEndsASendThatGetsNoAnswer(t *testing.T) {
	t.Parallel()
	brokers := testkit.Brokers(t)
	testkit.Stretch(t, 2*time.Second, func(limit time.Duration) error {
		cluster, proxy := proxied(t, brokers)
		held := proxy.HoldReply(kmsg.Produce)
		err := send(t, newSender(t, cluster, kafka.Config{SendTimeout: limit}), testkit.Topic(t, brokers, 1), "x")
		if testkit.WantError(t, err, context.DeadlineExceeded); !held.Happened() {
			return err
		}
		testkit.WantError(t, err, ferry.ErrUnknownOutcome)
		return nil
	})
}

func TestEverySettingDelivers(t *testing.T) {
	t.Parallel()
	brokers := testkit.Brokers(t)
	topic, value := testkit.Topic(t, brokers, 1), strings.Repeat("compressible ", 100)
	for codec, c := range []kafka.Compression{kafka.CompressionNone, kafka.CompressionGzip, kafka.CompressionSnappy, kafka.CompressionLZ4, kafka.CompressionZstd} {
		cfg := kafka.Config{Compression: c, Acks: kafka.AcksLeader, DisableIdempotence: true}
		if codec%2 == 0 {
			cfg = kafka.Config{Compression: c}
		}
		testkit.Must(t, send(t, newSender(t, kafka.Cluster{Brokers: brokers}, cfg), topic, value))
		r := testkit.ReadCommitted(t, brokers, topic)[codec]
		if int(r.Attrs.CompressionType()) != codec || string(r.Value) != value || (r.ProducerID < 0) != cfg.DisableIdempotence {
			t.Errorf("%s: compression %d, producer %d", c, r.Attrs.CompressionType(), r.ProducerID)
		}
	}
}

// The hashes are those in the tests of Kafka's own murmur2.
func TestKeysGoWhereTheJavaClientPutsThem(t *testing.T) {
	t.Parallel()
	const partitions = 11
	brokers := testkit.Brokers(t)
	s, topic := newSender(t, kafka.Cluster{Brokers: brokers}, kafka.Config{}), testkit.Topic(t, brokers, partitions)
	for key, hash := range map[string]int32{"21": -973932308, "foobar": -790332482, "a-little-bit-long-string": -985981536, "abc": 479470107} {
		results, err := s.SendBatch(t.Context(), ferry.Message{Topic: topic, Key: []byte(key)})
		if want := hash & 0x7fffffff % partitions; err != nil || results[0].Partition != want {
			t.Errorf("key %q went to partition %d, not %d: %v", key, results[0].Partition, want, err)
		}
	}
}

func TestLargestRecordThatPassesScreeningIsAccepted(t *testing.T) {
	t.Parallel()
	brokers := testkit.Brokers(t)
	topic := testkit.Topic(t, brokers, 1, "max.message.bytes=9000")
	s := newSender(t, kafka.Cluster{Brokers: brokers}, kafka.Config{Transactional: true, TransactionalID: testkit.Name(t)})
	m := ferry.Message{ID: "id", Type: "type", Topic: topic, Key: []byte("k"), Time: time.Now(), Headers: []ferry.Header{{Key: "h", Value: make([]byte, 200)}}}
	for size := 8700; size > 8500; size-- {
		m.Value = make([]byte, size)
		_, err := s.SendBatch(t.Context(), m)
		if err == nil && size < 8700 {
			return
		}
		testkit.WantError(t, err, ferry.ErrTooLarge, "the topic's max.message.bytes is 9000")
	}
	t.Fatal("no size was accepted")
}

func TestHookThatPanicsOrBlocksBreaksNoSend(t *testing.T) {
	t.Parallel()
	brokers := testkit.Brokers(t)
	topic, blocked := testkit.Topic(t, brokers, 1), make(chan struct{})
	var panics atomic.Int32
	s := newSender(t, kafka.Cluster{Brokers: brokers}, kafka.Config{Hooks: []kafka.Hooks{
		{OnConnect: func(kafka.ProducerInfo) { blocked <- struct{}{} }},
		{OnPublished: func(kafka.PublishInfo) { panics.Add(1); panic("hook") }},
	}})
	testkit.Must(t, errors.Join(send(t, s, topic, "a"), send(t, s, topic, "b")))
	wantValues(t, brokers, topic, "a", "b")
	testkit.Eventually(t, "both panics", func() bool { return panics.Load() == 2 })
	testkit.Receive(t, "the hook blocks", blocked)
}

func TestSenderIsNotFencedByItsOwnUnansweredInit(t *testing.T) {
	t.Parallel()
	underBothProtocols(t, func(t *testing.T, brokers []string) {
		cluster, proxy := proxied(t, brokers)
		topic := testkit.Topic(t, brokers, 1)
		s := newSender(t, cluster, kafka.Config{Transactional: true, TransactionalID: testkit.Name(t)})
		for _, key := range []kmsg.Key{kmsg.EndTxn, kmsg.InitProducerID} {
			held := proxy.HoldReply(key)
			ctx, cancel := context.WithCancel(t.Context())
			go func() { <-held.Hit(); cancel() }()
			_, err := s.SendBatch(ctx, messages(topic, "first")...)
			testkit.WantError(t, err, ferry.ErrRetriable)
		}
		testkit.Must(t, send(t, s, topic, "next"))
		wantValues(t, brokers, topic, "first", "next")
	})
}
