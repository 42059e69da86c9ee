package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/txn"
)

const abortTimeout = 2 * time.Second

// A conn is one initialised producer, from connect to its first failure.
type conn struct {
	*base
	wire   wire
	info   ProducerInfo
	writer *txn.Writer[*kgo.Record] // nil outside transactional mode
	closed sync.Once

	mu     sync.Mutex
	topics map[string]*topicInfo // as the client first saw them
}

// connOptions describe a producer. Without an id it is not transactional.
type connOptions struct {
	id       string
	receipts string

	// resume, if set, is an earlier identity of this producer. The connect
	// then fails as fenced if another has had the id since.
	resume *txn.Identity
}

func (b *base) connect(ctx context.Context, o connOptions) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*adminTimeout) // a ping, then the rest
	defer cancel()
	c := &conn{base: b, info: ProducerInfo{o.id}, topics: map[string]*topicInfo{}}
	if err := c.start(ctx, o); err != nil {
		if c.wire.client != nil {
			c.wire.client.Close()
		}
		failure := failID("connect", o.id, err)
		b.hooks.failed(c.info, failure)
		return nil, failure
	}
	b.hooks.connected(c.info)
	return c, nil
}

func (c *conn) start(ctx context.Context, o connOptions) (err error) {
	if c.wire.client, err = c.cluster.newClient(c.options(o)...); err != nil {
		return err
	}
	// Initialising retries in silence; a ping says what is wrong.
	if err := c.cluster.ping(ctx, c.wire.client); err != nil {
		return err
	}
	if o.id == "" {
		_, err = c.wire.Identity(ctx)
		return err
	}
	if o.resume != nil {
		if err := c.checkStillOwner(ctx, *o.resume); err != nil {
			return err
		}
	}
	if c.writer, err = txn.Start(ctx, &c.wire); err != nil {
		return fmt.Errorf("%w: %w", errInitialising, err)
	}
	return nil
}

// errInitialising marks a failure that may have raised the id's epoch.
var errInitialising = errors.New("initialise")

func (c *conn) options(o connOptions) []kgo.Opt {
	opts := []kgo.Opt{
		kgo.WithHooks(&c.wire),
		kgo.RecordPartitioner(keyPartitioner{o.receipts}),
		kgo.ProducerBatchMaxBytesFn(c.topicLimit),
		kgo.ProducerBatchCompression(compressions[c.cfg.Compression]),
		kgo.ManualFlushing(),
		kgo.MaxBufferedRecords(math.MaxInt32), // callers bound their batches
		kgo.StopProducerOnDataLossDetected(),
	}
	if o.id != "" {
		opts = append(opts, kgo.TransactionalID(o.id), kgo.TransactionTimeout(c.cfg.TransactionTimeout))
	}
	if c.cfg.DisableIdempotence {
		opts = append(opts, kgo.DisableIdempotentWrite())
	}
	if c.cfg.Acks == AcksLeader {
		opts = append(opts, kgo.RequiredAcks(kgo.LeaderAck()))
	}
	return opts
}

// checkStillOwner fails if the broker's epoch shows that another producer has
// had the id. It only looks: an InitProducerId that named the old identity would
// abort a successor's open transaction before the broker compared the epochs.
func (c *conn) checkStillOwner(ctx context.Context, old txn.Identity) error {
	id := c.info.TransactionalID
	described, err := kadm.NewClient(c.wire.client).DescribeTransactions(ctx, id)
	now := described[id]
	if err = cmp.Or(err, now.Err); errors.Is(err, kerr.TransactionalIDNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	protocol, err := transactionProtocol(ctx, c.wire.client)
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
	c.closed.Do(func() {
		c.wire.client.Close()
		c.hooks.disconnected(c.info)
	})
}

func (c *conn) topicLimit(topic string) int32 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if info := c.topics[topic]; info != nil {
		return int32(min(info.limit, 1<<30))
	}
	return defaultTopicLimit
}

var errTopicChanged = errors.New("it was recreated or its size limit changed, so the producer is replaced")

// adopt tells the client about topics. It fails if one has changed since the
// client met it, because franz-go keeps a topic's size limit for good.
func (c *conn) adopt(topics map[string]*topicInfo) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, now := range topics {
		switch was := c.topics[name]; {
		case now.unavailable != nil:
		case was == nil:
			c.topics[name] = now
		case was.limit != now.limit || was.id != now.id:
			return fail(fmt.Sprintf("topic %q", name), errTopicChanged)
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
	// A record that has been sent ignores its context; only closing stops it.
	defer context.AfterFunc(ctx, c.close)()

	outcome, err := c.writer.Send(ctx, records)
	if outcome == txn.Committed {
		c.hooks.published(PublishInfo{c.info, events, start, time.Now()})
	}
	if err == nil {
		return true, nil
	}
	failure = failID("send", c.info.TransactionalID, timedOut(ctx, err))
	switch {
	case outcome == txn.Committed:
		return true, failure
	case outcome == txn.Unknown, outcome == txn.Refused && !isRefusal(err):
		failure = failure.unsure()
	default:
		c.abort(ctx, failure)
	}
	c.failed(failure)
	return false, failure
}

// abort spares consumers the wait for the next producer, or for the transaction
// timeout. Nothing depends on whether it works.
func (c *conn) abort(ctx context.Context, cause *Error) {
	c.hooks.aborted(c.info, cause)
	if ctx.Err() != nil || errors.Is(cause, ferry.ErrFenced) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, abortTimeout)
	defer cancel()
	if err := c.wire.client.EndTransaction(ctx, kgo.TryAbort); err != nil {
		c.cfg.Logger.Debug("could not abort a transaction", "id", c.info.TransactionalID, "error", err)
	}
}

func (c *conn) failed(err error) {
	c.base.topics.forget()
	c.hooks.failed(c.info, err)
}

// timedOut names the end of ctx as the cause, where that closed the client.
func timedOut(ctx context.Context, err error) error {
	if ctx.Err() != nil && !errors.Is(err, ctx.Err()) && !isRefusal(err) {
		return fmt.Errorf("%w: %w", ctx.Err(), err)
	}
	return err
}
