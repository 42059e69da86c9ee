// Package producer is the one Kafka producer of the relay, the Sender and the
// flow. It runs the rules of package txn over a franz-go client.
package producer

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/ferry/internal/txn"
)

const abortTimeout = 2 * time.Second

// Config describes a producer.
type Config struct {
	Cluster kafkax.Cluster

	// ID is the transactional.id. Without one there are no transactions.
	ID                 string
	TransactionTimeout time.Duration

	// Records for ManualTopic keep the partition that they were given.
	// Others are placed by key, unless AllManual is set.
	ManualTopic string
	AllManual   bool

	Logger *slog.Logger
}

// A Producer lasts from its start to its first failure. Close it after that.
type Producer struct {
	cfg    Config
	wire   wire
	log    refusalLog
	writer *txn.Writer[*kgo.Record]
	closed sync.Once

	mu     sync.Mutex
	topics map[string]*kafkax.Topic // as the client first saw them
}

// New returns a producer, without any I/O. opts are added to its client's.
func New(cfg Config, opts ...kgo.Opt) (*Producer, error) {
	p := &Producer{cfg: cfg, topics: map[string]*kafkax.Topic{}}
	p.log.user = cfg.Cluster.Logger()
	opts = append(opts,
		kgo.WithHooks(&p.wire, &p.log),
		kgo.WithLogger(&p.log),
		kgo.RecordPartitioner(keyPartitioner{cfg.ManualTopic, cfg.AllManual}),
		kgo.ProducerBatchMaxBytesFn(p.limit),
		kgo.ManualFlushing(),
		kgo.MaxBufferedRecords(math.MaxInt32), // callers bound their batches
		kgo.StopProducerOnDataLossDetected(),
	)
	if cfg.ID != "" {
		opts = append(opts, kgo.TransactionalID(cfg.ID), kgo.TransactionTimeout(cfg.TransactionTimeout))
	}
	var err error
	if p.wire.client, err = kgo.NewClient(cfg.Cluster.ClientOptions(opts...)...); err != nil {
		return nil, err
	}
	return p, nil
}

// Client is for requests and fetches. Records go through the Producer.
func (p *Producer) Client() *kgo.Client { return p.wire.client }

// Coordinator is the broker that ended the last transaction; there must have been
// one. A request to it needs no connection that the next transaction does not.
func (p *Producer) Coordinator() *kgo.Broker {
	return p.wire.client.Broker(int(p.wire.coordinator.Load()))
}

// Start initialises the producer, which fences earlier ones with its id.
func (p *Producer) Start(ctx context.Context) (err error) {
	p.writer, err = txn.Start(ctx, &p.wire)
	return err
}

// Identity is the one that the next transaction is sent under.
func (p *Producer) Identity() txn.Identity { return p.writer.Identity() }

// Close may be called more than once.
func (p *Producer) Close() { p.closed.Do(p.wire.client.Close) }

// Known returns what [Producer.Learn] was first told of a topic, or nil.
func (p *Producer) Known(topic string) *kafkax.Topic {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.topics[topic]
}

func (p *Producer) limit(topic string) int32 {
	if t := p.Known(topic); t != nil {
		return int32(min(t.Limit, 1<<30))
	}
	return kafkax.DefaultLimit
}

// Learn tells the client a topic's size limit, before its first record. It fails
// if the topic has changed since then, because franz-go keeps a limit for good.
func (p *Producer) Learn(t *kafkax.Topic) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch was := p.topics[t.Name]; {
	case t.Unavailable != nil:
	case was == nil:
		p.topics[t.Name] = t
	case was.Limit != t.Limit || was.ID != t.ID:
		return errors.New("it was recreated or its size limit changed, so the producer is replaced")
	}
	return nil
}

// Send produces records outside a transaction, and stops at the first failure.
func (p *Producer) Send(ctx context.Context, records []*kgo.Record) error {
	defer p.log.listen()()
	return p.explain(ctx, p.wire.Produce(ctx, records, func(txn.Identity) {}))
}

// SendEach produces records outside a transaction, and calls done with the
// result of each. If it returns an error, some were left without a result.
func (p *Producer) SendEach(ctx context.Context, records []*kgo.Record, done func(*kgo.Record, error)) error {
	defer p.log.listen()()
	return p.explain(ctx, p.wire.produceEach(ctx, ctx, records, done))
}

// Transact sends records as one transaction; see [txn.Writer.Send]. The outcome
// is Committed, Uncommitted or Unknown. After an error the producer is spent,
// even if it committed.
func (p *Producer) Transact(ctx context.Context, records []*kgo.Record, last int, beforeCommit func(context.Context) error) (txn.Outcome, error) {
	// A record that has been sent ignores its context; only closing stops it.
	defer context.AfterFunc(ctx, p.Close)()
	defer p.log.listen()()

	outcome, err := p.writer.Send(ctx, records, last, beforeCommit)
	if err == nil {
		return outcome, nil
	}
	switch {
	case outcome == txn.Refused && !kafkax.IsRefusal(err):
		outcome = txn.Unknown
	case outcome == txn.Refused, outcome == txn.Uncommitted:
		outcome = txn.Uncommitted
		p.abort(ctx, err)
	}
	return outcome, p.explain(ctx, kafkax.TimedOut(ctx, err))
}

// abort spares readers the wait for the next producer, or for the transaction's
// timeout. Nothing depends on whether it works.
func (p *Producer) abort(ctx context.Context, cause error) {
	if ctx.Err() != nil || errors.Is(kafkax.Kind(cause), ferry.ErrFenced) {
		return // the client is closed, or the fence has aborted the transaction
	}
	ctx, cancel := context.WithTimeout(ctx, abortTimeout)
	defer cancel()
	if err := p.wire.client.EndTransaction(ctx, kgo.TryAbort); err != nil {
		p.cfg.Logger.Warn("could not abort a transaction; readers wait for the next producer, or for its timeout", "id", p.cfg.ID, "error", err)
	}
}
