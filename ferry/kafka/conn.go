package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/ferry/internal/hookq"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/ferry/internal/producer"
	"github.com/ferry-outbox/ferry-go/ferry/internal/txn"
)

// A conn is a producer with the hooks and the errors of this package.
type conn struct {
	*base
	*producer.Producer
	info    ProducerInfo
	closing sync.Once

	first           txn.Identity // at the start
	commitUnsettled bool         // a commit was sent, and the identity has not followed it
}

// connOptions describe a producer. Without an id it is not transactional.
type connOptions struct {
	id       string
	receipts string

	// resume, if set, is an earlier identity of this producer. The connect
	// then fails as fenced if another has had the id since.
	resume *txn.Identity

	// impatient makes the connect fail with errUnfinished, instead of waiting.
	impatient bool
}

func (b *base) connect(ctx context.Context, o connOptions) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*kafkax.AdminTimeout) // a ping, then the rest
	defer cancel()
	c := &conn{base: b, info: ProducerInfo{o.id}}
	if err := c.start(ctx, o); err != nil {
		if c.Producer != nil {
			c.Close()
		}
		failure := failID("connect", o.id, err)
		b.reportError(c.info, failure)
		return nil, failure
	}
	hookq.Call(b.hooks, onConnect, c.info)
	return c, nil
}

func (c *conn) start(ctx context.Context, o connOptions) (err error) {
	opts := []kgo.Opt{kgo.ProducerBatchCompression(compressions[c.cfg.Compression])}
	if c.cfg.DisableIdempotence {
		opts = append(opts, kgo.DisableIdempotentWrite())
	}
	if c.cfg.Acks == AcksLeader {
		opts = append(opts, kgo.RequiredAcks(kgo.LeaderAck()))
	}
	c.Producer, err = producer.New(producer.Config{
		Cluster: kafkax.Cluster(c.cluster), ID: o.id, TransactionTimeout: c.cfg.TransactionTimeout,
		ManualTopic: o.receipts, Logger: c.cfg.Logger,
	}, opts...)
	if err != nil {
		return err
	}
	// Initialising retries in silence; a ping says what is wrong.
	if err := c.cluster.ping(ctx, c.Client()); err != nil {
		return err
	}
	if o.resume != nil {
		if err := c.checkStillOwner(ctx, *o.resume); err != nil {
			return err
		}
	}
	if start := time.Now(); o.impatient {
		var stop func()
		ctx, stop = watch(ctx, func(ctx context.Context) error { return c.unfinished(ctx, o.id, start) })
		defer stop()
	}
	if err := c.Start(ctx); err != nil {
		return fmt.Errorf("%w: %w", errInitialising, cause(ctx, err))
	}
	c.first = c.Identity()
	return nil
}

// errInitialising marks a failure that may have raised the id's epoch.
var errInitialising = errors.New("initialise")

// checkStillOwner fails if the broker's epoch shows that another producer has
// had the id. It only looks: an InitProducerId that named the old identity would
// abort a successor's open transaction before the broker compared the epochs.
func (c *conn) checkStillOwner(ctx context.Context, old txn.Identity) error {
	id := c.info.TransactionalID
	described, err := kadm.NewClient(c.Client()).DescribeTransactions(ctx, id)
	now := described[id]
	if err = cmp.Or(err, now.Err); errors.Is(err, kerr.TransactionalIDNotFound) {
		return nil
	} else if kafkax.Unanswerable(ctx, c.Client(), kmsg.DescribeTransactions, err) {
		c.cfg.Logger.Warn("it is unknown whether another producer has taken the transactional id; taking it", "id", id, "error", err)
		return nil
	} else if err != nil {
		return err
	}
	protocol, err := transactionProtocol(ctx, c.Client())
	if err != nil {
		return err
	}
	// The end of this producer's last transaction may have raised the epoch:
	// any end under protocol 2, and a timeout under protocol 1.
	ended := strings.HasSuffix(now.State, "Abort") || protocol > 1 && strings.HasSuffix(now.State, "Commit")
	if now.ProducerID == old.ID && (now.ProducerEpoch == old.Epoch || now.ProducerEpoch == old.Epoch+1 && ended) {
		return nil
	}
	return kerr.ProducerFenced
}

func (c *conn) close() {
	c.closing.Do(func() {
		c.Close()
		hookq.Call(c.hooks, onDisconnect, c.info)
	})
}

func (c *conn) learn(topics map[string]*kafkax.Topic) error {
	for name, topic := range topics {
		if err := c.Learn(topic); err != nil {
			return fail(fmt.Sprintf("topic %q", name), err)
		}
	}
	return nil
}

// transact sends records, of which the first events are not receipts, as one
// transaction. If it returns an error the conn is spent, even if it committed.
func (c *conn) transact(ctx context.Context, records []*kgo.Record, events int) (committed bool, failure *Error) {
	start := time.Now()
	ctx, cancel := context.WithTimeout(ctx, c.cfg.SendTimeout)
	defer cancel()
	outcome, err := c.Transact(ctx, records, nil)
	if err != nil {
		failure = failID("send", c.info.TransactionalID, cause(ctx, err))
		c.commitUnsettled = outcome == txn.Unknown || errors.Is(err, txn.ErrEndedTwice)
	}
	switch outcome {
	case txn.Committed:
		hookq.Call(c.hooks, onPublished, PublishInfo{c.info, events, start, time.Now()})
		return true, failure
	case txn.Unknown:
		failure = failure.unsure()
	default:
		hookq.Call2(c.hooks, onTransactionAbort, c.info, error(failure))
	}
	c.failed(failure)
	return false, failure
}

func (c *conn) failed(err error) {
	c.topics.forget()
	c.reportError(c.info, err)
}
