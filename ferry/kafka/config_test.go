package kafka_test

import (
	"context"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

// nowhere is a cluster on a port that was free a moment ago.
func nowhere(t *testing.T) kafka.Cluster {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	defer l.Close()
	return kafka.Cluster{Brokers: []string{l.Addr().String()}}
}

func TestBadConfigIsRefusedWithItsReason(t *testing.T) {
	for reason, cfg := range map[string]kafka.Config{
		"a lost record would count as sent": {Acks: "0"},
		`acks "2"`:                          {Acks: "2"},
		"idempotence needs acks=all":        {Acks: kafka.AcksLeader},
		"transactions need acks=all":        {Acks: kafka.AcksLeader, DisableIdempotence: true, Transactional: true, TransactionalID: "id"},
		"needs a TransactionalID":           {Transactional: true},
		"transactional mode is off":         {TransactionalID: "id"},
		"not both":                          {Transactional: true, TransactionalID: "id", TransactionalIDFunc: kafka.InstanceID("s")},
		"printable":                         {Transactional: true, TransactionalID: "a\x00b"},
		`compression "zip"`:                 {Compression: "zip"},
		"transaction timeout":               {TransactionTimeout: -time.Second},
		"a b":                               {Topics: []string{"a b"}},
	} {
		_, err := kafka.NewSender(nowhere(t), cfg)
		testkit.WantError(t, err, ferry.ErrInvalid, reason)
	}
}

func TestOptionsThatVoidAPromiseAreRefused(t *testing.T) {
	cluster := nowhere(t)
	for name, opts := range map[string][]kgo.Opt{
		"TransactionalID":        {kgo.TransactionalID("x")},
		"DisableIdempotentWrite": {kgo.DisableIdempotentWrite()},
		"acks":                   {kgo.RequiredAcks(kgo.NoAck())},
		"RecordPartitioner":      {kgo.RecordPartitioner(kgo.RoundRobinPartitioner())},
		"ProducerBatchMaxBytes":  {kgo.ProducerBatchMaxBytes(1024)},
		"MaxBufferedRecords":     {kgo.MaxBufferedRecords(1)},
		"ConsumeTopics":          {kgo.ConsumeTopics("t")},
	} {
		cluster.Options = opts
		_, err := kafka.NewPublisher(cluster, kafka.Config{})
		testkit.WantError(t, err, ferry.ErrInvalid, name)
	}
	cluster.Options = []kgo.Opt{kgo.DialTimeout(time.Second), kgo.Rack("a"), kgo.SessionTimeout(time.Minute)}
	newPublisher(t, cluster, kafka.Config{})
}

func TestBrokerAddressWithAPasswordIsNotShown(t *testing.T) {
	for _, broker := range []string{"user:secret@127.0.0.1:1", "user:secret", "user:secret:1", "[::1]:secret", "[secret", "password=aa&secret", "host;key=secret:1", "secret\x1b:1"} {
		_, err := kafka.NewPublisher(kafka.Cluster{Brokers: []string{broker}}, kafka.Config{})
		if testkit.WantError(t, err, ferry.ErrInvalid, "host:port"); strings.Contains(err.Error(), "secret") {
			t.Error(err)
		}
	}
	newPublisher(t, kafka.Cluster{Brokers: []string{"localhost", "kafka_1.local:9092", "[::1]:1", "[::1]", "::1", "[fe80::1%lo]:1"}}, kafka.Config{})
}

func TestUnreachableBrokerIsNamed(t *testing.T) {
	cluster := nowhere(t)
	testkit.WantError(t, newPublisher(t, cluster, kafka.Config{}).Ping(t.Context()), ferry.ErrRetriable, cluster.Brokers[0], "refused")
	testkit.WantError(t, send(t, newSender(t, cluster, kafka.Config{}), "t", "x"), ferry.ErrRetriable, cluster.Brokers[0])
}

func TestNoSeedIsAlwaysTriedFirst(t *testing.T) {
	var dialled []string
	p := newPublisher(t, kafka.Cluster{Brokers: []string{"127.0.0.1:1", "127.0.0.1:2"}, Options: []kgo.Opt{
		kgo.Dialer(func(_ context.Context, _, addr string) (net.Conn, error) {
			dialled = append(dialled, addr)
			return nil, net.ErrClosed
		}),
	}}, kafka.Config{})
	first := map[string]bool{}
	for range 40 {
		dialled = nil
		testkit.WantError(t, p.Ping(t.Context()), net.ErrClosed)
		first[dialled[0]] = true
	}
	if len(first) != 2 {
		t.Errorf("only %v came first", first)
	}
}

func TestTimeoutAboveTheBrokersMaximumNamesTheSetting(t *testing.T) {
	brokers := testkit.Brokers(t)
	cluster, cfg := kafka.Cluster{Brokers: brokers}, kafka.Config{Transactional: true, TransactionalID: testkit.Name(t), TransactionTimeout: time.Hour}
	testkit.WantError(t, newSender(t, cluster, cfg).Ping(t.Context()), ferry.ErrFatal, "transaction.max.timeout.ms")
	testkit.WantError(t, newPublisher(t, cluster, cfg).Prepare(t.Context(), newOutbox(t, brokers, 1)), ferry.ErrFatal, "transaction.max.timeout.ms")
}

func TestTransactionTimeoutDefaultsToAMinute(t *testing.T) {
	brokers, id := testkit.Brokers(t), testkit.Name(t)
	testkit.Must(t, newSender(t, kafka.Cluster{Brokers: brokers}, kafka.Config{Transactional: true, TransactionalID: id}).Ping(t.Context()))
	described, err := testkit.Admin(t, brokers).DescribeTransactions(t.Context(), id)
	if err != nil || described[id].TimeoutMillis != 60_000 {
		t.Fatalf("%+v: %v", described[id], err)
	}
}

func TestMissingTopicIsReportedAtTheStart(t *testing.T) {
	topic := testkit.Name(t)
	s := newSender(t, kafka.Cluster{Brokers: testkit.Brokers(t)}, kafka.Config{Topics: []string{topic}})
	testkit.WantError(t, s.Ping(t.Context()), ferry.ErrTopicUnavailable, topic, "does not exist")
}

func TestInstanceIDIsThePodOrTheHost(t *testing.T) {
	host, err := os.Hostname()
	testkit.Must(t, err)
	for pod, want := range map[string]string{"orders-2": "svc-orders-2", "": "svc-" + host} {
		t.Setenv("POD_NAME", pod)
		if got, err := kafka.InstanceID("svc")(t.Context()); got != want || err != nil {
			t.Errorf("the id is %q, not %q: %v", got, want, err)
		}
	}
}
