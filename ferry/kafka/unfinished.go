package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/ferry/internal/txn"
)

// withSpares returns all the ids of a lane.
//
// A transaction that has touched a sick partition is decided but cannot end,
// since its marker cannot be written there. Until it does, its id can be neither
// used nor initialised. A lane then goes on under one of its spare ids.
func withSpares(id string) []string { return []string{id, id + "-1", id + "-2", id + "-3"} }

// unfinishedAfter is how long to wait for a marker whose partition shows no sickness.
const unfinishedAfter = 10 * time.Second

var errUnfinished = errors.New("its last transaction cannot end")

// unmarked returns the topics that a decided transaction still has to mark.
func (b *base) unmarked(ctx context.Context, id string) kadm.TopicsSet {
	ctx, cancel := context.WithTimeout(ctx, kafkax.AdminTimeout)
	defer cancel()
	described, err := kadm.NewClient(b.admin).DescribeTransactions(ctx, id)
	if err != nil || !strings.HasPrefix(described[id].State, "Prepare") {
		return nil // without an answer the caller waits, as for any slow broker
	}
	return described[id].Topics
}

// unfinished says why an id that has been waited for since then is unusable, or returns nil.
func (b *base) unfinished(ctx context.Context, id string, since time.Time) error {
	var reason error
	for _, t := range b.unmarked(ctx, id).Sorted() {
		for _, partition := range t.Partitions {
			if sick := b.topics.lastingSickness(ctx, t.Topic, partition); sick != nil {
				reason = fmt.Errorf("topic %q: %w", t.Topic, errors.Unwrap(sick))
			} else if reason == nil && time.Since(since) >= unfinishedAfter {
				reason = fmt.Errorf("topic %q: partition %d takes no marker: %w", t.Topic, partition, kerr.ConcurrentTransactions)
			}
		}
	}
	if reason == nil {
		return nil
	}
	return &Error{Kind: ferry.ErrRetriable, Op: fmt.Sprintf("transactional id %q", id), Err: fmt.Errorf("%w: %w", errUnfinished, reason)}
}

// renewRefusals goes on believing a refusal while the transaction that met it
// cannot end. Trying the partition again would only use up another id.
func (b *base) renewRefusals(ctx context.Context, topic string) {
	for _, r := range b.topics.refusals(topic) {
		if !r.holds() && r.id != "" && b.unmarked(ctx, r.id).Lookup(topic, r.Partition) {
			r.Seen = time.Now()
			b.topics.noteRefusal(r.Sickness, r.id)
		}
	}
}

// abandoned stands in for the fence while an id's transaction cannot end. It
// reports true only if no producer that was initialised with the id can commit again.
//
// That holds if the transaction is being aborted: its producer was fenced, or gave
// up and is spent. One that is committing may have a live producer that waits
// to send the next batch, unless this process has closed that very producer.
func (b *base) abandoned(ctx context.Context, id string) bool {
	ctx, cancel := context.WithTimeout(ctx, kafkax.AdminTimeout)
	defer cancel()
	brokers, err := kadm.NewClient(b.admin).ListBrokers(ctx)
	if err != nil {
		return false
	}
	// A deposed coordinator would describe the past, so all the others must deny being it.
	var answers []kmsg.DescribeTransactionsResponseTransactionState
	for _, broker := range brokers {
		req := kmsg.NewPtrDescribeTransactionsRequest()
		req.TransactionalIDs = []string{id}
		resp, err := req.RequestWith(ctx, b.admin.Broker(int(broker.NodeID)))
		if err != nil || len(resp.TransactionStates) != 1 {
			return false
		}
		if answer := resp.TransactionStates[0]; answer.ErrorCode != kerr.NotCoordinator.Code {
			answers = append(answers, answer)
		}
	}
	if len(answers) != 1 || answers[0].ErrorCode != 0 {
		return false
	}
	now := answers[0]
	b.mu.Lock()
	defer b.mu.Unlock()
	last, closed := b.closed[id]
	return now.State == "PrepareAbort" || now.State == "PrepareCommit" && closed && now.ProducerID == last.ID && now.ProducerEpoch <= last.Epoch
}

// noteClosed records the highest identity that a closed producer's commit can have.
func (c *conn) noteClosed() {
	last := c.Identity()
	if c.commitUnsettled && last != c.first { // under protocol 2 that commit raises the epoch
		last = txn.Identity{ID: last.ID, Epoch: last.Epoch + 1}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed[c.info.TransactionalID] = last
}

// connectLane connects under the first of a lane's ids that is usable.
func (b *base) connectLane(ctx context.Context, w writer) (c *conn, err error) {
	var first error
	for _, id := range withSpares(w.id) {
		if c, err = b.connect(ctx, connOptions{id: id, receipts: w.receipts, impatient: true}); !errors.Is(err, errUnfinished) {
			if err == nil && first != nil {
				b.cfg.Logger.Warn("a lane goes on under a spare transactional id", "id", id, "error", first)
			}
			return c, err
		}
		first = cmp.Or(first, err)
	}
	return nil, first
}
