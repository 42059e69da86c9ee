package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// ConsumerStats is a consumer's metrics at one moment. The counts start at zero
// and only grow.
type ConsumerStats struct {
	// Handled counts the records for which the handler returned nil, and
	// DeadLetters those that were copied to the dead-letter topic.
	Handled, DeadLetters int64

	// Failures counts the handler's calls that failed, other than with
	// ferry.RetryAfter. Errors counts the trouble with Kafka that the consumer
	// rode out.
	Failures, Errors int64

	// Partitions are those that this member holds, by topic and number.
	Partitions []PartitionStats
}

// PartitionStats describes one partition of a consumer.
type PartitionStats struct {
	Topic     string
	Partition int32

	// Offset is where the next owner would start: every record before it is
	// finished. It is -1 until it is known.
	Offset int64

	// Lag is the distance from Offset to the end of what may be read. It stays
	// true, to within a few seconds, while a handler hangs or fetching is paused
	// or fails.
	Lag int64

	// Backlog counts the records that are fetched and not finished.
	Backlog int

	// Paused is set while the backlog is too large to fetch more.
	Paused bool

	// Failing is the record that has been failing for longest, and Running the
	// one that has been in its current call for longest. Either may be nil.
	Failing, Running *RecordStats
}

// RecordStats describes an unfinished record.
type RecordStats struct {
	Offset int64

	// ID is the event's.
	ID string

	// Since is when it first failed, or when its current call began.
	Since time.Time

	// Attempts counts the calls that it was in, a running one included.
	Attempts int

	// Err is its last failure, or nil.
	Err error
}

// Stats returns the consumer's metrics. It does no I/O, and is safe to call at
// any time.
func (c *Consumer) Stats() ConsumerStats {
	m := &c.meter
	s := ConsumerStats{Handled: m.handled.Load(), DeadLetters: m.deadLetters.Load(), Failures: m.failures.Load(), Errors: m.errors.Load()}
	for _, p := range m.held() {
		stats, _ := p.stats()
		s.Partitions = append(s.Partitions, stats)
	}
	return s
}

// Health returns nil if the consumer is in its group and reaches Kafka, no record
// is failing, and no call of the handler has run for [ConsumerConfig.SlowAfter].
// Otherwise it says what is wrong. A record that waits after [ferry.RetryAfter]
// counts only while its partition is paused. Health does no I/O.
//
// Alert on it. Do not make it a liveness probe: a restart mends no bad record.
func (c *Consumer) Health() error {
	if !c.running.Load() {
		return errors.New("kafka: consumer is not running")
	}
	c.meter.mu.Lock()
	problems := slices.Clone(c.meter.troubles[:])
	c.meter.mu.Unlock()
	for _, p := range c.meter.held() {
		s, failing := p.stats()
		describe := func(r *RecordStats, state string) string {
			return fmt.Sprintf("topic %q, partition %d, offset %d has been %s since %s", s.Topic, s.Partition, r.Offset, state, r.Since.UTC().Format(time.RFC3339))
		}
		if failing != nil {
			problems = append(problems, fmt.Errorf("%s: %w", describe(failing, "failing"), failing.Err))
		}
		if s.Running != nil && time.Since(s.Running.Since) >= c.cfg.SlowAfter {
			problems = append(problems, errors.New(describe(s.Running, "running")))
		}
	}
	if err := errors.Join(problems...); err != nil {
		return fmt.Errorf("kafka: consumer is not healthy: %w", err)
	}
	return nil
}

// stats also returns the failing record that Health reports, if there is one.
func (p *consumerPartition) stats() (s PartitionStats, unhealthy *RecordStats) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s = PartitionStats{Topic: p.Topic, Partition: p.Partition, Offset: p.schedule.position().Offset, Backlog: p.schedule.tasks, Paused: p.paused}
	if s.Offset >= 0 {
		s.Lag = max(p.end, p.schedule.end.Offset) - s.Offset
	}
	keepOldest := func(kept **RecordStats, t *task, since time.Time) {
		if !since.IsZero() && (*kept == nil || since.Before((*kept).Since)) {
			*kept = &RecordStats{Offset: t.record.Offset, ID: p.reader().Message(t.record).ID, Since: since, Attempts: t.attempts, Err: t.err}
		}
	}
	for t := p.schedule.oldest; t != nil; t = t.after {
		keepOldest(&s.Running, t, t.runningSince)
		keepOldest(&s.Failing, t, t.failingSince)
		if t.err != nil && (p.paused || !asksForRetry(t.err)) {
			keepOldest(&unhealthy, t, t.failingSince)
		}
	}
	return s, unhealthy
}

type topicPartition struct {
	topic     string
	partition int32
}

func (p *consumerPartition) key() topicPartition { return topicPartition{p.Topic, p.Partition} }

// A consumerChore is work with Kafka that can keep failing.
type consumerChore int

const (
	readingTopics consumerChore = iota
	joiningGroup
	findingStarts
	committingOffsets
	consumerChores
)

// A consumerMeter has a consumer's counts, its partitions and its troubles.
type consumerMeter struct {
	handled, deadLetters, failures, errors atomic.Int64

	mu         sync.Mutex
	partitions map[topicPartition]*consumerPartition
	troubles   [consumerChores]error
}

func (m *consumerMeter) hold(p *consumerPartition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.partitions == nil {
		m.partitions = map[topicPartition]*consumerPartition{}
	}
	m.partitions[p.key()] = p
}

func (m *consumerMeter) release(p *consumerPartition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.partitions, p.key())
}

func (m *consumerMeter) held() []*consumerPartition {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.SortedFunc(maps.Values(m.partitions), func(a, b *consumerPartition) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
}

// setTrouble notes how a chore last ended, and reports whether it began to fail.
func (m *consumerMeter) setTrouble(chore consumerChore, err error) (began bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	began, m.troubles[chore] = err != nil && m.troubles[chore] == nil, err
	return began
}

func (m *consumerMeter) clearTroubles() {
	m.mu.Lock()
	defer m.mu.Unlock()
	clear(m.troubles[:])
}
