package flow

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/ferry/internal/member"
	"github.com/ferry-outbox/ferry-go/internal/backoff"
)

// quickRetry paces the wait for something that a broker is about to finish.
var quickRetry = backoff.Policy{Min: 2 * time.Millisecond, Max: 200 * time.Millisecond}

var errNotOwner = errors.New("this member no longer owns the partition")

// An owner is the group member that a tenure began as.
//
// Under KIP-848 the generation is the member's epoch. The broker raises that only
// once the member has given up what it must, and a member that is fenced ends its
// tenures before it joins again under the same id. So under either protocol the
// live generation is safe for as long as a tenure lasts.
type owner struct {
	member string
	live   func() (member string, generation int32)
}

func newOwner(live func() (string, int32)) owner {
	member, _ := live()
	return owner{member, live}
}

// ask sends a request under the live generation, and turns the group's refusal
// into errNotOwner.
func (o owner) ask(ctx context.Context, send func(generation int32) error) error {
	for tries := 1; ; tries++ {
		// Kafka checks nothing of a commit without a member id. A new id means
		// that the member was evicted, and another may have had the partition.
		member, generation := o.live()
		if member == "" || member != o.member || generation < 0 {
			return errNotOwner
		}
		err := send(generation)
		switch code, _ := errors.AsType[*kerr.Error](err); code {
		case kerr.IllegalGeneration, kerr.StaleMemberEpoch:
			// A cooperative member keeps its partitions through a rebalance,
			// and hears of the new generation a moment after it begins.
			if tries < 15 && backoff.Sleep(ctx, quickRetry.Delay(tries)) {
				continue
			}
		case kerr.UnknownMemberID, kerr.FencedInstanceID, kerr.GroupIDNotFound:
		default:
			return err
		}
		return fmt.Errorf("%w: %w", errNotOwner, err)
	}
}

// confirmOwner keeps a member that was evicted, and has not heard, from fencing
// its successor. That would be safe, but would cost the successor a recovery.
func (w *writer) confirmOwner(ctx context.Context) error {
	probe := w.heartbeat
	if member.ServerSide(w.client.Load()) {
		probe = w.fetchAsMember
	}
	err := w.owner.ask(ctx, func(generation int32) error { return probe(ctx, generation) })
	if err != nil && !errors.Is(err, kerr.RebalanceInProgress) {
		return kafkaError("confirm the membership", err)
	}
	return nil
}

func (w *writer) heartbeat(ctx context.Context, generation int32) error {
	req := kmsg.NewPtrHeartbeatRequest()
	req.Group, req.MemberID, req.Generation = w.group, w.owner.member, generation
	resp, err := req.RequestWith(ctx, w.Client())
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.ErrorCode)
}

// fetchAsMember asks for no offsets, which has the broker check the member and its
// epoch. A heartbeat of KIP-848 could take delivery of the member's next assignment.
func (w *writer) fetchAsMember(ctx context.Context, epoch int32) error {
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Groups = []kmsg.OffsetFetchRequestGroup{{
		Group: w.group, MemberID: &w.owner.member, MemberEpoch: epoch, Topics: []kmsg.OffsetFetchRequestGroupTopic{},
	}}
	resp, err := req.RequestWith(ctx, w.Client())
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.ErrorCode) // the client copies a lone group's code here
}

// sendOffset adds the checkpoint's offsets to the open transaction. The member id and
// generation make it the second fence.
func (w *writer) sendOffset(ctx context.Context, c checkpoint) error {
	producer := w.Identity()
	err := whileBusy(ctx, func() error {
		req := kmsg.NewPtrAddOffsetsToTxnRequest()
		req.TransactionalID, req.ProducerID, req.ProducerEpoch, req.Group = w.id, producer.ID, producer.Epoch, w.group
		resp, err := req.RequestWith(ctx, w.Client())
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(resp.ErrorCode)
	})
	if err == nil {
		err = w.owner.ask(ctx, func(generation int32) error {
			return whileBusy(ctx, func() error { return w.commitOffset(ctx, c, generation) })
		})
	}
	if err != nil {
		return fmt.Errorf("commit offset %d: %w", c.Offset, err)
	}
	return nil
}

func (w *writer) commitOffset(ctx context.Context, c checkpoint, generation int32) error {
	req, producer := kmsg.NewPtrTxnOffsetCommitRequest(), w.Identity()
	req.TransactionalID, req.ProducerID, req.ProducerEpoch = w.id, producer.ID, producer.Epoch
	req.Group, req.MemberID, req.Generation = w.group, w.owner.member, generation
	for i, offset := range w.offsets(c) {
		partition := kmsg.NewTxnOffsetCommitRequestTopicPartition()
		partition.Partition, partition.Offset, partition.Metadata = w.partition, offset, new(member.FlowMark)
		topic := kmsg.NewTxnOffsetCommitRequestTopic()
		topic.Topic, topic.TopicID = w.inputs[i], w.input.inputs[i] // the newest version takes only the id
		topic.Partitions = append(topic.Partitions, partition)
		req.Topics = append(req.Topics, topic)
	}
	resp, err := req.RequestWith(ctx, w.Client())
	if err != nil {
		return err
	}
	if resp.Version < 3 {
		return fmt.Errorf("before Kafka 2.5 the group does not check who commits: %w", kerr.UnsupportedVersion)
	}
	answers := 0
	for _, topic := range resp.Topics {
		for _, partition := range topic.Partitions {
			if answers++; partition.ErrorCode != 0 {
				return kerr.ErrorForCode(partition.ErrorCode)
			}
		}
	}
	if answers != len(req.Topics) {
		return errors.New("the broker's answer leaves the partition out")
	}
	return nil
}

// whileBusy repeats a request for as long as the coordinator is still ending
// the previous transaction.
func whileBusy(ctx context.Context, send func() error) error {
	for tries := 1; ; tries++ {
		if err := send(); !errors.Is(err, kerr.ConcurrentTransactions) || !backoff.Sleep(ctx, quickRetry.Delay(tries)) {
			return err
		}
	}
}
