package kafka

import (
	"errors"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/hookq"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/ferry/internal/member"
)

// consumerBacklog is how many bytes may wait for a partition's handler before
// fetching it pauses.
const consumerBacklog = 1 << 20

// A consumerPartition handles one partition's records on a goroutine of its own.
type consumerPartition struct {
	member.Assignment
	consumer *Consumer
	dead     *Sender

	wake    chan struct{}
	mu      sync.Mutex
	next    int64 // the offset that the next fetch should start at; negative if unknown
	waiting []*kgo.Record
	bytes   int
}

func (c *Consumer) newPartition(a member.Assignment, dead *Sender) *consumerPartition {
	p := &consumerPartition{Assignment: a, consumer: c, dead: dead, next: -1, wake: make(chan struct{}, 1)}
	a.Client.ResumeFetchPartitions(p.alone()) // a pause outlives an assignment
	hookq.Call2(c.hooks, func(h ConsumerHooks) func(string, int32) { return h.OnAssigned }, a.Topic, a.Partition)
	return p
}

func (p *consumerPartition) alone() map[string][]int32 {
	return map[string][]int32{p.Topic: {p.Partition}}
}

// add queues records without waiting.
func (p *consumerPartition) add(fetched kgo.FetchPartition) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.next < 0 {
		// Without a commit the offset is zero too, and nothing was missed.
		if committed := p.Client.CommittedOffsets()[p.Topic][p.Partition].Offset; committed > 0 {
			p.next = committed
		}
	}
	if err := member.Gap(fetched, p.next); err != nil {
		p.consumer.warn(fail(fmt.Sprintf("read topic %q, partition %d", p.Topic, p.Partition), err))
	}
	for _, r := range fetched.Records {
		p.waiting, p.next = append(p.waiting, r), r.Offset+1
		p.bytes += len(r.Key) + len(r.Value) + 256 // for headers and the record itself
	}
	if p.bytes >= consumerBacklog {
		p.Client.PauseFetchPartitions(p.alone())
	}
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

func (p *consumerPartition) take() []*kgo.Record {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bytes >= consumerBacklog {
		p.Client.ResumeFetchPartitions(p.alone())
	}
	records := p.waiting
	p.waiting, p.bytes = nil, 0
	return records
}

// Run implements [member.Worker].
func (p *consumerPartition) Run() error {
	defer hookq.Call2(p.consumer.hooks, func(h ConsumerHooks) func(string, int32) { return h.OnReleased }, p.Topic, p.Partition)
	for {
		select {
		case <-p.wake:
		case <-p.Working.Done():
			return nil
		}
		for _, r := range p.take() {
			if p.Working.Err() != nil || p.Owned.Err() != nil {
				return nil
			}
			if !r.Attrs.IsControl() {
				if settled, err := p.settle(r); !settled {
					return err
				}
			}
			p.Client.MarkCommitRecords(r)
		}
	}
}

// settle reports true once the record is handled or on the dead-letter topic.
func (p *consumerPartition) settle(r *kgo.Record) (bool, error) {
	c := p.consumer
	for attempt, failures := 1, 0; ; attempt++ {
		m := kafkax.Message(r)
		err := c.handler(p.Owned, m)
		if err == nil {
			return true, nil
		}
		if p.Owned.Err() != nil {
			return false, nil // the interruption is not the record's fault
		}
		info := FailureInfo{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, ID: m.ID, Attempt: attempt, Err: err}
		policy := PolicyRetry
		switch {
		case errors.Is(err, codec.ErrUnavailable):
		case errors.Is(err, ferry.ErrUndecodable):
			policy = c.cfg.OnUndecodable
		default:
			if failures++; failures >= c.cfg.Attempts {
				policy = c.cfg.OnFailure
			}
		}
		c.log.Warn("consumer could not handle a record", "topic", r.Topic, "partition", r.Partition, "offset", r.Offset,
			"id", m.ID, "attempt", attempt, "next", policy, "error", err)
		hookq.Call(c.hooks, func(h ConsumerHooks) func(FailureInfo) { return h.OnFailed }, info)

		switch {
		case policy == PolicyStop:
			return false, fmt.Errorf("kafka: group %q stopped at topic %q, partition %d, offset %d: %w", c.group, r.Topic, r.Partition, r.Offset, err)
		case policy == PolicyDeadLetter:
			return p.deadLetter(r, info), nil
		case !c.pause(p.Working, attempt):
			return false, nil
		}
	}
}

// deadLetter tries until Kafka has the record's copy, or the partition is given up.
func (p *consumerPartition) deadLetter(r *kgo.Record, info FailureInfo) bool {
	c := p.consumer
	letter := member.DeadLetter(c.cfg.DeadLetterTopic, c.group, r, info.Err)
	for failures := 1; ; failures++ {
		_, err := p.dead.SendBatch(p.Owned, letter)
		if err == nil {
			hookq.Call(c.hooks, func(h ConsumerHooks) func(FailureInfo) { return h.OnDeadLetter }, info)
			return true
		}
		c.warn(fmt.Errorf("dead letter of topic %q, partition %d, offset %d: %w", r.Topic, r.Partition, r.Offset, err))
		if !c.pause(p.Working, failures) {
			return false
		}
	}
}
