package flow

import (
	"fmt"
	"hash/maphash"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	sampleBits = 16
	sampleMask = 1<<sampleBits - 1

	// convincingRun new keys in a row are not where Kafka's default partitioner
	// puts them by chance.
	convincingRun = 64
)

// A placement notices keys that are not in the partition of their other
// records. It can tell in two ways: this member has lately seen the key in
// another partition, or the flow's other keys follow Kafka's default partitioner
// and this one does not. All of a member's partitions share it.
type placement struct {
	seed maphash.Seed

	// A slot has the high bits of a key's hash, and its partition in the low ones.
	sample [1 << sampleBits]atomic.Uint64

	runs    []atomic.Int32 // of keys in their default partition: for each input, then for the snapshots
	regular atomic.Bool    // one of the runs was convincing
	usual   kgo.TopicPartitioner
}

func newPlacement(inputs int) *placement {
	return &placement{seed: maphash.MakeSeed(), runs: make([]atomic.Int32, inputs+1), usual: kgo.StickyKeyPartitioner(nil).ForTopic("")}
}

// check notes the key of a record that came from source, an index of runs. It says what is
// wrong with the key's partition, or returns "".
func (p *placement) check(source int, r *kgo.Record, partitions int) string {
	key, partition := r.Key, r.Partition
	if partitions == 1 || partitions > sampleMask || key == nil {
		return ""
	}
	hash := maphash.Bytes(p.seed, key)
	slot, mark := &p.sample[hash&sampleMask], hash&^sampleMask|uint64(partition)
	switch was := slot.Load(); {
	case was == mark:
		return ""
	case was&^sampleMask == mark&^sampleMask:
		return fmt.Sprintf("the key is also in partition %d", was&sampleMask)
	}
	switch usual := p.usual.Partition(r, partitions); {
	case usual != int(partition) && p.regular.Load():
		return fmt.Sprintf("the flow's other keys follow Kafka's default partitioner, which puts this one in partition %d", usual)
	case usual != int(partition):
		p.runs[source].Store(0)
	case !p.regular.Load() && p.runs[source].Add(1) >= convincingRun:
		p.regular.Store(true)
	}
	slot.Store(mark)
	return ""
}
