package kafka

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry/internal/hookq"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/ferry/internal/member"
)

// A consumerPartition runs one partition's schedule.
type consumerPartition struct {
	member.Assignment
	*consumerMember
	wake chan struct{}

	mu       sync.Mutex
	schedule *schedule
	identity topicIdentity
	stored   kgo.EpochOffset // the last commit; the offset is negative if there is none
	stamped  bool            // whether that commit has the identity
	end      int64           // of the log, as last seen
	paused   bool
	failure  error // of a record under PolicyStop
}

func (m *consumerMember) newPartition(a member.Assignment) *consumerPartition {
	p := &consumerPartition{
		Assignment: a, consumerMember: m, wake: make(chan struct{}, 1), stored: kgo.EpochOffset{Offset: -1},
		schedule: newSchedule(m.cfg.Concurrency, m.cfg.MaxBatch, m.cfg.MaxBacklog),
	}
	a.Client.ResumeFetchPartitions(p.alone()) // a pause outlives an assignment
	m.meter.hold(p)
	hookq.Call2(m.hooks, func(h ConsumerHooks) func(string, int32) { return h.OnAssigned }, a.Topic, a.Partition)
	return p
}

func (p *consumerPartition) alone() map[string][]int32 {
	return map[string][]int32{p.Topic: {p.Partition}}
}

func (p *consumerPartition) nudge() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// reader needs the lock.
func (p *consumerPartition) reader() kafkax.Reader {
	reader := p.cfg.reader()
	reader.TopicID, reader.Remade = p.identity.id, p.identity.remade
	return reader
}

// add queues records without waiting.
func (p *consumerPartition) add(fetched kgo.FetchPartition) {
	if p.cfg.Concurrency > 1 {
		for i, r := range fetched.Records {
			fetched.Records[i] = detach(r)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := member.Gap(fetched, p.schedule.end.Offset); err != nil {
		p.warn(fail(fmt.Sprintf("read topic %q, partition %d", p.Topic, p.Partition), err))
	}
	p.schedule.add(fetched.Records)
	if p.end = fetched.LastStableOffset; p.cfg.ReadUncommitted {
		p.end = fetched.HighWatermark
	}
	p.throttle()
	p.nudge()
}

// detach copies a record out of its fetch, all of which it would keep in memory
// for as long as its key is stuck.
func detach(r *kgo.Record) *kgo.Record {
	own := *r
	own.Key, own.Value, own.Headers = bytes.Clone(r.Key), bytes.Clone(r.Value), slices.Clone(r.Headers)
	for i, h := range own.Headers {
		own.Headers[i] = kgo.RecordHeader{Key: strings.Clone(h.Key), Value: bytes.Clone(h.Value)}
	}
	return &own
}

// throttle pauses or resumes fetching. It needs the lock.
func (p *consumerPartition) throttle() {
	if p.paused == p.schedule.full() {
		return
	}
	if p.paused = !p.paused; p.paused {
		p.Client.PauseFetchPartitions(p.alone())
	} else {
		p.Client.ResumeFetchPartitions(p.alone())
	}
}

// Run implements [member.Worker].
func (p *consumerPartition) Run() error {
	defer hookq.Call2(p.hooks, func(h ConsumerHooks) func(string, int32) { return h.OnReleased }, p.Topic, p.Partition)
	defer p.meter.release(p)
	if p.storeStart() {
		p.dispatch()
	}
	// The member waits for this, so it cannot land under a later assignment.
	p.commit(context.Background(), p.Client)
	return p.failure
}

// storeStart waits until the group has an offset for the partition. Without one
// the next owner would choose a start afresh, perhaps past a record that failed here.
func (p *consumerPartition) storeStart() bool {
	for failures := 0; ; {
		p.mu.Lock()
		known, stored := p.schedule.position().Offset >= 0, p.stored.Offset >= 0
		p.mu.Unlock()
		switch {
		case stored:
			return true
		case known:
			if failures > 0 && !p.pause(p.Working, failures) {
				return false
			}
			failures++
			p.commit(context.Background(), p.Client)
		default:
			select {
			case <-p.wake:
			case <-p.Working.Done():
				return false
			}
		}
	}
}

// dispatch starts a goroutine for each job that no running one takes, until
// Working ends. Then it waits for them.
func (p *consumerPartition) dispatch() {
	var workers sync.WaitGroup
	defer workers.Wait()
	for p.Working.Err() == nil {
		var delay <-chan time.Time
		p.mu.Lock()
		for j := p.next(); j != nil; j = p.next() {
			reader := p.reader()
			workers.Go(func() { p.work(j, reader) })
		}
		if due, ok := p.schedule.due(); ok && !p.halted() {
			delay = time.After(time.Until(due))
		}
		p.mu.Unlock()
		select {
		case <-p.wake:
		case <-delay:
		case <-p.Working.Done():
		}
	}
}

// halted and next need the lock.
func (p *consumerPartition) halted() bool {
	return p.Working.Err() != nil || p.Owned.Err() != nil
}

func (p *consumerPartition) next() job {
	if p.halted() {
		return nil
	}
	return p.schedule.next(time.Now())
}

// work runs j, and further jobs for as long as one is ready.
func (p *consumerPartition) work(j job, reader kafkax.Reader) {
	for j != nil {
		result := p.attempt(j, reader)
		p.mu.Lock()
		switch {
		case result.finished:
			p.schedule.finish(j)
			p.throttle()
		case result.split:
			p.schedule.split(j)
		default:
			if result.shrink {
				j.shrink()
			}
			p.schedule.retry(j, time.Now().Add(result.delay))
		}
		// Earlier records get time to finish, so that the group comes to rest at
		// the one that Run names.
		if result.stop != nil && p.schedule.stopAt(j[0]) {
			p.failure = result.stop
			timer := time.AfterFunc(p.cfg.StopTimeout, func() { p.leave(nil) })
			context.AfterFunc(p.Working, func() { timer.Stop() })
		}
		if p.schedule.stopped() {
			p.leave(nil) // now, so that StopTimeout runs for the other keys' handlers
		}
		if j = p.next(); !result.finished || p.schedule.canStart() {
			p.nudge()
		}
		p.mu.Unlock()
	}
}
