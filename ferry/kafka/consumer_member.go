package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/ferry/internal/member"
)

// runMember takes part in the group. dead sends the dead letters, if there is a topic for them.
func (c *Consumer) runMember(ctx context.Context, dead *Sender) error {
	m := member.Member[*consumerPartition]{
		Options:   c.memberOptions(),
		NewWorker: func(a member.Assignment) *consumerPartition { return c.newPartition(a, dead) },
		Grace:     c.cfg.StopTimeout,
		Trouble:   c.trouble,
		Fetched:   (*consumerPartition).add,
		Revoked:   c.commit,
	}
	return m.Run(ctx)
}

func (c *Consumer) memberOptions() []kgo.Opt {
	isolation := kgo.ReadCommitted()
	if c.cfg.ReadUncommitted {
		isolation = kgo.ReadUncommitted()
	}
	return member.Options(kafkax.Cluster(c.cluster), c.group, c.cfg.GroupOptions,
		kgo.ConsumeTopics(c.topics...),
		kgo.FetchIsolationLevel(isolation),
		kgo.KeepControlRecords(), // so that the offset passes them, and lag reaches zero
		kgo.BlockRebalanceOnPoll(),
		kgo.AutoCommitMarks(),
		kgo.AutoCommitCallback(c.committed),
	)
}

// trouble returns a fatal error, and only reports any other.
func (c *Consumer) trouble(topic string, err error) error {
	failure := &Error{Kind: member.Kind(err), Op: fmt.Sprintf("take part in group %q", c.group), Err: err}
	if topic != "" {
		failure.Op = fmt.Sprintf("read topic %q", topic)
	}
	if errors.Is(failure, ferry.ErrFatal) {
		return failure
	}
	c.warn(failure)
	return nil
}

func (c *Consumer) commit(ctx context.Context, client *kgo.Client) {
	ctx, cancel := context.WithTimeout(ctx, member.Patience)
	defer cancel()
	if err := client.CommitMarkedOffsets(ctx); err != nil {
		c.warn(fail("commit offsets", err))
	}
}

func (c *Consumer) committed(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, resp *kmsg.OffsetCommitResponse, err error) {
	if err == nil {
		for _, topic := range resp.Topics {
			for _, p := range topic.Partitions {
				if err == nil {
					err = kerr.ErrorForCode(p.ErrorCode)
				}
			}
		}
	}
	if err != nil && !errors.Is(err, context.Canceled) {
		c.warn(fail("commit offsets", err))
	}
}
