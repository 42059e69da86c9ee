package flow

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/internal/backoff"
)

const noOffset = -1

// recover fills the table and finds where the input resumes. The producer is
// already initialised, so the last owner can add nothing.
//
// The order also serves an owner that had another transactional.id: waiting for
// a stable offset waits out any transaction of its that could still commit.
func (t *tenure[S]) recover(ctx context.Context) error {
	committed, err := t.committedOffsets(ctx)
	if err != nil {
		return err
	}
	barrier, err := t.writer.barrier(ctx)
	if err != nil {
		return fmt.Errorf("recover: %w", err)
	}
	var saved *checkpoint
	if t.store != nil {
		saved, err = t.readThroughCache(ctx, barrier)
	} else {
		saved, err = t.readSnapshots(ctx, barrier, new(trail), t.restore)
	}
	if err != nil {
		return fmt.Errorf("recover from topic %q: %w", t.cfg.SnapshotTopic, err)
	}
	t.restored()
	return t.resume(ctx, saved, committed)
}

// committedOffsets waits until no transaction holds the partition's offsets,
// and returns one for each input.
func (t *tenure[S]) committedOffsets(ctx context.Context) ([]int64, error) {
	admin := kadm.NewClient(t.writer.Client())
	for tries := 1; ; tries++ {
		// Other partitions' flushes make their own offsets unstable; only this one's count.
		offsets, err := admin.FetchOffsets(kadm.RequireStable(ctx), t.group)
		committed := make([]int64, len(t.inputs))
		for i, topic := range t.inputs {
			committed[i] = noOffset
			if offset, ok := offsets.Lookup(topic, t.worker.Partition); ok && err == nil {
				committed[i], err = offset.At, offset.Err
			}
		}
		switch {
		case errors.Is(err, kerr.UnstableOffsetCommit):
			if !backoff.Sleep(ctx, quickRetry.Delay(tries)) {
				return nil, ctx.Err()
			}
		case err != nil:
			return nil, kafkaError("fetch the group's offset", err)
		default:
			return committed, nil
		}
	}
}

// readSnapshots restores the committed records from the trail's start to the
// barrier, and returns the last checkpoint among them, if any.
func (t *tenure[S]) readSnapshots(ctx context.Context, barrier int64, read *trail, restore func(name string, value []byte) error) (*checkpoint, error) {
	client, topic, partition := t.writer.Client(), t.cfg.SnapshotTopic, t.worker.Partition
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: read.start()}})
	defer client.RemoveConsumePartitions(map[string][]int32{topic: {partition}})

	var saved *checkpoint
	keyed := &kgo.Record{Partition: partition}
	// Only a key's last snapshot must be readable: whether its earlier ones
	// are still there is up to compaction.
	unreadable := map[string]error{}
	for {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, kafkaError("read", err)
		}
		for r := range fetches.RecordsAll() {
			if err := read.follow(r); err != nil {
				return nil, err
			}
			if r.Offset >= barrier {
				for key, err := range unreadable {
					return nil, final(fmt.Errorf("key %.60q: %w", key, err))
				}
				return saved, nil
			}
			if r.Attrs.IsControl() {
				continue
			}
			var err error
			switch name := string(r.Key); {
			case isSnapshot(name):
				key := name[len(snapshotPrefix):]
				delete(unreadable, key)
				if err = restore(name, r.Value); isUndecodable(err) {
					unreadable[key], err = err, nil
				}
				// This only learns where keys are. Their records are what is reported.
				keyed.Key = r.Key[len(snapshotPrefix):]
				t.placement.check(len(t.inputs), keyed, t.writer.input.partitions)
			case name == checkpointKey:
				saved, err = decodeCheckpoint(r.Value)
			default:
				err = restore(name, r.Value)
			}
			if err != nil {
				return nil, final(fmt.Errorf("record at offset %d: %w", r.Offset, err))
			}
		}
	}
}
