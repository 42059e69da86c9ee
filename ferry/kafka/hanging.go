package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/internal/backoff"
)

const hangingInterval = 10 * time.Second

// watchHanging reports an outbox's hanging transactions until the publisher closes.
// It ends none: the coordinator remembers only the outcome of an id's latest.
func (b *base) watchHanging(outbox ferry.Meta) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.watched[outbox.ID] || b.living.Err() != nil {
		return
	}
	b.watched[outbox.ID] = true
	b.watchers.Go(func() {
		warned := false
		for ok := true; ok; ok = backoff.Sleep(b.living, hangingInterval) {
			found, err := b.findHanging(b.living, outbox, b.topics.names())
			for _, hanging := range found {
				b.cfg.Logger.Error("read_committed consumers are stopped, and events may be lost or repeated", "error", hanging)
			}
			if err != nil && !warned && b.living.Err() == nil {
				b.cfg.Logger.Warn("cannot look everywhere for hanging transactions", "error", err)
			}
			warned = err != nil
		}
	})
}

// findHanging returns the lanes' transactions that a partition holds open though
// their coordinator has done with them. The error is for where it could not look.
func (b *base) findHanging(ctx context.Context, outbox ferry.Meta, topics []string) (found []error, unknown error) {
	ctx, cancel := context.WithTimeout(ctx, kafkax.AdminTimeout)
	defer cancel()
	admin := kadm.NewClient(b.admin)
	var listed kadm.TopicsSet
	for _, topic := range append(topics, b.receiptsTopic(outbox)) { // one at a time, as in openTransactions
		meta, err := kafkax.Metadata(ctx, b.admin, topic, false)
		if err = cmp.Or(err, kerr.ErrorForCode(meta.ErrorCode)); err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
			unknown = fmt.Errorf("the partitions of topic %q are unknown: %w", topic, err)
		}
		for _, p := range meta.Partitions {
			listed.Add(topic, p.Partition)
		}
	}
	before, err := openTransactions(ctx, admin, listed)
	unknown = errors.Join(unknown, err)
	if len(before) == 0 {
		return nil, unknown
	}
	prefix, err := b.cfg.resolveID(ctx)
	if err != nil {
		return nil, err
	}
	var ids []string
	for lane := range outbox.Lanes {
		ids = append(ids, withSpares(laneID(prefix, outbox, lane))...)
	}
	described, err := admin.DescribeTransactions(ctx, ids...)
	if err != nil {
		return nil, err
	}

	// A transaction that is open before and after was open while the coordinator spoke.
	after, err := openTransactions(ctx, admin, listed)
	for _, t := range described.Sorted() {
		if t.Err != nil && !errors.Is(t.Err, kerr.TransactionalIDNotFound) {
			err = fmt.Errorf("transactional id %q: %w", t.TxnID, t.Err)
		}
		for _, o := range before {
			if t.Err == nil && o.producer == t.ProducerID && slices.Contains(after, o) && !t.Topics.Lookup(o.topic, o.partition) {
				found = append(found, fmt.Errorf("a transaction of %q hangs in topic %q, partition %d, from offset %d", t.TxnID, o.topic, o.partition, o.offset))
			}
		}
	}
	return found, errors.Join(unknown, err)
}

type openTransaction struct {
	topic            string
	partition        int32
	producer, offset int64
}

// openTransactions returns those that it can see, and why it may have missed others.
func openTransactions(ctx context.Context, admin *kadm.Client, topics kadm.TopicsSet) (open []openTransaction, unknown error) {
	for _, t := range topics.Sorted() { // one at a time, since a missing right fails a whole request
		described, err := admin.DescribeProducers(ctx, kadm.TopicsList{t}.IntoSet())
		for _, p := range described.SortedPartitions() {
			if p.Err != nil {
				err = p.Err
			}
			for _, producer := range p.ActiveProducers {
				if producer.CurrentTxnStartOffset >= 0 {
					open = append(open, openTransaction{p.Topic, p.Partition, producer.ProducerID, producer.CurrentTxnStartOffset})
				}
			}
		}
		if err != nil {
			unknown = fmt.Errorf("the transactions in topic %q are unknown: %w", t.Topic, err)
		}
	}
	return open, unknown
}
