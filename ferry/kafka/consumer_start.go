package kafka

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/member"
)

type (
	startOffsets = map[string]map[int32]kgo.Offset
	adjustFunc   = func(context.Context, startOffsets) (startOffsets, error)
)

// The times that ask a broker for the bounds of a log.
const (
	logEnd   = -1
	logStart = -2
)

// position decides where newly assigned partitions start, before any is fetched.
func (m *consumerMember) position(ctx context.Context, offsets startOffsets) (_ startOffsets, err error) {
	if m.adjust != nil {
		if offsets, err = m.adjust(ctx, offsets); err != nil {
			return nil, err
		}
	}
	assigned := slices.DeleteFunc(m.meter.held(), func(p *consumerPartition) bool {
		_, isNew := offsets[p.Topic][p.Partition]
		return !isNew
	})
	defer m.meter.setTrouble(findingStarts, nil)
	for failures := 1; len(assigned) > 0; failures++ {
		switch err := m.findStarts(ctx, assigned, offsets); {
		case err == nil:
			return offsets, nil
		case errors.Is(err, errRejoin), errors.Is(err, ferry.ErrNewerFormat):
			m.leave(err)
			return startOffsets{}, nil
		case ctx.Err() == nil:
			m.meter.setTrouble(findingStarts, err)
			m.warn(err)
		}
		if !m.pause(ctx, failures) {
			return nil, ctx.Err()
		}
	}
	return offsets, nil
}

// findStarts tells the partitions where they start, and puts that in offsets.
func (m *consumerMember) findStarts(ctx context.Context, assigned []*consumerPartition, offsets startOffsets) error {
	client := assigned[0].Client
	// A topic that is missing must not hold up the others' partitions.
	if err := m.checkIdentities(ctx, client); err != nil && !errors.Is(err, ferry.ErrTopicUnavailable) {
		return err
	}
	commits, err := m.readCommits(ctx, client, assigned)
	if err != nil {
		return err
	}

	wanted := map[*consumerPartition]kgo.Offset{} // of those that have no commit
	for _, p := range assigned {
		offset, identity := offsets[p.Topic][p.Partition], m.identities.get(p.Topic)
		commit, committed := commits[p.key()]
		p.mu.Lock()
		p.identity = identity
		switch chosen := p.schedule.end; {
		case chosen.Offset >= 0: // before a rebalance or a failure cut the last call short
			offset = exactly(offset, chosen)
		case committed:
			p.stored, p.stamped = kgo.EpochOffset{Epoch: commit.LeaderEpoch, Offset: commit.At}, commit.Metadata == identity.stamp()
			if offset.EpochOffset().Offset == commit.At { // unless the user's function moved it
				p.schedule.end = p.stored
			}
		case identity.isNewerThanGroup(p.Partition):
			offset = oldestRecord
			fallthrough
		default:
			wanted[p] = offset
		}
		p.mu.Unlock()
		offsets[p.Topic][p.Partition] = offset
		p.nudge()
	}

	starts, err := m.resolve(ctx, client, wanted)
	var failure error
	for p, offset := range wanted {
		if start, ok := starts[p]; ok {
			at := kgo.EpochOffset{Epoch: -1, Offset: start}
			offsets[p.Topic][p.Partition] = exactly(offset, at)
			p.mu.Lock()
			p.schedule.end = at
			p.mu.Unlock()
			p.nudge()
		} else if offset != oldestRecord { // which skips nothing, so the others need not wait for it
			failure = err
		}
	}
	return failure
}

var oldestRecord = kgo.NewOffset().AtStart()

// exactly moves an offset, and keeps whether it may be reset.
func exactly(offset kgo.Offset, at kgo.EpochOffset) kgo.Offset {
	return offset.Relative(0).At(at.Offset).WithEpoch(at.Epoch)
}

// readCommits returns the group's offsets in the assigned topics, but for those
// of deleted ones. It looks at other members' partitions too, for what they know
// of a topic's past.
func (m *consumerMember) readCommits(ctx context.Context, client *kgo.Client, assigned []*consumerPartition) (map[topicPartition]kadm.Offset, error) {
	all, err := kadm.NewClient(client).FetchOffsets(ctx, m.group)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fail("read the group's offsets", err)
	}
	commits := map[topicPartition]kadm.Offset{}
	for _, p := range assigned {
		topic := p.Topic
		for partition, commit := range all[topic] {
			stamped, err := parseStamp(commit.Metadata)
			if err != nil {
				return nil, &Error{Kind: ferry.ErrFatal, Op: fmt.Sprintf("read the offset of topic %q, partition %d", topic, partition), Err: err}
			}
			if commit.Err != nil {
				return nil, fail("read the group's offsets", commit.Err)
			}
			m.identities.learn(topic, stamped)
			if commit.At >= 0 && !m.identities.get(topic).replaces(stamped) {
				commits[topicPartition{topic, partition}] = commit.Offset
			}
		}
		delete(all, topic) // so that it is read once
	}
	return commits, nil
}

// resolve turns starts such as "the end" into offsets. It leaves out those that
// failed, and those that only the client can find, which the first fetch shows.
func (m *consumerMember) resolve(ctx context.Context, client *kgo.Client, wanted map[*consumerPartition]kgo.Offset) (map[*consumerPartition]int64, error) {
	partitions := slices.Collect(maps.Keys(wanted))
	firsts, firstsErr := m.listOffsets(ctx, client, partitions, logStart)
	ends, endsErr := m.listOffsets(ctx, client, partitions, logEnd)
	failure := cmp.Or(firstsErr, endsErr)

	starts := map[*consumerPartition]int64{}
	for p, end := range ends {
		offset := wanted[p]
		first, listed := firsts[p]
		var parts struct{ At, Relative int64 } // which an Offset shows in no other way
		if text, err := offset.MarshalJSON(); err != nil || json.Unmarshal(text, &parts) != nil || !listed || parts.At < logStart {
			continue
		}
		switch {
		case offset != offset.Relative(parts.Relative): // which forgets only that At is a time
			found, err := m.listOffsets(ctx, client, []*consumerPartition{p}, max(parts.At, 1))
			if err != nil {
				failure = err
				continue
			}
			if parts.At = found[p]; parts.At < 0 {
				parts.At = end
			}
		case parts.At == logStart:
			parts.At = first
		case parts.At == logEnd:
			parts.At = end
		}
		starts[p] = max(first, min(parts.At+parts.Relative, end))
	}
	return starts, failure
}

// listOffsets finds the first offset at a time, in milliseconds, or one of the
// log's bounds. Beside an error it returns those that it found.
func (c *Consumer) listOffsets(ctx context.Context, client *kgo.Client, partitions []*consumerPartition, at int64) (map[*consumerPartition]int64, error) {
	if len(partitions) == 0 {
		return nil, nil
	}
	req := kmsg.NewPtrListOffsetsRequest()
	if !c.cfg.ReadUncommitted {
		req.IsolationLevel = 1
	}
	asked := map[topicPartition]*consumerPartition{}
	for _, p := range partitions {
		one := kmsg.NewListOffsetsRequestTopicPartition()
		one.Partition, one.Timestamp = p.Partition, at
		req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: p.Topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{one}})
		asked[p.key()] = p
	}
	ctx, cancel := context.WithTimeout(ctx, member.Patience)
	defer cancel()
	found := map[*consumerPartition]int64{}
	var failure error
	for _, shard := range client.RequestSharded(ctx, req) { // which groups them by leader and topic
		if shard.Err != nil {
			failure = fail("list offsets", shard.Err)
			continue
		}
		for _, topic := range shard.Resp.(*kmsg.ListOffsetsResponse).Topics {
			for _, answer := range topic.Partitions {
				if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
					failure = fail(fmt.Sprintf("list offsets of topic %q, partition %d", topic.Topic, answer.Partition), err)
				} else if p := asked[topicPartition{topic.Topic, answer.Partition}]; p != nil {
					found[p] = answer.Offset
				}
			}
		}
	}
	return found, failure
}
