package kafka_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/internal/testkit/faultproxy"
)

// giveUpAt sends a batch, and cancels it when it meets the fault.
func giveUpAt(t *testing.T, fault *faultproxy.Fault, s *kafka.Sender, topic string) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() {
		select {
		case <-fault.Hit():
		case <-ctx.Done():
		}
		cancel()
	}()
	_, err := s.SendBatch(ctx, messages(topic, "given up")...)
	testkit.WantError(t, err, context.Canceled)
}

// backdate makes records too old for a topic. A limit of zero would refuse the
// transaction's marker too, whenever the broker is slow.
type backdate struct{}

func (backdate) OnProduceRecordBuffered(r *kgo.Record) { r.Timestamp = time.Now().Add(-24 * time.Hour) }

func TestReconnectingDoesNotFenceASuccessorThatAborted(t *testing.T) {
	t.Parallel()
	for protocol, opening := range map[int]kmsg.Key{1: kmsg.AddPartitionsToTxn, 2: kmsg.Produce} {
		brokers := testkit.BrokersOn(t, protocol)
		cluster, proxy := proxied(t, brokers)
		topic, refusing := testkit.Topic(t, brokers, 1), testkit.Topic(t, brokers, 1, "message.timestamp.before.max.ms=3600000")
		testkit.Stretch(t, 2*time.Second, func(limit time.Duration) error {
			cfg := kafka.Config{Transactional: true, TransactionalID: testkit.Name(t), TransactionTimeout: limit, SendTimeout: neverTimesOut}
			old := newSender(t, cluster, cfg)
			giveUpAt(t, proxy.Hold(opening), old, topic)
			time.Sleep(limit) // an abort could now be that of its own transaction

			successor := newSender(t, kafka.Cluster{Brokers: brokers, Options: []kgo.Opt{kgo.WithHooks(backdate{})}}, cfg)
			start := time.Now()
			err := send(t, successor, refusing, "aborted")
			if err != nil && time.Since(start) >= limit {
				return err // the broker may have timed the successor out as well
			}
			testkit.WantError(t, err, nil, "INVALID_TIMESTAMP")
			testkit.WantError(t, send(t, old, topic, "old"), ferry.ErrFenced)
			testkit.Must(t, successor.Ping(t.Context()))
			return nil
		})
	}
}

func TestUnansweredInitDoesNotLetASenderFenceASuccessor(t *testing.T) {
	t.Parallel()
	underBothProtocols(t, func(t *testing.T, brokers []string) {
		cluster, proxy := proxied(t, brokers)
		topic, cfg := testkit.Topic(t, brokers, 1), kafka.Config{Transactional: true, TransactionalID: testkit.Name(t)}
		old, successor := newSender(t, cluster, cfg), newSender(t, kafka.Cluster{Brokers: brokers}, cfg)
		giveUpAt(t, proxy.HoldReply(kmsg.Produce), old, topic)
		giveUpAt(t, proxy.HoldReply(kmsg.InitProducerID), old, topic)
		testkit.Must(t, send(t, successor, topic, "new 1"))
		testkit.WantError(t, send(t, old, topic, "old"), ferry.ErrFenced)
		testkit.Must(t, send(t, successor, topic, "new 2"))
	})
}

func TestSenderWaitsForTheCoordinatorOfANewCluster(t *testing.T) {
	t.Parallel()
	fake := newFake(t)
	starting := fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.FindCoordinator}, Err: kerr.CoordinatorNotAvailable, Count: 6})
	s := newSender(t, kafka.Cluster{Brokers: fake.ListenAddrs()}, kafka.Config{Transactional: true, TransactionalID: "id"})
	if testkit.Must(t, send(t, s, "good", "x")); starting.Hits() != 6 {
		t.Errorf("the coordinator was missing %d times", starting.Hits())
	}
}

func TestOwnTimeoutDoesNotFenceASender(t *testing.T) {
	t.Parallel()
	underBothProtocols(t, outlivesItsTimeout)
}

// There a timeout raises the epoch twice.
func TestLongOwnTimeoutDoesNotFenceASenderOnKafka400(t *testing.T) {
	testkit.Long(t)
	outlivesItsTimeout(t, testkit.StartKafka(t, testkit.KafkaConfig{Version: "4.0.0", LongLived: true}).Brokers)
}

func outlivesItsTimeout(t *testing.T, brokers []string) {
	for name, waits := range map[string]bool{"it has given up": false, "it still waits": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testkit.Stretch(t, 3*time.Second, func(limit time.Duration) error { return sendAfterATimeout(t, brokers, limit, waits) })
		})
	}
}

func sendAfterATimeout(t *testing.T, brokers []string, limit time.Duration, waits bool) (tooSlow error) {
	cluster, proxy := proxied(t, brokers)
	topic, admin := testkit.Topic(t, brokers, 1), testkit.Admin(t, brokers)
	cfg := kafka.Config{Transactional: true, TransactionalID: testkit.Name(t), TransactionTimeout: limit, SendTimeout: neverTimesOut}
	s, held, result := newSender(t, cluster, cfg), proxy.HoldReply(kmsg.Produce), make(chan error, 1)
	if waits {
		go func() { result <- send(t, s, topic, "late") }()
	} else {
		giveUpAt(t, held, s, topic)
	}
	testkit.Eventually(t, "the broker aborts the transaction", func() bool {
		described, err := admin.DescribeTransactions(t.Context(), cfg.TransactionalID)
		return err == nil && described[cfg.TransactionalID].State == "CompleteAbort"
	})
	if held.Release(); waits {
		if err := testkit.Receive(t, "the result", result); !errors.Is(err, ferry.ErrRetriable) {
			t.Fatalf("the late send ended with: %v", err)
		}
	}
	start := time.Now()
	err := send(t, s, topic, "next")
	if errors.Is(err, ferry.ErrRetriable) && time.Since(start) >= limit {
		return err
	}
	testkit.Must(t, err)
	wantValues(t, brokers, topic, "next")
	return nil
}

func TestPassingFailureToDescribeDoesNotLetASenderFenceASuccessor(t *testing.T) {
	t.Parallel()
	fake, cfg := newFake(t), kafka.Config{Transactional: true, TransactionalID: "id"}
	cluster, proxy := proxied(t, fake.ListenAddrs())
	old, successor := newSender(t, cluster, cfg), newSender(t, kafka.Cluster{Brokers: fake.ListenAddrs()}, cfg)
	giveUpAt(t, proxy.HoldReply(kmsg.Produce), old, "good")
	testkit.Must(t, send(t, successor, "good", "new 1"))

	failure := fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeTransactions}, Err: kerr.UnknownServerError, Count: -1})
	testkit.WantError(t, send(t, old, "good", "old"), ferry.ErrRetriable, "UNKNOWN_SERVER_ERROR")
	failure.Remove()
	testkit.WantError(t, send(t, old, "good", "old"), ferry.ErrFenced)
	testkit.Must(t, send(t, successor, "good", "new 2"))
}
