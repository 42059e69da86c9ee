package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/internal/backoff"
)

const (
	hangingInterval = 10 * time.Second

	// An outbox is watched for this long after its last transaction can have ended.
	// While a partition cannot be seen, as one without a leader, it is hangingUnseen.
	hangingAfter  = time.Minute
	hangingUnseen = time.Hour
)

// watchHanging reports the hanging transactions of an outbox that sent at the given
// time: at least once, and then for as long as it may have one. One watcher serves all
// outboxes. It ends no transaction: the coordinator remembers only the outcome of an
// id's latest.
func (b *base) watchHanging(outbox ferry.Meta, used time.Time) {
	if !b.skipsMarkers.Load() {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.watched) == 0 && b.living.Err() == nil {
		b.watchers.Go(b.reportHanging)
	}
	if last, ok := b.watched[outbox]; !ok || used.After(last) {
		b.watched[outbox] = used
	}
}

func (b *base) reportHanging() {
	for warned, more := false, true; more; {
		b.mu.Lock()
		outboxes := slices.Collect(maps.Keys(b.watched))
		b.mu.Unlock()
		found, err := b.findHanging(b.living, b.topics.names(), outboxes...)
		for _, hanging := range found {
			b.cfg.Logger.Error("read_committed consumers are stopped, and events may be lost or repeated", "error", hanging)
		}
		if err != nil && !warned && b.living.Err() == nil {
			b.cfg.Logger.Warn("cannot look everywhere for hanging transactions", "error", err)
		}
		warned = err != nil
		more = backoff.Sleep(b.living, hangingInterval) && (len(found) > 0 || b.forgetQuiet(outboxes, warned))
	}
}

// forgetQuiet stops watching those of the outboxes that have not sent for long, and
// reports whether any are left.
func (b *base) forgetQuiet(outboxes []ferry.Meta, unseen bool) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, outbox := range outboxes {
		if unseen && b.watched[outbox].IsZero() {
			b.watched[outbox] = time.Now()
		}
		if quiet := time.Since(b.watched[outbox]) - b.cfg.TransactionTimeout; quiet > hangingUnseen || quiet > hangingAfter && !unseen {
			delete(b.watched, outbox)
		}
	}
	return len(b.watched) > 0
}

// findHanging returns the lanes' transactions that a partition holds open though
// their coordinator has done with them. The error is for where it could not look.
func (b *base) findHanging(ctx context.Context, topics []string, outboxes ...ferry.Meta) (found []error, unknown error) {
	ctx, cancel := context.WithTimeout(ctx, kafkax.AdminTimeout)
	defer cancel()
	admin := kadm.NewClient(b.admin)
	var listed kadm.TopicsSet
	for _, outbox := range outboxes {
		topics = append(topics, b.receiptsTopic(outbox))
	}
	slices.Sort(topics)
	for _, topic := range slices.Compact(topics) { // one at a time, as in openTransactions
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
	for _, outbox := range outboxes {
		for lane := range outbox.Lanes {
			ids = append(ids, withSpares(laneID(prefix, outbox, lane))...)
		}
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
