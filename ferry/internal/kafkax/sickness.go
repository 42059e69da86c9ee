package kafkax

import (
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// A Sickness is why a partition that exists takes no records for now.
type Sickness struct {
	Topic     string
	Partition int32
	Code      *kerr.Error

	Since, Seen time.Time // when it was first and last observed
}

func (s Sickness) Error() string {
	return fmt.Sprintf("partition %d takes no records: %v", s.Partition, s.Code)
}

func (s Sickness) Unwrap() error { return s.Code }

// SamePartition reports whether both are about one partition.
func (s Sickness) SamePartition(other Sickness) bool {
	return s.Topic == other.Topic && s.Partition == other.Partition
}

// Sicknesses returns what the topic's metadata proves. Replicas matter only to a
// producer that waits for them.
func (t *Topic) Sicknesses(allAcks bool) (sick []Sickness) {
	for _, p := range t.Partitions {
		s := Sickness{Topic: t.Name, Partition: p.Partition, Since: t.At, Seen: t.At}
		switch {
		case p.Leader < 0 || p.ErrorCode == kerr.LeaderNotAvailable.Code:
			s.Code = kerr.LeaderNotAvailable
		case allAcks && len(p.ISR) < min(t.minInSync(), len(p.Replicas)): // newer brokers ask for no more than there are
			s.Code = kerr.NotEnoughReplicas
		default:
			continue
		}
		sick = append(sick, s)
	}
	return sick
}

// InSync returns how many of a partition's replicas are in sync.
func (t *Topic) InSync(partition int32) int {
	for _, p := range t.Partitions {
		if p.Partition == partition {
			return len(p.ISR)
		}
	}
	return 0
}

// HasEnoughInSync reports whether a partition is known to meet min.insync.replicas.
func (t *Topic) HasEnoughInSync(partition int32) bool {
	return t.minInSync() > 0 && t.InSync(partition) >= t.minInSync()
}

// minInSync is zero if the setting is unknown.
func (t *Topic) minInSync() int {
	least, _ := strconv.Atoi(t.Settings["min.insync.replicas"])
	return least
}
