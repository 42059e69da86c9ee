package flow

import (
	"testing"
	"time"

	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

func TestLongRecoversCompactedSnapshots(t *testing.T) {
	testkit.Long(t)
	eachProtocol(t, 1, func(r *rig) {
		r.snapshots = testkit.Topic(r, r.brokers, 1, "cleanup.policy=compact", "segment.ms=100", "min.cleanable.dirty.ratio=0", "delete.retention.ms=0")
		cfg := Config{SnapshotTopic: r.snapshots, FlushCount: 1}
		r.write(0, "old=1", "old=2")
		a := r.start(concat(), cfg)
		var state string
		testkit.Eventually(r, "the first snapshot is compacted away", func() bool {
			time.Sleep(time.Second) // the cleaner is slow to come round
			state += "x"
			r.write(0, "x")
			r.awaitCommit(0, int64(2+len(state)))
			return testkit.ReadCommitted(r, r.brokers, r.snapshots, 0)[0].Offset > 3 // past the barrier, its marker and the first flush
		})
		r.must(a.stop())

		r.write(0, "old=3")
		r.start(concat(), cfg)
		r.awaitCommit(0, int64(3+len(state)))
		r.expectSaved(0, int64(3+len(state)), "k="+state, "old=123")
	})
}

func TestLongOutlivesItsTransactionalID(t *testing.T) {
	testkit.Long(t)
	t.Parallel()
	r := newRig(t, testkit.BrokersV1(t), 1)
	out := testkit.Topic(t, r.brokers, 1)
	r.write(0, "1")
	r.start(concat(emitTo(out)), Config{FlushCount: 1})
	r.awaitCommit(0, 1)
	id := r.group + "-0"
	testkit.Eventually(t, "the broker forgets the id", func() bool {
		described, err := r.admin.DescribeTransactions(t.Context(), id)
		return err == nil && described[id].Err != nil
	})
	r.write(0, "2")
	r.awaitCommit(0, 2)
	r.expectSaved(0, 2, "k=12")
	r.equal("emitted", r.values(out), []string{"1", "12"})
}
