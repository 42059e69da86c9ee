package flow

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// Stats is a flow's metrics at one moment. The counts start at zero and only
// grow.
type Stats struct {
	// Events, Timers, Emitted and DeadLetters count work that was flushed.
	Events, Timers, Emitted, DeadLetters int64

	// Flushes and Recoveries count those that succeeded.
	Flushes, Recoveries int64

	// Errors counts partitions' failures, and Fenced those of them in which
	// Kafka refused this member as the owner.
	Errors, Fenced int64

	// Partitions are those that this member holds, in order.
	Partitions []PartitionStats

	// Repeats counts the records that [Config].DropRepeats dropped, once flushed.
	Repeats int64

	// Misplaced counts the records whose key was seen to belong in another
	// partition. They are folded where they are, so that key's state is split.
	Misplaced int64
}

// PartitionStats describes one partition.
type PartitionStats struct {
	Partition int32

	// Ready is false until the state is recovered, and again after a failure.
	// While it is, Keys, Timers and Offset are zero.
	Ready bool

	// Keys counts the keys that have a state, and Timers the pending timers.
	Keys, Timers int

	// Offset is the first input's first record that is not in the snapshots.
	Offset int64

	// Lag is the distance from the snapshots to the end of the input, summed
	// over the inputs. The ends are looked up every second, whatever the fold
	// is doing. It is zero until the partition's first recovery.
	Lag int64

	// Folding is the call in progress. It is zero between calls.
	Folding Call

	// Err is the partition's last failure, until it flushes or has nothing to do.
	Err error

	// Failing is the call that Err came from, if it came from one. Its Since is
	// that of the first attempt.
	Failing Call
}

// A Call is one run of a fold's function, for a record or a timer.
type Call struct {
	// Topic, Offset and ID are the record's. Topic is empty for a timer.
	Topic  string
	Offset int64
	ID     string

	Key string

	// Timer is the timer's name.
	Timer string

	// Since is when the call began.
	Since time.Time
}

func (c Call) describe() string {
	if c.Topic == "" {
		return fmt.Sprintf("timer %.60q of key %.60q", c.Timer, c.Key)
	}
	return fmt.Sprintf("key %.60q at offset %d of topic %q", c.Key, c.Offset, c.Topic)
}

// Stats returns the flow's metrics. It is cheap, and safe to call at any time.
func (f *Flow) Stats() Stats {
	f.meter.mu.Lock()
	defer f.meter.mu.Unlock()
	s := f.meter.totals
	for _, g := range f.meter.partitions {
		s.Partitions = append(s.Partitions, g.read())
	}
	slices.SortFunc(s.Partitions, func(a, b PartitionStats) int { return cmp.Compare(a.Partition, b.Partition) })
	return s
}

type meter struct {
	mu         sync.Mutex
	totals     Stats
	partitions map[int32]*gauge
	trouble    error // why the flow has not started, or cannot see its input
}

// A gauge is what is known of a partition. It outlasts a tenure.
type gauge struct {
	stats       PartitionStats
	calls       *callWatch
	saved, ends []int64 // for each input
	failure     error
	failing     Call
}

func (g *gauge) read() PartitionStats {
	p := g.stats
	for i, saved := range g.saved {
		p.Lag += max(0, g.ends[i]-saved)
	}
	if p.Err, p.Failing = g.failure, g.failing; g.calls != nil {
		p.Folding = g.calls.current()
	}
	return p
}

func (m *meter) count(add func(*Stats)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	add(&m.totals)
}

// show lists a partition that has no tenure.
func (m *meter) show(p PartitionStats) {
	m.mu.Lock()
	defer m.mu.Unlock()
	g := cmp.Or(m.partitions[p.Partition], new(gauge))
	g.stats, g.calls, m.partitions[p.Partition] = p, nil, g
}

// update changes a partition's gauge, if it is listed.
func (m *meter) update(partition int32, change func(*gauge)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if g := m.partitions[partition]; g != nil {
		change(g)
	}
}

func (m *meter) setFailure(partition int32, err error) {
	failed, _ := errors.AsType[callError](err)
	m.update(partition, func(g *gauge) {
		again := failed.call
		if again.Since = g.failing.Since; again != g.failing || failed.error == nil {
			g.failing = failed.call
		}
		g.failure = err
	})
}

func (m *meter) setTrouble(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.trouble = err
}

func (m *meter) hide(partition int32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.partitions, partition)
}
