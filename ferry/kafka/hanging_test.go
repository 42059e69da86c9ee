package kafka_test

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

func TestBrokersThatSkipMarkersAreNamed(t *testing.T) {
	t.Parallel()
	for versions, severity := range map[*kversion.Versions]ferry.Severity{
		kversion.V4_2_0(): ferry.SeverityOK, kversion.V4_3_0(): ferry.SeverityProblem, kversion.V4_4_0(): ferry.SeverityProblem,
	} {
		r, cfg := newRig(t, newFake(t, kfake.MaxVersions(versions)).ListenAddrs(), 1), kafka.Config{Transactional: true}
		r.finds(cfg, "broker release", severity)
		testkit.Must(t, r.publisher(cfg).Prepare(t.Context(), r.store.Meta()))
		if logged := r.logged("KAFKA-20734") > 0; logged != (severity == ferry.SeverityProblem) {
			t.Errorf("the finding is %q, and the log has %q", severity, r.lines.All())
		}
	}
}

func TestHangingTransactionIsReportedAndAnOpenOneIsNot(t *testing.T) {
	t.Parallel()
	fake := newFake(t, kfake.MaxVersions(kversion.V4_4_0()))
	r, cfg := newRig(t, fake.ListenAddrs(), 1), kafka.Config{Transactional: true, Topics: []string{"bad"}}
	cluster, proxy := proxied(t, r.brokers)
	producer, commit := open(t, newPublisher(t, cluster, cfg), r.store.Meta(), 0), proxy.Hold(kmsg.EndTxn)
	testkit.Go(t, func(ctx context.Context) error { return producer.Send(ctx, messages("bad", "x"), "token") }) // it is never let through
	testkit.Receive(t, "the commit", commit.Hit())
	r.finds(cfg, "broker release", ferry.SeverityProblem)
	findings, err := r.publisher(cfg).Diagnose(t.Context(), r.store.Meta())
	testkit.Must(t, err)
	for _, f := range findings {
		if f.Check == "hanging transactions" && f.Severity != ferry.SeverityOK {
			t.Errorf("the transaction is only open: %+v", f)
		}
	}

	// The coordinator now takes it for complete.
	unfinished(t, fake, "ferry-"+r.store.Meta().ID+"-0", "CompleteCommit", 0)
	r.finds(cfg, "hanging transactions", ferry.SeverityProblem, "ferry-receipts-", "partition 0", "offset 0")
	testkit.Must(t, r.publisher(cfg).Prepare(t.Context(), r.store.Meta()))
	r.awaitLog("level=ERROR", "hangs", "ferry-receipts-")
}

func TestLongHangingTransactionIsFoundOnKafka440(t *testing.T) {
	testkit.Long(t)
	k := testkit.StartKafka(t, testkit.KafkaConfig{Version: "4.4.0", Nodes: 3})
	admin, r := testkit.Admin(t, k.Brokers), newRig(t, k.Brokers, 1)
	_, err := kafka.EnsureTopic(t.Context(), kafka.Cluster{Brokers: k.Brokers}, "lone", kafka.TopicConfig{Partitions: 1, ReplicationFactor: 1})
	testkit.Must(t, err)
	leader := func() int32 {
		topics, err := admin.ListTopics(t.Context(), "lone")
		if err != nil {
			return -2
		}
		return topics["lone"].Partitions[0].Leader
	}
	cfg := kafka.Config{Transactional: true, Topics: []string{"lone"}, SendTimeout: neverTimesOut, TransactionTimeout: 10 * time.Minute}
	cluster, proxy := proxied(t, k.Brokers)
	p := newPublisher(t, cluster, cfg)
	producer, node := open(t, p, r.store.Meta(), 0), k.Nodes[leader()]
	commit := proxy.Hold(kmsg.EndTxn)
	testkit.Go(t, func(ctx context.Context) error { return producer.Send(ctx, messages("lone", "x"), "token") }) // the next producer ends it
	testkit.Receive(t, "the commit", commit.Hit())

	node.Stop()
	testkit.Eventually(t, "the partition has no leader", func() bool { return leader() == -1 })
	next, err := p.Open(t.Context(), r.store.Meta(), 0)
	testkit.Must(t, err)
	next.Close()
	node.Start()
	testkit.Must(t, r.publisher(cfg).Prepare(t.Context(), r.store.Meta()))
	r.awaitLog("level=ERROR", "hangs", `topic \"lone\"`, "partition 0", "offset 0")
	r.finds(cfg, "broker release", ferry.SeverityProblem)
	r.finds(cfg, "hanging transactions", ferry.SeverityProblem, `topic "lone"`)
}

func TestForbiddenTopicHidesNoHangingTransaction(t *testing.T) {
	t.Parallel()
	fake := newFake(t, kfake.MaxVersions(kversion.V4_4_0()))
	r, cfg := newRig(t, fake.ListenAddrs(), 1), kafka.Config{Transactional: true}
	cluster, proxy := proxied(t, r.brokers)
	producer, commit := open(t, newPublisher(t, cluster, cfg), r.store.Meta(), 0), proxy.Hold(kmsg.EndTxn)
	testkit.Go(t, func(ctx context.Context) error { return producer.Send(ctx, messages("bad", "x"), "token") }) // it is never let through
	testkit.Receive(t, "the commit", commit.Hit())
	unfinished(t, fake, "ferry-"+r.store.Meta().ID+"-0", "CompleteCommit", 0)

	p := r.publisher(cfg)
	testkit.Must(t, p.Writable(t.Context(), "good"))
	fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Topic: "good", Err: kerr.TopicAuthorizationFailed, Count: -1})
	testkit.Must(t, p.Prepare(t.Context(), r.store.Meta()))
	r.awaitLog("cannot look everywhere", "TOPIC_AUTHORIZATION_FAILED")
	if r.logged("level=ERROR", "hangs", "ferry-receipts-") == 0 {
		t.Errorf("the log has only %q", r.lines.All())
	}
}

func TestSenderChecksTheReleaseOutsideItsCallersTime(t *testing.T) {
	t.Parallel()
	fake := newFake(t, kfake.MaxVersions(kversion.V4_4_0()))
	r := newRig(t, fake.ListenAddrs(), 1)
	s, err := kafka.NewSender(kafka.Cluster{Brokers: r.brokers}, kafka.Config{Transactional: true, TransactionalID: "id", Logger: slog.New(slog.NewTextHandler(r, nil))})
	testkit.Must(t, err)
	defer s.Close()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var checks atomic.Int32
	fake.ControlKey(kmsg.ApiVersions.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		if req.(*kmsg.ApiVersionsRequest).ClientSoftwareName == "kadm" { // not a connection's greeting
			checks.Add(1)
			cancel()
		}
		return nil, nil, false
	})
	s.Ping(ctx) //nolint:errcheck // its time ends during the check
	if testkit.Must(t, send(t, s, "good", "x")); checks.Load() > 1 {
		t.Errorf("the release was checked %d times", checks.Load())
	}
	r.awaitLog("KAFKA-20734")
}
