package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/internal/backoff"
)

// A partition is sick if it has no leader, or too few replicas in sync. A relay
// sets aside the events of its topic, as it does those of a missing one.
const (
	// sickAfter is how long that must last. An election takes less.
	sickAfter = 3 * time.Second

	// sameSickness is the longest gap between two sightings of one sickness.
	sameSickness = 10 * time.Second

	// lookEvery is how often a slow call looks for its cause.
	lookEvery = 500 * time.Millisecond

	// A refusal is believed for as long again as it has lasted, up to longestRefusal.
	longestRefusal = time.Minute

	anyPartition = -1
)

// A refusal is a sickness that a leader reported and metadata may not show,
// because min.insync.replicas is unknown. Only sending again tells if it has ended.
type refusal struct {
	kafkax.Sickness
	inSync int    // replicas, at the time
	id     string // of the transaction that met it, if any
}

func (r refusal) holds() bool { return time.Since(r.Seen) < min(r.Seen.Sub(r.Since), longestRefusal) }

func (r refusal) over(now *kafkax.Topic) bool {
	return now.InSync(r.Partition) > r.inSync || time.Since(r.Seen) > 5*longestRefusal
}

func sickError(s kafkax.Sickness) error {
	return &Error{Kind: ferry.ErrRetriable, Op: fmt.Sprintf("topic %q", s.Topic), Err: s}
}

// sickness says, from memory, why a partition takes no records, and whether
// that has outlasted an election.
func (c *topicCache) sickness(topic string, partition int32) (lasting bool, reason error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	k := c.known[topic]
	if k == nil {
		return false, nil
	}
	sick := slices.Clone(k.sick)
	for _, r := range k.refused {
		if r.holds() {
			sick = append(sick, r.Sickness)
		}
	}
	for _, s := range sick {
		if partition != anyPartition && s.Partition != partition {
			continue
		}
		if reason = sickError(s); s.Seen.Sub(s.Since) >= sickAfter {
			return true, reason
		}
	}
	return false, reason
}

// lastingSickness is for a call that is slow. It asks the cluster, and leaves
// a failure of that to the call itself.
func (c *topicCache) lastingSickness(ctx context.Context, topic string, partition int32) error {
	if _, err := c.get(ctx, topic, time.Now().Add(-lookEvery/2)); err == nil {
		if lasting, reason := c.sickness(topic, partition); lasting {
			return reason
		}
	}
	return nil
}

// awaitHealth returns at once for a topic that is healthy. Otherwise it waits
// until it is, or until its sickness has lasted.
func (c *topicCache) awaitHealth(ctx context.Context, topic string) (sick, err error) {
	for {
		if _, reason := c.sickness(topic, anyPartition); reason == nil {
			return nil, nil
		}
		if _, err := c.refresh(ctx, topic); err != nil {
			return nil, err
		}
		if lasting, reason := c.sickness(topic, anyPartition); lasting || reason == nil {
			return reason, nil
		}
		backoff.Sleep(ctx, lookEvery/5)
	}
}

func (c *topicCache) refusals(topic string) []refusal {
	c.mu.Lock()
	defer c.mu.Unlock()
	if k := c.known[topic]; k != nil {
		return slices.Clone(k.refused)
	}
	return nil
}

// noteRefusal remembers one that has lasted, or that was met before.
func (c *topicCache) noteRefusal(s kafkax.Sickness, id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	k := c.known[s.Topic]
	// Under protocol 2 a leader also gives this code when it cannot reach the
	// transaction's coordinator, which is no fault of the topic.
	if k == nil || (errors.Is(s, kerr.NotEnoughReplicas) && k.info.HasEnoughInSync(s.Partition)) {
		return
	}
	if i := slices.IndexFunc(k.refused, func(r refusal) bool { return r.SamePartition(s) }); i >= 0 {
		s.Since = k.refused[i].Since
		k.refused = slices.Delete(k.refused, i, i+1)
	}
	if s.Seen.Sub(s.Since) >= sickAfter {
		k.refused = append(k.refused, refusal{s, k.info.InSync(s.Partition), id})
	}
}

// suspectsFirst puts the records that may go to a partition that has refused in
// a part of their own. If it still does, the others are then not sent in vain.
func (c *topicCache) suspectsFirst(records []*kgo.Record, topics map[string]*kafkax.Topic) [][]*kgo.Record {
	refused := map[string][]refusal{}
	for name := range topics {
		if r := c.refusals(name); len(r) > 0 {
			refused[name] = r
		}
	}
	if len(refused) == 0 {
		return [][]*kgo.Record{records}
	}
	var suspects, rest []*kgo.Record
	for _, r := range records {
		if slices.ContainsFunc(refused[r.Topic], func(s refusal) bool {
			return r.Key == nil || s.Partition == partitionOf(r, max(1, len(topics[r.Topic].Partitions)))
		}) {
			suspects = append(suspects, r)
		} else {
			rest = append(rest, r)
		}
	}
	return [][]*kgo.Record{suspects, rest}
}

// partitionOf is where a record with a key goes in a topic with that many partitions.
func partitionOf(r *kgo.Record, partitions int) int32 {
	return int32(kgo.StickyKeyPartitioner(nil).ForTopic(r.Topic).Partition(r, partitions))
}

// A hopeless error is why [watch] ended a context.
type hopeless struct{ error }

// watch returns a context for a call that franz-go would retry until its timeout.
// While the call is slow, look runs now and then; its error ends the context.
func watch(ctx context.Context, look func(context.Context) error) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(lookEvery, func() {
		for ok := true; ok; ok = backoff.Sleep(ctx, lookEvery) {
			if err := look(ctx); err != nil {
				cancel(hopeless{err})
			}
		}
	})
	return ctx, func() {
		timer.Stop()
		cancel(nil)
	}
}

// cause replaces the error of a call that [watch] has cut short.
func cause(ctx context.Context, err error) error {
	if why, ok := context.Cause(ctx).(hopeless); ok && err != nil { //nolint:errorlint // it is never wrapped
		return why.error
	}
	return err
}
