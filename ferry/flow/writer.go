package flow

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/consume"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/ferry/internal/txn"
)

const abortTimeout = 2 * time.Second

// A writer is one partition's transactional producer, from its initialisation
// to its first failure. Its client also reads the snapshots and the input.
type writer struct {
	*Flow
	id        string // the transactional.id
	partition int32
	owner     owner
	input     consume.Topic

	client  *kgo.Client
	closed  sync.Once
	txn     *txn.Writer[*kgo.Record]
	limits  sync.Map     // from a topic's name to its size limit, an int32
	endTxns atomic.Int64 // EndTxn requests written, even in part

	// offset goes with the open transaction, unless it is noOffset. If sending
	// it fails, refusal says why, and no commit follows.
	offset  int64
	refusal error

	// spent is set by a transaction that committed but left the producer
	// unfit for another.
	spent error
}

// openWriter initialises the partition's transactional.id, which aborts the
// last owner's transaction and fences it.
func (f *Flow) openWriter(ctx context.Context, partition int32, o owner) (*writer, error) {
	w := &writer{Flow: f, id: fmt.Sprintf("%s-%d", f.cfg.TransactionalID, partition), partition: partition, owner: o}
	var err error
	w.client, err = kgo.NewClient(kafkax.Cluster(f.cluster).ClientOptions(
		kgo.TransactionalID(w.id),
		kgo.TransactionTimeout(f.cfg.FlushTimeout),
		kgo.WithHooks(w),
		kgo.RecordPartitioner(partitioner{f.cfg.SnapshotTopic}),
		kgo.ProducerBatchMaxBytesFn(w.limit),
		kgo.StopProducerOnDataLossDetected(),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(),
	)...)
	if err != nil {
		return nil, final(err)
	}
	if err := w.start(ctx); err != nil {
		w.close()
		return nil, err
	}
	return w, nil
}

func (w *writer) start(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, w.cfg.FlushTimeout)
	defer cancel()
	if w.input, err = w.checkTopics(ctx, w.client); err != nil {
		return err
	}
	if err := w.confirmOwner(ctx); err != nil {
		return err
	}
	if w.txn, err = txn.Start(ctx, w); err != nil {
		return kafkaError(fmt.Sprintf("initialise transactional id %q", w.id), err)
	}
	return nil
}

func (w *writer) close() { w.closed.Do(w.client.Close) }

func (w *writer) snapshotRecord(key string, value []byte) *kgo.Record {
	return &kgo.Record{Topic: w.cfg.SnapshotTopic, Partition: w.partition, Key: []byte(key), Value: value}
}

// barrier commits a record at the end of the snapshots and returns its offset.
// Unlike a high watermark, a deposed leader cannot understate it, and a reader
// is sure to reach it.
func (w *writer) barrier(ctx context.Context) (int64, error) {
	barrier := w.snapshotRecord(barrierKey, nil)
	if err := w.transact(ctx, []*kgo.Record{barrier}, noOffset); err != nil {
		return 0, err
	}
	return barrier.Offset, w.spent
}

// flush commits records, the checkpoint and the checkpoint's offset together.
// The checkpoint also keeps the transaction from being empty, which the client
// would never end.
func (w *writer) flush(ctx context.Context, records []*kgo.Record, c checkpoint) error {
	return w.transact(ctx, append(records, w.snapshotRecord(checkpointKey, c.encode())), c.Offset)
}

func (w *writer) transact(ctx context.Context, records []*kgo.Record, offset int64) error {
	ctx, cancel := context.WithTimeout(ctx, w.cfg.FlushTimeout)
	defer cancel()
	// A record that has been sent ignores its context; only closing stops it.
	defer context.AfterFunc(ctx, w.close)()

	op := fmt.Sprintf("write as %q", w.id)
	if err := w.learnLimits(ctx, records); err != nil {
		return err
	}
	w.offset = offset
	outcome, err := w.txn.Send(ctx, records)
	if w.refusal != nil {
		outcome, err = txn.Uncommitted, w.refusal
	}
	switch {
	case err == nil:
		return nil
	case outcome == txn.Committed:
		w.spent = kafkaError(op, err)
		return nil
	case ctx.Err() != nil:
		err = fmt.Errorf("%w: %w", ctx.Err(), err)
	case outcome == txn.Uncommitted:
		w.abort(ctx, err)
	}
	return kafkaError(op, err)
}

// abort spares readers the wait for the next producer, or for the transaction's
// timeout. Nothing depends on whether it works.
func (w *writer) abort(ctx context.Context, cause error) {
	if errors.Is(kafkax.Kind(cause), ferry.ErrFenced) {
		return // by epoch, which has aborted it already
	}
	ctx, cancel := context.WithTimeout(ctx, abortTimeout)
	defer cancel()
	if err := w.client.EndTransaction(ctx, kgo.TryAbort); err != nil {
		w.log.Debug("could not abort a transaction", "id", w.id, "error", err)
	}
}

// Identity implements [txn.Wire].
func (w *writer) Identity(ctx context.Context) (txn.Identity, error) {
	id, epoch, err := w.client.ProducerID(ctx)
	return txn.Identity{ID: id, Epoch: epoch}, err
}

// Begin implements [txn.Wire].
func (w *writer) Begin() error { return w.client.BeginTransaction() }

// Produce implements [txn.Wire].
func (w *writer) Produce(ctx context.Context, records []*kgo.Record, acked func(txn.Identity)) error {
	var failed *kgo.ProduceResult
	for _, result := range w.client.ProduceSync(ctx, records...) {
		r := result.Record
		if result.Err == nil {
			acked(txn.Identity{ID: r.ProducerID, Epoch: r.ProducerEpoch})
		} else if failed == nil || len(r.Value) > len(failed.Record.Value) {
			failed = &result // one that is too large fails its neighbours too
		}
	}
	if failed != nil {
		r := failed.Record
		return fmt.Errorf("topic %q, key %.60q, %d bytes: %w", r.Topic, r.Key, len(r.Value), failed.Err)
	}
	return nil
}

// Commit implements [txn.Wire]. The offset goes first, and only once Kafka has
// taken every record.
func (w *writer) Commit(ctx context.Context) (requests int, err error) {
	if w.offset != noOffset {
		if w.refusal = w.sendOffset(ctx); w.refusal != nil {
			return 0, w.refusal
		}
	}
	before := w.endTxns.Load()
	err = w.client.EndTransaction(ctx, kgo.TryCommit)
	return int(w.endTxns.Load() - before), err
}

// OnBrokerWrite implements [kgo.HookBrokerWrite].
func (w *writer) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key == kmsg.EndTxn.Int16() {
		w.endTxns.Add(1)
	}
}

// A partitioner leaves snapshots in the partition that they were given, and
// places other records by key, as a relay does.
type partitioner struct{ snapshotTopic string }

func (p partitioner) ForTopic(topic string) kgo.TopicPartitioner {
	if topic == p.snapshotTopic {
		return kgo.ManualPartitioner().ForTopic(topic)
	}
	return kgo.StickyKeyPartitioner(nil).ForTopic(topic)
}
