package flow

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/backoff"
)

const noOffset = -1

// recover fills the table and finds where the input resumes. The producer is
// already initialised, so the last owner can add nothing.
//
// The order also serves an owner that had another transactional.id: waiting for
// a stable offset waits out any transaction of its that could still commit.
func (t *tenure[S, E]) recover(ctx context.Context) error {
	committed, err := t.committedOffset(ctx)
	if err != nil {
		return err
	}
	barrier, err := t.writer.barrier(ctx)
	if err != nil {
		return fmt.Errorf("recover: %w", err)
	}
	saved, err := t.readSnapshots(ctx, barrier)
	if err != nil {
		return fmt.Errorf("recover from topic %q: %w", t.cfg.SnapshotTopic, err)
	}
	start, end, err := t.inputBounds(ctx)
	if err != nil {
		return err
	}
	t.saved, t.end = newCheckpoint(t.group, t.topic, t.writer.input, start), end

	if saved == nil {
		if committed != noOffset || len(t.table.states)+len(t.table.timers) > 0 {
			return final(fmt.Errorf("%w snapshots: the group has folded or consumed before, but topic %q has no checkpoint of it; %s",
				ferry.ErrInvalid, t.cfg.SnapshotTopic, startAfresh))
		}
		t.next = start
		return nil
	}
	if err := saved.fits(t.saved); err != nil {
		return final(err)
	}
	log := t.log.With("partition", t.worker.Partition, "offset", saved.Offset)
	if committed != saved.Offset {
		log.Warn("the group's offset has expired or was reset; the flow resumes where its snapshots end", "committed", committed)
	}
	switch {
	case saved.Offset > end:
		return final(fmt.Errorf("%w snapshots: they reach offset %d, but the input ends at %d; %s", ferry.ErrInvalid, saved.Offset, end, startAfresh))
	case saved.Offset < start && !t.cfg.AllowGaps:
		return final(fmt.Errorf("%w input: offsets %d to %d were deleted before they were folded; set AllowGaps to go on without them",
			ferry.ErrInvalid, saved.Offset, start-1))
	case saved.Offset < start:
		log.Warn("input was deleted before it was folded; the flow goes on without it", "resume", start)
	}
	t.saved.Offset, t.next = saved.Offset, max(saved.Offset, start)
	return nil
}

// committedOffset waits until no transaction holds the partition's offset.
func (t *tenure[S, E]) committedOffset(ctx context.Context) (int64, error) {
	admin := kadm.NewClient(t.writer.Client())
	for tries := 1; ; tries++ {
		// Other partitions' flushes make their own offsets unstable; only this one's counts.
		offsets, err := admin.FetchOffsets(kadm.RequireStable(ctx), t.group)
		offset, ok := offsets.Lookup(t.topic, t.worker.Partition)
		if err == nil {
			err = offset.Err
		}
		switch {
		case errors.Is(err, kerr.UnstableOffsetCommit):
			if !backoff.Sleep(ctx, quickRetry.Delay(tries)) {
				return 0, ctx.Err()
			}
		case err != nil:
			return 0, kafkaError("fetch the group's offset", err)
		case !ok:
			return noOffset, nil
		default:
			return offset.At, nil
		}
	}
}

// readSnapshots reads the committed records below the barrier into the table,
// and returns the last checkpoint among them, if any.
func (t *tenure[S, E]) readSnapshots(ctx context.Context, barrier int64) (*checkpoint, error) {
	client, topic, partition := t.writer.Client(), t.cfg.SnapshotTopic, t.worker.Partition
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: kgo.NewOffset().AtStart()}})
	defer client.RemoveConsumePartitions(map[string][]int32{topic: {partition}})

	var saved *checkpoint
	// Only a key's last snapshot must be readable: whether its earlier ones
	// are still there is up to compaction.
	unreadable := map[string]error{}
	for {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, kafkaError("read", err)
		}
		for r := range fetches.RecordsAll() {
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
			case strings.HasPrefix(name, snapshotPrefix):
				key := name[len(snapshotPrefix):]
				delete(unreadable, key)
				err = t.table.restore(t.fold.State, key, r.Value)
				if errors.Is(err, ferry.ErrUndecodable) && !errors.Is(err, codec.ErrUnavailable) {
					unreadable[key], err = err, nil
				}
			case name == checkpointKey:
				saved, err = decodeCheckpoint(r.Value)
			case r.Value != nil:
				if _, err = payload(r.Value); err == nil {
					err = errDamaged
				}
			}
			if err != nil {
				return nil, final(fmt.Errorf("record at offset %d: %w", r.Offset, err))
			}
		}
	}
}

// inputBounds is needed because the client moves an offset that is out of range
// into range without a word.
func (t *tenure[S, E]) inputBounds(ctx context.Context) (start, end int64, err error) {
	admin := kadm.NewClient(t.writer.Client())
	bound := func(list func(context.Context, ...string) (kadm.ListedOffsets, error)) (int64, error) {
		// An error from another partition's leader does not matter here.
		offsets, err := list(ctx, t.topic)
		if offset, ok := offsets.Lookup(t.topic, t.worker.Partition); ok {
			if offset.Err == nil {
				return offset.Offset, nil
			}
			err = offset.Err
		} else if err == nil {
			err = kerr.UnknownTopicOrPartition
		}
		return 0, kafkaError(fmt.Sprintf("list the offsets of topic %q", t.topic), err)
	}
	if start, err = bound(admin.ListStartOffsets); err == nil {
		end, err = bound(admin.ListEndOffsets)
	}
	return start, end, err
}
