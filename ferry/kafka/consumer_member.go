package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/consume"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
)

// A consumerMember is one Run of a Consumer. It polls, and hands each
// partition's records to that partition's goroutine.
type consumerMember struct {
	*Consumer
	dead *Sender

	// active ends when Run should.
	active context.Context
	stop   context.CancelFunc

	mu         sync.Mutex
	partitions map[consumerPlace]*consumerPartition
	failure    error
}

type consumerPlace struct {
	topic     string
	partition int32
}

func (c *Consumer) runMember(ctx context.Context, dead *Sender) error {
	m := &consumerMember{Consumer: c, dead: dead, partitions: map[consumerPlace]*consumerPartition{}}
	m.active, m.stop = context.WithCancel(ctx)
	defer m.stop()
	client, leave, err := consume.Join(m.options(c))
	if err != nil {
		return fail("make a client", err)
	}
	for m.active.Err() == nil {
		// A rebalance waits for this hand-over only, never for a handler.
		fetches := client.PollFetches(m.active)
		fetches.EachPartition(m.dispatch)
		client.AllowRebalance()
	}

	m.mu.Lock()
	held := slices.Collect(maps.Values(m.partitions))
	m.mu.Unlock()
	m.finish(held)
	leave() // which revokes the partitions, and so commits them

	m.mu.Lock()
	defer m.mu.Unlock()
	return m.failure
}

func (m *consumerMember) options(c *Consumer) []kgo.Opt {
	isolation := kgo.ReadCommitted()
	if c.cfg.ReadUncommitted {
		isolation = kgo.ReadUncommitted()
	}
	return consume.Options(kafkax.Cluster(c.cluster), c.group, c.cfg.GroupOptions,
		kgo.ConsumeTopics(c.topics...),
		kgo.FetchIsolationLevel(isolation),
		kgo.KeepControlRecords(), // so that the offset passes them, and lag reaches zero
		kgo.BlockRebalanceOnPoll(),
		kgo.AutoCommitMarks(),
		kgo.AutoCommitCallback(m.committed),
		kgo.OnPartitionsAssigned(m.assigned),
		kgo.OnPartitionsRevoked(m.revoked),
		kgo.OnPartitionsLost(m.lost),
	)
}

func (m *consumerMember) dispatch(fetched kgo.FetchTopicPartition) {
	if err := fetched.Err; err != nil && m.active.Err() == nil {
		op := fmt.Sprintf("take part in group %q", m.group)
		if fetched.Topic != "" {
			op = fmt.Sprintf("read topic %q", fetched.Topic)
		}
		if failure := (&Error{Kind: consume.Kind(err), Op: op, Err: err}); errors.Is(failure, ferry.ErrFatal) {
			m.fail(failure)
		} else {
			m.warn(failure)
		}
	}
	if len(fetched.Records) == 0 {
		return
	}
	for _, p := range m.find(map[string][]int32{fetched.Topic: {fetched.Partition}}) {
		p.add(fetched.FetchPartition)
	}
}

// fail ends Run, which returns the first failure.
func (m *consumerMember) fail(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.failure == nil {
		m.failure = err
	}
	m.stop()
}

func (m *consumerMember) assigned(_ context.Context, client *kgo.Client, assigned map[string][]int32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for topic, partitions := range assigned {
		for _, partition := range partitions {
			if place := (consumerPlace{topic, partition}); m.active.Err() == nil && m.partitions[place] == nil {
				m.partitions[place] = m.start(client, place)
			}
		}
	}
}

func (m *consumerMember) revoked(ctx context.Context, client *kgo.Client, revoked map[string][]int32) {
	m.finish(m.find(revoked))
	ctx, cancel := context.WithTimeout(ctx, consume.Patience)
	defer cancel()
	if err := client.CommitMarkedOffsets(ctx); err != nil {
		m.warn(fail("commit offsets", err))
	}
}

func (m *consumerMember) lost(_ context.Context, _ *kgo.Client, lost map[string][]int32) {
	partitions := m.find(lost)
	for _, p := range partitions {
		p.stop()
		p.interrupt()
	}
	m.finish(partitions)
}

func (m *consumerMember) committed(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, resp *kmsg.OffsetCommitResponse, err error) {
	if err == nil {
		for _, topic := range resp.Topics {
			for _, p := range topic.Partitions {
				if err == nil {
					err = kerr.ErrorForCode(p.ErrorCode)
				}
			}
		}
	}
	if err != nil && !errors.Is(err, context.Canceled) {
		m.warn(fail("commit offsets", err))
	}
}

func (m *consumerMember) find(places map[string][]int32) (found []*consumerPartition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for topic, partitions := range places {
		for _, partition := range partitions {
			if p := m.partitions[consumerPlace{topic, partition}]; p != nil {
				found = append(found, p)
			}
		}
	}
	return found
}

// finish stops partitions and waits for their handlers, so that none runs
// beside the next owner's.
func (m *consumerMember) finish(partitions []*consumerPartition) {
	for _, p := range partitions {
		p.stop()
		defer time.AfterFunc(m.cfg.StopTimeout, p.interrupt).Stop()
	}
	for _, p := range partitions {
		<-p.done
		m.mu.Lock()
		delete(m.partitions, p.consumerPlace)
		m.mu.Unlock()
	}
}
