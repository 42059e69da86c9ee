package flow

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/topicname"
)

// resume finds where each input goes on, given the partition's last checkpoint,
// if any, and the group's offsets. A position that is new is stored at once:
// otherwise retention could delete records that wait behind a failing one, and
// nobody would know.
func (t *tenure[S]) resume(ctx context.Context, saved *checkpoint, committed []int64) error {
	topics := t.writer.input
	t.saved = newCheckpoint(t.group, t.topic, topics, 0)
	t.saved.Start = true
	if saved != nil && saved.Start && saved.Group == t.group && saved.Topic != t.topic {
		saved = nil // the flow was first given another topic, and folded nothing of it
	}
	if saved == nil {
		if keys, timers := t.size(); committed[0] != noOffset || keys+timers > 0 {
			return t.errNoCheckpoint()
		}
		if err := t.checkFirstPartition(ctx); err != nil {
			return err
		}
	} else {
		if err := saved.fits(t.saved); err != nil {
			return final(err)
		}
		t.saved = *saved
		for _, p := range saved.More {
			if !slices.Contains(t.inputs, p.Topic) {
				t.log.Warn("the flow no longer reads one of its inputs, and keeps its place there", "partition", t.worker.Partition, "topic", p.Topic)
			}
		}
	}

	anyNew := false
	t.next, t.ends = make([]int64, len(t.inputs)), make([]int64, len(t.inputs))
	for i, topic := range t.inputs {
		start, end, err := t.bounds(ctx, topic, t.worker.Partition)
		if err != nil {
			return err
		}
		id := topicname.FormatID(topics.inputs[i])
		p, known := t.saved.position(topic)
		switch {
		case saved == nil || !known:
			p.Offset, anyNew = start, true
		case remade(p.TopicID, id) && t.cfg.AllowRemadeInputs:
			t.log.Warn("an input was deleted and created again; the flow goes on at the new topic's start", "partition", t.worker.Partition, "topic", topic)
			p.Offset, p.Remade, anyNew = start, true, true
		case remade(p.TopicID, id):
			return final(unfit("topic %q has since been deleted and created again; set AllowRemadeInputs to fold the new topic into them", topic))
		default:
			if err := t.checkPosition(p, committed[i], start, end); err != nil {
				return final(err)
			}
		}
		t.saved = t.saved.with(position{topic, id, p.Offset, p.Remade})
		t.next[i], t.ends[i] = max(p.Offset, start), end
		reader := t.cfg.reader()
		reader.TopicID, reader.Remade = topics.inputs[i], p.Remade
		t.readers = append(t.readers, reader)
	}
	t.savedAt = t.offsets(t.saved)
	if !anyNew {
		return nil
	}
	var err error
	if t.saved.Start {
		if err = t.checkLayout(ctx); err == nil {
			err = t.writer.storeStart(ctx, t.saved)
		}
	} else {
		err = t.writer.flush(ctx, nil, t.saved)
	}
	if err != nil {
		return fmt.Errorf("store the starting position: %w", err)
	}
	return t.writer.spent
}

func (t *tenure[S]) errNoCheckpoint() error {
	return final(unfit("the group has folded or consumed before, but topic %q has no checkpoint of it", t.cfg.SnapshotTopic))
}

// checkPosition compares a saved position with the group's offset, and with what the input holds.
func (t *tenure[S]) checkPosition(p position, committed, start, end int64) error {
	log := t.log.With("topic", p.Topic, "partition", t.worker.Partition, "offset", p.Offset)
	if committed != p.Offset && !t.saved.Start {
		log.Warn("the group's offset has expired or was reset; the flow resumes where its snapshots end", "committed", committed)
	}
	switch {
	case p.Offset > end:
		return unfit("they reach offset %d, but topic %q ends at %d", p.Offset, p.Topic, end)
	case p.Offset < start && !t.cfg.AllowGaps:
		return fmt.Errorf("%w input %q: offsets %d to %d were deleted before they were folded; set AllowGaps to go on without them",
			ferry.ErrInvalid, p.Topic, p.Offset, start-1)
	case p.Offset < start:
		log.Warn("input was deleted before it was folded; the flow goes on without it", "resume", start)
	}
	return nil
}

// checkFirstPartition tells a new flow from a partition that an old one has
// gained, with its snapshot topic grown or made again to match. The keys of such
// a partition have their state elsewhere, which only partition 0 can show.
func (t *tenure[S]) checkFirstPartition(ctx context.Context) error {
	if t.worker.Partition == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, t.cfg.FlushTimeout)
	defer cancel()
	offsets, err := kadm.NewClient(t.writer.Client()).FetchOffsets(ctx, t.group)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return kafkaError("fetch the group's offsets", err)
	}
	start, end, err := t.bounds(ctx, t.cfg.SnapshotTopic, 0)
	if err != nil {
		return err
	}
	// Every flush ends with a checkpoint, and only barriers follow the last.
	for span, from := int64(64), end; from > start; span *= 8 {
		from = max(start, end-span)
		found, err := t.findCheckpoint(ctx, from, end)
		switch now := t.saved.Partitions; {
		case err != nil:
			return fmt.Errorf("partition 0 of topic %q: %w", t.cfg.SnapshotTopic, err)
		case found != nil && found.Group != t.group: // a starting position of this flow would stop that one
			return final(found.fits(t.saved))
		case found != nil && found.Partitions != now:
			return final(errKeysMoved(found.Topic, found.Partitions, now))
		case found != nil:
			return nil
		}
	}
	if offset, ok := offsets.Lookup(t.topic, 0); ok && offset.Err == nil && offset.At != noOffset {
		return t.errNoCheckpoint()
	}
	return nil
}

// findCheckpoint returns any that partition 0 has between two offsets, or nil.
func (t *tenure[S]) findCheckpoint(ctx context.Context, from, end int64) (*checkpoint, error) {
	client, topic := t.writer.Client(), t.cfg.SnapshotTopic
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: {0: kgo.NewOffset().At(from)}})
	defer client.RemoveConsumePartitions(map[string][]int32{topic: {0}})
	for {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, kafkaError("read", err)
		}
		for r := range fetches.RecordsAll() {
			if !r.Attrs.IsControl() && string(r.Key) == checkpointKey {
				found, err := decodeCheckpoint(r.Value)
				return found, final(err)
			}
			if r.Offset >= end-1 {
				return nil, nil
			}
		}
	}
}

// bounds is needed because the client moves an offset that is out of range
// into range without a word.
func (t *tenure[S]) bounds(ctx context.Context, topic string, partition int32) (start, end int64, err error) {
	// kadm would connect to the leaders of all the topic's partitions, and wait for them.
	bound := func(which int64) (int64, error) {
		asked := kmsg.NewListOffsetsRequestTopicPartition()
		asked.Partition, asked.Timestamp = partition, which
		req := kmsg.NewPtrListOffsetsRequest()
		req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{asked}}}
		resp, err := req.RequestWith(ctx, t.writer.Client())
		if err == nil && (len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1) {
			err = kerr.UnknownTopicOrPartition
		}
		if err == nil {
			answer := resp.Topics[0].Partitions[0]
			if err = kerr.ErrorForCode(answer.ErrorCode); err == nil {
				return answer.Offset, nil
			}
		}
		return 0, kafkaError(fmt.Sprintf("list the offsets of topic %q", topic), err)
	}
	const earliest, latest = -2, -1
	if start, err = bound(earliest); err == nil {
		end, err = bound(latest)
	}
	return start, end, err
}
