package flow

import (
	"cmp"
	"maps"
	"slices"
	"sync"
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
}

// PartitionStats describes one partition.
type PartitionStats struct {
	Partition int32

	// Ready is false until the state is recovered, and again after a failure.
	// While it is, the fields below are zero.
	Ready bool

	// Keys counts the keys that have a state, and Timers the pending timers.
	Keys, Timers int

	// Offset is the first record that is not in the snapshots.
	Offset int64

	// Lag is the distance from Offset to the input's end, as last seen.
	Lag int64
}

// Stats returns the flow's metrics. It is cheap, and safe to call at any time.
func (f *Flow) Stats() Stats {
	f.meter.mu.Lock()
	defer f.meter.mu.Unlock()
	s := f.meter.totals
	s.Partitions = slices.SortedFunc(maps.Values(f.meter.partitions), func(a, b PartitionStats) int {
		return cmp.Compare(a.Partition, b.Partition)
	})
	return s
}

type meter struct {
	mu         sync.Mutex
	totals     Stats
	partitions map[int32]PartitionStats
}

func (m *meter) count(add func(*Stats)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	add(&m.totals)
}

func (m *meter) show(p PartitionStats) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.partitions[p.Partition] = p
}

func (m *meter) hide(partition int32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.partitions, partition)
}
