package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

// offline takes the leader from partition 1 of a topic.
func offline(fake *kfake.Cluster, topic string) *kfake.FaultHandle {
	return fake.Fault(
		kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Topic: topic, Partitions: []int32{1}, Err: kerr.LeaderNotAvailable, Count: -1},
		kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: topic, Partitions: []int32{1}, Err: kerr.NotLeaderForPartition, Count: -1})
}

// refusing makes partition 1 refuse records, while its metadata shows nothing: it
// asks for more replicas than it has, which only some brokers insist on.
func refusing(fake *kfake.Cluster, topic string) *kfake.FaultHandle {
	cfg := kafka.TopicConfig{Settings: map[string]string{"min.insync.replicas": "2"}}
	if _, err := kafka.EnsureTopic(context.Background(), kafka.Cluster{Brokers: fake.ListenAddrs()}, topic, cfg); err != nil {
		panic(err)
	}
	return shortOfReplicas(fake, topic)
}

func shortOfReplicas(fake *kfake.Cluster, topic string) *kfake.FaultHandle {
	return fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: topic, Partitions: []int32{1}, Err: kerr.NotEnoughReplicas, Count: -1})
}

// neverTimesOut shows that a test does not pass by way of the timeout.
const neverTimesOut = time.Hour

func TestSickTopicStopsOnlyItsOwnEvents(t *testing.T) {
	t.Parallel()
	for code, sicken := range map[string]func(*kfake.Cluster, string) *kfake.FaultHandle{"LEADER_NOT_AVAILABLE": offline, "NOT_ENOUGH_REPLICAS": refusing} {
		t.Run(code, func(t *testing.T) {
			t.Parallel()
			inBothModes(t, func(t *testing.T, cfg kafka.Config) {
				fake := newFake(t)
				r := newRig(t, fake.ListenAddrs(), 1)
				cfg.SendTimeout = neverTimesOut
				r.run(cfg)
				r.write(8, 0, "good", "bad")
				r.await(0)

				sickness := sicken(fake, "bad")
				r.write(16, 0, "good", "bad")
				r.await(16)
				r.awaitLog("waiting for their topic", `topic \"bad\"`, "partition 1", code)
				// Only trying again tells whether a refusal still holds.
				testkit.Eventually(t, "the topic is tried again", func() bool {
					r.write(1, 0, "good")
					return code != "NOT_ENOUGH_REPLICAS" || r.logged("lane failed") > 1
				})
				sickness.Remove()
				r.await(0)

				most := 2 // the batch that met the fault is sent again
				if cfg.Transactional {
					most = 1
				}
				r.arrived("good", most)
				r.arrived("bad", most)
			})
		})
	}
}

func TestBriefElectionSetsNothingAsideAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	fake := newFake(t)
	r := newRig(t, fake.ListenAddrs(), 1)
	producer := open(t, r.publisher(kafka.Config{}), r.store.Meta(), 0)
	election := kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Topic: "bad", Partitions: []int32{0, 1}, Err: kerr.LeaderNotAvailable, Count: 2}
	msgs := append(messages("good", "a"), messages("bad", "b")...)

	first := fake.Fault(election)
	if refusals, err := producer.Screen(t.Context(), msgs); len(refusals) > 0 || err != nil || first.Hits() == 0 {
		t.Fatalf("after %d answers with no leader: %v, %v", first.Hits(), refusals, err)
	}
	second := fake.Fault(election)
	if testkit.Must(t, producer.Send(t.Context(), msgs, "")); second.Hits() == 0 {
		t.Error("the send met no election")
	}
	first.Remove() // what is left of either would meet the reader
	second.Remove()
	wantValues(t, r.brokers, "good", "a")
	wantValues(t, r.brokers, "bad", "b")
}

func TestCoordinatorsTroubleIsNotBlamedOnAHealthyTopic(t *testing.T) {
	t.Parallel()
	testkit.Stretch(t, 6*time.Second, func(limit time.Duration) error {
		fake := newFake(t)
		r := newRig(t, fake.ListenAddrs(), 1)
		producer := open(t, r.publisher(kafka.Config{Transactional: true, SendTimeout: limit}), r.store.Meta(), 0)
		msgs := []ferry.Message{{Topic: "good", Key: []byte("abc")}}
		_, err := producer.Screen(t.Context(), msgs)
		testkit.Must(t, err)
		refusals := shortOfReplicas(fake, "good")
		if err = producer.Send(t.Context(), msgs, "token"); errors.Is(err, ferry.ErrTopicUnavailable) || !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("after %d refusals got %v, want only a timeout", refusals.Hits(), err)
		}
		if refusals.Hits() < 2 {
			return fmt.Errorf("only %d refusals came before: %w", refusals.Hits(), err)
		}
		return nil
	})
}

func TestSickReceiptsPartitionStopsOnlyItsLane(t *testing.T) {
	t.Parallel()
	fake := newFake(t)
	testkit.Must(t, fake.CreateTopic("receipts", 2, map[string]string{"cleanup.policy": "compact"}))
	r := newRig(t, fake.ListenAddrs(), 2)
	r.run(kafka.Config{Transactional: true, ReceiptsTopic: "receipts", SendTimeout: neverTimesOut})
	r.write(8, 0, "good")
	r.await(0)
	sickness := offline(fake, "receipts")
	r.write(8, 0, "good")
	r.awaitLog("lane failed", "lane=1", `topic \"receipts\"`, "partition 1", "LEADER_NOT_AVAILABLE")
	testkit.Eventually(t, "lane 0 is empty", func() bool { return testkit.Status(t, r.store).Lanes[0].Pending == 0 })
	sickness.Remove()
	r.await(0)
	r.arrived("good", 1)
}

// unfinished models a transaction whose marker cannot be written to partition 1 of "bad".
func unfinished(t *testing.T, fake *kfake.Cluster, id, state string, epochs int16) {
	described, err := testkit.Admin(t, fake.ListenAddrs()).DescribeTransactions(t.Context(), id)
	testkit.Must(t, err)
	offline(fake, "bad")
	fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.InitProducerID}, TxnID: id, Err: kerr.ConcurrentTransactions, Count: -1})
	fake.ControlKey(kmsg.DescribeTransactions.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		resp := req.ResponseKind().(*kmsg.DescribeTransactionsResponse)
		resp.TransactionStates = []kmsg.DescribeTransactionsResponseTransactionState{{
			TransactionalID: id, State: state, ProducerID: described[id].ProducerID, ProducerEpoch: described[id].ProducerEpoch + epochs,
			Topics: []kmsg.DescribeTransactionsResponseTransactionStateTopic{{Topic: "bad", Partitions: []int32{1}}},
		}}
		return resp, nil, req.(*kmsg.DescribeTransactionsRequest).TransactionalIDs[0] == id
	})
}

func TestLaneGoesAroundATransactionThatCannotEndOnlyIfItsProducerIsGone(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		state   string
		brokers int // each claims to be the coordinator
		closed  bool
		epochs  int16
		gone    bool
	}{
		"it is being aborted":       {state: "PrepareAbort", brokers: 1, gone: true},
		"its producer was closed":   {state: "PrepareCommit", brokers: 1, closed: true, gone: true},
		"its producer may be alive": {state: "PrepareCommit", brokers: 1},
		"another has had the id":    {state: "PrepareCommit", brokers: 1, closed: true, epochs: 1},
		"a coordinator is deposed":  {state: "PrepareAbort", brokers: 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fake := newFake(t, kfake.NumBrokers(c.brokers))
			r := newRig(t, fake.ListenAddrs(), 1)
			p := r.publisher(kafka.Config{Transactional: true})
			old := open(t, p, r.store.Meta(), 0)
			if testkit.Must(t, old.Send(t.Context(), messages("bad", "x"), "token")); c.closed {
				old.Close()
			}
			unfinished(t, fake, "ferry-"+r.store.Meta().ID+"-0", c.state, c.epochs)

			spare := open(t, p, r.store.Meta(), 0)
			if err := spare.Fence(t.Context(), old.Writer()); !c.gone {
				testkit.WantError(t, err, ferry.ErrRetriable, `topic "bad"`, "partition 1", "LEADER_NOT_AVAILABLE")
			} else {
				testkit.Must(t, errors.Join(err, spare.Send(t.Context(), messages("good", "y"), "next")))
			}
		})
	}
}

func TestSenderNamesTheSickPartitionAndServesTheOthers(t *testing.T) {
	t.Parallel()
	fake := newFake(t)
	refusing(fake, "bad")
	testkit.Stretch(t, 3*time.Second, func(limit time.Duration) error {
		s := newSender(t, kafka.Cluster{Brokers: fake.ListenAddrs()}, kafka.Config{SendTimeout: limit})
		results, err := s.SendBatch(t.Context(), ferry.Message{Topic: "bad", Key: []byte("21")}, ferry.Message{Topic: "bad", Key: []byte("abc")})
		if testkit.WantError(t, err, context.DeadlineExceeded); results[0].Err != nil || !strings.Contains(err.Error(), "NOT_ENOUGH_REPLICAS") {
			return err // the timeout came before one of the broker's answers
		}
		testkit.WantError(t, err, nil, `topic "bad"`, "partition 1")
		return nil
	})
}

// A broker of three is killed under load. That leaves one topic with no leader
// and one with too few replicas, and transactions on both that cannot end.
func TestLongSickTopicsOfARealClusterStopNoOther(t *testing.T) {
	testkit.Long(t)
	for protocol, name := range map[int]string{1: "protocol 1", 2: "protocol 2"} {
		t.Run(name, func(t *testing.T) {
			k := testkit.StartKafka(t, testkit.KafkaConfig{Nodes: 3, Protocol: protocol})
			good, strict := testkit.Topic(t, k.Brokers, 2), testkit.Topic(t, k.Brokers, 2, "min.insync.replicas=3")
			_, err := kafka.EnsureTopic(t.Context(), kafka.Cluster{Brokers: k.Brokers}, "lone", kafka.TopicConfig{Partitions: 3, ReplicationFactor: 1})
			testkit.Must(t, err)
			r := newRig(t, k.Brokers, 2)
			r.run(kafka.Config{Transactional: true})
			load := func(until func() bool) {
				testkit.Eventually(t, "the load has had its effect", func() bool { r.write(8, 0, good, strict, "lone"); return until() })
			}
			load(func() bool { return 3*len(r.written[good])-testkit.Status(t, r.store).Pending > 1000 })
			k.Nodes[2].Kill()
			load(func() bool {
				return r.logged("waiting for their topic", "LEADER_NOT_AVAILABLE") > 0 && r.logged("waiting for their topic", "NOT_ENOUGH_REPLICAS") > 0
			})
			testkit.Eventually(t, "the healthy events are delivered", func() bool { return testkit.Status(t, r.store).Pending == 0 })
			r.arrived(good, 1)
			t.Logf("%d times a lane took a spare id", r.logged("spare transactional id"))
			k.Nodes[2].Start()
			r.await(0)
			for _, topic := range []string{good, strict, "lone"} {
				r.arrived(topic, 1)
			}
		})
	}
}

// Refusals are read from franz-go's log, which the user may want too.
func TestUsersClientLoggerHearsTheProducerAtItsOwnLevel(t *testing.T) {
	t.Parallel()
	fake := newFake(t)
	r, sickness := newRig(t, fake.ListenAddrs(), 1), refusing(fake, "bad")
	logger := kgo.WithLogger(kgo.BasicLogger(r, kgo.LogLevelInfo, nil))
	producer := open(t, newPublisher(t, kafka.Cluster{Brokers: r.brokers, Options: []kgo.Opt{logger}}, kafka.Config{SendTimeout: neverTimesOut}), r.store.Meta(), 0)
	msgs := []ferry.Message{{Topic: "bad", Key: []byte("abc")}}
	_, err := producer.Screen(t.Context(), msgs)
	testkit.Must(t, err)
	testkit.WantError(t, producer.Send(t.Context(), msgs, ""), kerr.NotEnoughReplicas)
	if r.logged("[INFO]", "producer id") == 0 || r.logged("[DEBUG]") > 0 {
		t.Errorf("after %d refusals the log has %q", sickness.Hits(), r.lines.All())
	}
}
