package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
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

	// timedOut, if set, tells whether a fence was only the end of the transaction's time.
	timedOut func(context.Context) bool

	first           txn.Identity // at the start
	commitUnsettled bool         // a commit was sent, and the identity has not followed it
}

// connOptions describe a producer. Without an id it is not transactional.
type connOptions struct {
	id       string
	receipts string

	// timeout, unless it is zero, replaces [Config.TransactionTimeout].
	timeout time.Duration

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
		failure := b.afterLogin(failID("connect", o.id, err))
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
		Cluster: kafkax.Cluster(c.cluster), ID: o.id, TransactionTimeout: cmp.Or(o.timeout, c.cfg.TransactionTimeout),
		ManualTopic: o.receipts, Logger: c.cfg.Logger,
	}, opts...)
	if err != nil {
		return err
	}
	// Initialising retries in silence; a ping says what is wrong.
	if err := c.cluster.ping(ctx, c.Client()); err != nil {
		return err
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
func (c *conn) transact(ctx context.Context, records []*kgo.Record, events int, timeout time.Duration) (committed bool, failure *Error) {
	start := time.Now()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	outcome, err := c.Transact(ctx, records, min(events, len(records)-1), nil)
	if err != nil {
		failure = failID("send", c.info.TransactionalID, cause(ctx, err))
		if errors.Is(failure, ferry.ErrFenced) && c.timedOut != nil && c.timedOut(ctx) {
			failure = &Error{Kind: ferry.ErrRetriable, Op: failure.Op, Err: fmt.Errorf("the transaction outlasted its timeout: %w", err)}
		}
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
