package flow

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

func (r *rig) grow(topic string, partitions int) {
	r.Helper()
	grown, err := r.admin.UpdatePartitions(r.Context(), partitions, topic)
	r.must(errors.Join(err, grown.Error()))
	testkit.Eventually(r, "the new partitions have leaders", func() bool {
		ends, err := testkit.Admin(r, r.brokers).ListEndOffsets(r.Context(), topic)
		return err == nil && ends.Error() == nil && len(ends[topic]) == partitions
	})
	r.producer = r.client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
}

// stallAt holds the fold of one event at a gate.
func stallAt(event string, g *gate) func(context.Context, *textEntry, string) error {
	return func(_ context.Context, _ *textEntry, e string) error {
		if e == event {
			g.pass()
		}
		return nil
	}
}

func TestNothingIsCommittedAfterAnInputGainsAPartition(t *testing.T) {
	for _, which := range []string{"first", "second"} {
		t.Run(which, func(t *testing.T) {
			r := setUp(t, 1)
			second, out, stall := r.on(testkit.Topic(t, r.brokers, 1)), testkit.Topic(t, r.brokers, 1), r.gate()
			r.write(0, "1", "2")
			a := r.start(concat(emitTo(out), stallAt("2", stall)), Config{FlushCount: 1, MoreInputs: []string{second.input}})
			stall.arrivals.Await(r, 1)
			r.grow(map[string]string{"first": r.input, "second": second.input}[which], 2)
			stall.open()
			r.refused(a, ferry.ErrInvalid, "had 1 partitions and now has 2")
			r.expectSaved(0, 1, "k=1")
			r.equal("emitted", r.values(out), []string{"1"})
		})
	}
}

func TestIdleFlowNoticesThatItsInputHasGrown(t *testing.T) {
	r := setUp(t, 1)
	a := r.start(concat(), Config{})
	a.recoveries.Await(r, 1)
	r.grow(r.input, 2)
	r.refused(a, ferry.ErrInvalid, "partitions")
}

// slowText is a codec whose Decode waits at a gate.
type slowText struct {
	text
	*gate
}

func (s slowText) Decode(data []byte) (string, error) {
	s.pass()
	return s.text.Decode(data)
}

func TestNewPartitionIsRefusedWhenTheSnapshotTopicHasGrownToo(t *testing.T) {
	r := setUp(t, 1)
	r.foldAndStop()
	r.grow(r.input, 2)
	r.grow(r.snapshots, 2)
	r.write(1, "3")

	// Partition 0 would stop the flow, but it may be slow, or another member's.
	fold, stall := concat(), r.gate()
	fold.State = slowText{gate: stall}
	a := r.start(fold, Config{FlushCount: 1})
	testkit.Eventually(r, "partition 1 is refused or folded", func() bool {
		return len(a.folded.All()) > 0 || slices.ContainsFunc(a.errors.All(), isFinal)
	})
	stall.open()
	r.refused(a, ferry.ErrInvalid, `partition 1: invalid snapshots: topic "`+r.input+`" had 1 partitions`)
	r.expectSaved(1, noOffset)
}

func TestKeyInTwoPartitionsIsReported(t *testing.T) {
	r := setUp(t, 2)
	r.write(0, "a=1", "a=2")
	r.write(1, "b=3")
	a := r.start(concat(), Config{FlushCount: 1})
	a.flushes.Await(r, 3)
	r.equal("misplaced", a.Stats().Misplaced, int64(0))
	r.must(a.stop())

	b := r.start(concat(), Config{FlushCount: 1})
	b.recoveries.Await(r, 2)
	r.write(1, "a=4")
	b.flushes.Await(r, 1)
	r.equal("misplaced, by what the snapshots say", b.Stats().Misplaced, int64(1))
}

func TestKeyThatLeavesTheDefaultPartitionerIsReported(t *testing.T) {
	r := &rig{TB: t}
	usual := kgo.StickyKeyPartitioner(nil).ForTopic("")
	place := func(p *placement, i, shift int) string {
		record := &kgo.Record{Key: fmt.Append(nil, "key", i)}
		record.Partition = int32((usual.Partition(record, 3) + shift) % 3)
		return p.check(0, record, 3)
	}
	regular, custom := newPlacement(1), newPlacement(1)
	for i := range 1000 {
		r.equal("a key in its default partition", place(regular, i, 0), "")
		r.equal("a key of another partitioner", place(custom, i, i%3), "")
	}
	r.equal("a stray key is reported", strings.Contains(place(regular, 1000, 1), "default partitioner"), true)
}

func TestStartingPositionIsStoredBeforeTheFirstFlush(t *testing.T) {
	r := setUp(t, 1)
	r.write(0, "1", "2", "3")
	errBug := errors.New("bug")
	r.refused(r.start(concat(func(context.Context, *textEntry, string) error { return errBug }), Config{}), errBug, "offset 0")
	_, err := r.admin.DeleteRecords(t.Context(), r.offset(2))
	r.must(err)
	mended := r.start(concat(), Config{FlushCount: 1})
	testkit.Eventually(r, "the flow stops or goes on", func() bool { return len(mended.errors.All())+len(mended.folded.All()) > 0 })
	r.equal("events folded", len(mended.folded.All()), 0)
	r.refused(mended, ferry.ErrInvalid, "offsets 0 to 1 were deleted")
}

func TestRemadeInputStopsTheFlowUnlessThatIsAllowed(t *testing.T) {
	r := setUp(t, 1)
	stall := r.gate()
	r.write(0, "1", "2")
	a := r.start(concat(stallAt("2", stall)), Config{FlushCount: 1, DropRepeats: 10, AllowGaps: true})
	stall.arrivals.Await(r, 1)
	r.remake(r.input, nil)
	r.write(0, "a", "b", "c")
	stall.open()
	testkit.Eventually(r, "the flow stops or goes on", func() bool { return len(a.folded.All()) > 2 || slices.ContainsFunc(a.errors.All(), isFinal) })
	r.equal("folded, though only gaps are allowed", a.folded.All(), []string{"1", "2"})
	r.refused(a, ferry.ErrInvalid, "created again; set AllowRemadeInputs")

	// The first record has the key and the place of one that was folded, and is no repeat.
	r.start(concat(), Config{FlushCount: 1, DropRepeats: 10, AllowRemadeInputs: true})
	r.awaitCommit(0, 3)
	r.expectSaved(0, 3, "k=1abc")
}

func TestIdleFlowNoticesThatItsInputWasRemade(t *testing.T) {
	r := setUp(t, 1)
	r.foldAndStop()
	a := r.start(concat(), Config{FlushCount: 1})
	a.recoveries.Await(r, 1)
	r.remake(r.input, nil)
	r.write(0, "a", "b", "c")
	// It may look in the moment when there is no such topic.
	if err := a.wait(); !errors.Is(err, ferry.ErrTopicUnavailable) {
		r.refused(a, ferry.ErrInvalid, "created again")
	}
	r.equal("flushes", len(a.flushes.All()), 0)
}

func TestRemadeSnapshotTopicStopsTheFlow(t *testing.T) {
	r := setUp(t, 1)
	stall := r.gate()
	r.write(0, "a=1", "b=2")
	a := r.start(concat(stallAt("2", stall)), Config{FlushCount: 1})
	stall.arrivals.Await(r, 1)
	r.remake(r.snapshots, map[string]string{"cleanup.policy": "compact"})
	stall.open()
	r.refused(a, ferry.ErrInvalid, "no checkpoint")
	r.expectSaved(0, 1)
}

func TestRemadeOutputGetsLaterEventsOnce(t *testing.T) {
	r := setUp(t, 1)
	out := testkit.Topic(t, r.brokers, 1)
	r.write(0, "1")
	a := r.start(concat(emitTo(out)), Config{FlushCount: 1})
	a.flushes.Await(r, 1)
	r.remake(out, nil)
	r.write(0, "2")
	r.awaitCommit(0, 2)
	r.equal("emitted", r.values(out), []string{"12"})
}

func TestEvictedMemberCannotStoreAStartingPosition(t *testing.T) {
	t.Parallel()
	for name, serverSide := range map[string]bool{"classic": false, "KIP-848": true} {
		t.Run(name, func(t *testing.T) {
			r := groupRig{setUp(t, 1), serverSide}
			w, proxy := r.stalledWriter()
			r.write(0, "1")
			// Under another transactional id, the successor leaves the producer unfenced.
			b := r.start(concat(), Config{GroupOptions: r.succeeding(), FlushCount: 1, TransactionalID: r.group + "-next"})
			r.awaitCommit(0, 1)
			r.must(b.stop())

			start, sent := newCheckpoint(r.group, r.input, w.input, 0), requests(proxy, kmsg.Produce)
			start.Start = true
			err := w.storeStart(t.Context(), start)
			r.equal("it was written", sent() > 0, true)

			r.write(0, "2")
			r.start(concat(), Config{GroupOptions: r.succeeding(), FlushCount: 2, FlushInterval: 10 * time.Millisecond})
			r.awaitCommit(0, 2)
			r.expectSaved(0, 2, "k=12")
			testkit.WantError(t, err, ferry.ErrFenced)
		})
	}
}

func TestStrangerLeavesNoStartingPositionInAnotherFlowsSnapshots(t *testing.T) {
	r := setUp(t, 2)
	// The first release writes no checkpoint to a partition that has had no input.
	r.snapshots = testkit.Topic(t, r.brokers, 2, "cleanup.policy=compact")
	r.plant(checkpointKey, checkpoint{Group: "another", Topic: r.input, Partitions: 2}.encode())
	a := r.node(concat(), Config{SnapshotTopic: r.snapshots})
	run := a.runTenure
	a.runTenure = func(ctx context.Context, w *worker) error {
		if w.Partition == 0 { // it would stop the flow, but may be slow
			<-ctx.Done()
			return nil
		}
		return run(ctx, w)
	}
	a.start()
	testkit.Eventually(r, "partition 1 is refused or recovered", func() bool {
		return len(a.recoveries.All()) > 0 || slices.ContainsFunc(a.errors.All(), isFinal)
	})
	for _, record := range testkit.ReadCommitted(t, r.brokers, r.snapshots, 1) {
		r.equal("a record in partition 1", string(record.Key), barrierKey)
	}
	r.refused(a, ferry.ErrInvalid, `belong to group "another"`)
}
