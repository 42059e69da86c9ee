package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/consume"
	"github.com/ferry-outbox/ferry-go/ferry/internal/hookq"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
)

// consumerBacklog is how many bytes may wait for a partition's handler before
// fetching it pauses.
const consumerBacklog = 1 << 20

// A consumerPartition handles one partition's records on a goroutine of its own.
type consumerPartition struct {
	consumerPlace
	member *consumerMember
	client *kgo.Client

	// stop starts no further attempt; interrupt cancels the running one.
	stop, interrupt context.CancelFunc
	done            chan struct{}

	wake    chan struct{}
	mu      sync.Mutex
	next    int64 // the offset that the next fetch should start at; negative if unknown
	waiting []*kgo.Record
	bytes   int
}

func (m *consumerMember) start(client *kgo.Client, place consumerPlace) *consumerPartition {
	p := &consumerPartition{consumerPlace: place, member: m, client: client, next: -1, done: make(chan struct{}), wake: make(chan struct{}, 1)}
	var working, handling context.Context
	working, p.stop = context.WithCancel(m.active)
	handling, p.interrupt = context.WithCancel(context.WithoutCancel(m.active))
	client.ResumeFetchPartitions(p.alone()) // a pause outlives an assignment
	m.notify(func(o consumerObserver) { hookq.Call2(o.Queue, o.Hooks.OnAssigned, p.topic, p.partition) })
	go func() {
		defer close(p.done)
		defer p.interrupt()
		if err := p.work(working, handling); err != nil {
			m.fail(err)
		}
		m.notify(func(o consumerObserver) { hookq.Call2(o.Queue, o.Hooks.OnReleased, p.topic, p.partition) })
	}()
	return p
}

func (p *consumerPartition) alone() map[string][]int32 {
	return map[string][]int32{p.topic: {p.partition}}
}

// add queues records without waiting.
func (p *consumerPartition) add(fetched kgo.FetchPartition) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.next < 0 {
		// Without a commit the offset is zero too, and nothing was missed.
		if committed := p.client.CommittedOffsets()[p.topic][p.partition].Offset; committed > 0 {
			p.next = committed
		}
	}
	if err := consume.Gap(fetched, p.next); err != nil {
		p.member.warn(fail(fmt.Sprintf("read topic %q, partition %d", p.topic, p.partition), err))
	}
	for _, r := range fetched.Records {
		p.waiting, p.next = append(p.waiting, r), r.Offset+1
		p.bytes += len(r.Key) + len(r.Value) + 256 // for headers and the record itself
	}
	if p.bytes >= consumerBacklog {
		p.client.PauseFetchPartitions(p.alone())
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
		p.client.ResumeFetchPartitions(p.alone())
	}
	records := p.waiting
	p.waiting, p.bytes = nil, 0
	return records
}

func (p *consumerPartition) work(working, handling context.Context) error {
	for {
		select {
		case <-p.wake:
		case <-working.Done():
			return nil
		}
		for _, r := range p.take() {
			if working.Err() != nil {
				return nil
			}
			if !r.Attrs.IsControl() {
				if settled, err := p.settle(working, handling, r); !settled {
					return err
				}
			}
			p.client.MarkCommitRecords(r)
		}
	}
}

// settle reports true once the record is handled or on the dead-letter topic.
func (p *consumerPartition) settle(working, handling context.Context, r *kgo.Record) (bool, error) {
	c := p.member
	for attempt, failures := 1, 0; ; attempt++ {
		m := kafkax.Message(r)
		err := c.handler(handling, m)
		if err == nil {
			return true, nil
		}
		if handling.Err() != nil {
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
		c.notify(func(o consumerObserver) { hookq.Call(o.Queue, o.Hooks.OnFailed, info) })

		switch {
		case policy == PolicyStop:
			return false, fmt.Errorf("kafka: group %q stopped at topic %q, partition %d, offset %d: %w", c.group, r.Topic, r.Partition, r.Offset, err)
		case policy == PolicyDeadLetter:
			return p.bury(working, handling, r, info), nil
		case !c.pause(working, attempt):
			return false, nil
		}
	}
}

// bury tries until Kafka has the record's copy, or the partition is given up.
func (p *consumerPartition) bury(working, handling context.Context, r *kgo.Record, info FailureInfo) bool {
	c := p.member
	letter := consume.DeadLetter(c.cfg.DeadLetterTopic, c.group, r, info.Err)
	for failures := 1; ; failures++ {
		_, err := c.dead.SendBatch(handling, letter)
		if err == nil {
			c.notify(func(o consumerObserver) { hookq.Call(o.Queue, o.Hooks.OnDeadLetter, info) })
			return true
		}
		c.warn(fmt.Errorf("dead letter of topic %q, partition %d, offset %d: %w", r.Topic, r.Partition, r.Offset, err))
		if !c.pause(working, failures) {
			return false
		}
	}
}
