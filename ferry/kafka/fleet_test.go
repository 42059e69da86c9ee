package kafka_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

func TestOutboxesWithDifferentLanesShareAReceiptsTopic(t *testing.T) {
	t.Parallel()
	brokers := testkit.Brokers(t)
	topic, receipts := testkit.Topic(t, brokers, 1), testkit.Topic(t, brokers, 1, "cleanup.policy=compact")
	p := newPublisher(t, kafka.Cluster{Brokers: brokers}, kafka.Config{Transactional: true, ReceiptsTopic: receipts})
	var producers []ferry.Producer
	for i, lanes := range []int{1, 3, 1} {
		outbox := newOutbox(t, brokers, lanes)
		testkit.Must(t, p.Prepare(t.Context(), outbox))
		producers = append(producers, open(t, p, outbox, lanes-1))
		testkit.Must(t, producers[i].Send(t.Context(), messages(topic, "x"), fmt.Sprint("token ", i)))
	}
	for i, producer := range producers {
		if token, err := producer.Receipt(t.Context(), producer.Writer()); token != fmt.Sprint("token ", i) {
			t.Errorf("outbox %d has the receipt %q: %v", i, token, err)
		}
	}
}

func TestSharedReceiptIsReadOnceADeadTransactionHasTimedOut(t *testing.T) {
	t.Parallel()
	brokers, deadID := testkit.Brokers(t), testkit.Name(t)
	topic, receipts := testkit.Topic(t, brokers, 1), testkit.Topic(t, brokers, 1, "cleanup.policy=compact")
	p, outbox := newPublisher(t, kafka.Cluster{Brokers: brokers}, kafka.Config{Transactional: true, ReceiptsTopic: receipts}), newOutbox(t, brokers, 1)
	testkit.Must(t, p.Prepare(t.Context(), outbox))
	producer := open(t, p, outbox, 0)

	dead, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.TransactionalID(deadID), kgo.TransactionTimeout(3*time.Second))
	testkit.Must(t, err)
	defer dead.Close()
	testkit.Must(t, dead.BeginTransaction())
	testkit.Must(t, dead.ProduceSync(t.Context(), &kgo.Record{Topic: receipts, Key: []byte(deadID), Value: []byte("\x01dead")}).FirstErr())

	testkit.Must(t, producer.Send(t.Context(), messages(topic, "x"), "landed"))
	if token, err := producer.Receipt(t.Context(), producer.Writer()); token != "landed" {
		t.Errorf("the receipt behind the open transaction is %q: %v", token, err)
	}
	described, err := testkit.Admin(t, brokers).DescribeTransactions(t.Context(), deadID)
	if state := described[deadID].State; !strings.HasSuffix(state, "Abort") {
		t.Errorf("the receipt was read while the other transaction was %q: %v", state, err)
	}
}

type countedConn struct {
	net.Conn
	closed func()
}

func (c countedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}

func TestIdleFleetKeepsNoConnectionForEachOutbox(t *testing.T) {
	t.Parallel()
	var open atomic.Int64
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		open.Add(1)
		return countedConn{conn, sync.OnceFunc(func() { open.Add(-1) })}, nil
	}
	brokers := testkit.Brokers(t)
	cfg := kafka.Config{Transactional: true, ReceiptsTopic: testkit.Topic(t, brokers, 2, "cleanup.policy=compact")}
	fleet, err := ferry.NewFleet(newPublisher(t, kafka.Cluster{Brokers: brokers, Options: []kgo.Opt{kgo.Dialer(dial)}}, cfg), ferry.RelayConfig{Logger: slog.New(slog.DiscardHandler)})
	testkit.Must(t, err)
	for i := range 20 {
		testkit.Must(t, fleet.Add(fmt.Sprint(i), newRig(t, brokers, 2).store))
	}
	testkit.Go(t, fleet.Run)
	testkit.Eventually(t, "the fleet is healthy", func() bool { return fleet.Health() == nil })
	if n := open.Load(); n < 1 || n > 4 {
		t.Errorf("20 idle outboxes hold %d connections", n)
	}
}
