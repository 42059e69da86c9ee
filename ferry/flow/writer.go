package flow

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/ferry/internal/member"
	"github.com/ferry-outbox/ferry-go/ferry/internal/producer"
	"github.com/ferry-outbox/ferry-go/ferry/internal/txn"
)

// A writer is one partition's transactional producer. Its client also reads the
// snapshots and the input.
type writer struct {
	*Flow
	*producer.Producer
	id        string // the transactional.id
	partition int32
	owner     owner
	input     layout

	checkpoint *kgo.Record // of the last flush

	// spent is set by a transaction that committed but left the producer
	// unfit for another.
	spent error
}

// cachedFetch is a quarter of franz-go's default. Small records take several times
// their size once they are fetched, and would outweigh the keys that a cache keeps.
const cachedFetch = 256 << 10

// openWriter initialises the partition's transactional.id, which aborts the
// last owner's transaction and fences it.
func (f *Flow) openWriter(ctx context.Context, partition int32, o owner) (*writer, error) {
	w := &writer{Flow: f, id: fmt.Sprintf("%s-%d", f.cfg.TransactionalID, partition), partition: partition, owner: o}
	cluster := kafkax.Cluster(f.cluster)
	if f.cfg.Cache != nil {
		cluster.Options = append([]kgo.Opt{kgo.FetchMaxPartitionBytes(cachedFetch)}, cluster.Options...)
	}
	var err error
	w.Producer, err = producer.New(producer.Config{
		Cluster: cluster, ID: w.id, TransactionTimeout: f.cfg.FlushTimeout,
		ManualTopic: f.cfg.SnapshotTopic, Logger: f.log,
	}, kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	if err != nil {
		return nil, final(err)
	}
	if err := w.start(ctx); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

func (w *writer) start(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, w.cfg.FlushTimeout)
	defer cancel()
	if w.input, err = w.checkTopics(ctx, w.Client()); err != nil {
		return err
	}
	if err := w.Learn(w.input.snapshotTopic); err != nil {
		return err
	}
	if err := w.confirmOwner(ctx); err != nil {
		return err
	}
	if err := w.Start(ctx); err != nil {
		return kafkaError(fmt.Sprintf("initialise transactional id %q", w.id), err)
	}
	return nil
}

func (w *writer) snapshotRecord(key string, value []byte) *kgo.Record {
	return &kgo.Record{Topic: w.cfg.SnapshotTopic, Partition: w.partition, Key: []byte(key), Value: value}
}

// deadLetter returns a copy of r that the dead-letter topic will take.
func (w *writer) deadLetter(ctx context.Context, r *kgo.Record, cause error) (ferry.Message, error) {
	name := w.cfg.DeadLetterTopic
	if err := w.learnTopics(ctx, []*kgo.Record{{Topic: name}}); err != nil {
		return ferry.Message{}, err
	}
	topic := w.Known(name)
	return member.FitDeadLetter(member.DeadLetter(name, w.group, r, cause), topic.Limit, topic.Compacted), nil
}

// barrier commits a record at the end of the snapshots and returns its offset.
// Unlike a high watermark, a deposed leader cannot understate it, and a reader
// is sure to reach it.
func (w *writer) barrier(ctx context.Context) (int64, error) {
	barrier := w.snapshotRecord(barrierKey, nil)
	if err := w.transact(ctx, []*kgo.Record{barrier}, nil); err != nil {
		return 0, err
	}
	return barrier.Offset, w.spent
}

// flush commits records, the checkpoint and the checkpoint's offset together.
// The checkpoint also keeps the transaction from being empty, which the client
// would never end.
func (w *writer) flush(ctx context.Context, records []*kgo.Record, c checkpoint) error {
	w.checkpoint = w.snapshotRecord(checkpointKey, c.encode())
	return w.transact(ctx, append(records, w.checkpoint), func(ctx context.Context) error { return w.sendOffset(ctx, c) })
}

// storeStart commits a checkpoint that says where the input begins. No offset
// goes with it to bring the group's fence, so the group is asked once the record
// is in the log: any successor's records then come after it.
func (w *writer) storeStart(ctx context.Context, c checkpoint) error {
	return w.transact(ctx, []*kgo.Record{w.snapshotRecord(checkpointKey, c.encode())}, w.confirmOwner)
}

func (w *writer) transact(ctx context.Context, records []*kgo.Record, beforeCommit func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, w.cfg.FlushTimeout)
	defer cancel()
	if err := w.learnTopics(ctx, records); err != nil {
		return err
	}
	outcome, err := w.Transact(ctx, records, len(records)-1, beforeCommit)
	if err == nil {
		return nil
	}
	if failed, ok := errors.AsType[*producer.RecordError](err); ok {
		err = fmt.Errorf("key %.60q, %d bytes: %w", failed.Record.Key, len(failed.Record.Value), err)
	}
	if err = kafkaError(fmt.Sprintf("write as %q", w.id), err); outcome == txn.Committed {
		w.spent, err = err, nil
	}
	return err
}

// learnTopics looks up the size limit of each topic that is new to the producer.
// A batch over the limit would fail sound records.
func (w *writer) learnTopics(ctx context.Context, records []*kgo.Record) error {
	for i, r := range records {
		if (i > 0 && r.Topic == records[i-1].Topic) || w.Known(r.Topic) != nil {
			continue
		}
		topic, err := kafkax.Describe(ctx, w.Client(), r.Topic, kafkax.MayCreate(w.Client()))
		if err == nil {
			err = cmp.Or(topic.Unavailable, w.Learn(topic))
		}
		if err != nil {
			return kafkaError(fmt.Sprintf("topic %q", r.Topic), err)
		}
	}
	return nil
}
