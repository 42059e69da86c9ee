package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/ferry/internal/member"
	"github.com/ferry-outbox/ferry-go/internal/backoff"
)

// watchEvery is how often a member looks at its topics, and at the ends of its partitions.
const watchEvery = 2 * time.Second

// errRejoin ends a member whose client knows a topic that has been replaced.
// franz-go never reads the new one.
var errRejoin = errors.New("join the group again")

// A consumerMember is a Consumer's time in its group with one client.
type consumerMember struct {
	*Consumer
	dead       *Sender // nil without a dead-letter topic
	leave      context.CancelCauseFunc
	committing chan struct{} // a lock that a context can give up on
}

// runMember takes part in the group.
func (c *Consumer) runMember(ctx context.Context, dead *Sender) error {
	active, leave := context.WithCancelCause(ctx)
	m := &consumerMember{Consumer: c, dead: dead, leave: leave, committing: make(chan struct{}, 1)}
	c.noteMembership(false)
	c.meter.setTrouble(readingTopics, nil)

	// The chores outlast active, since handlers do.
	var chores sync.WaitGroup
	running, stopChores := context.WithCancel(context.WithoutCancel(ctx))
	err := (&member.Member[*consumerPartition]{
		Options:   append(c.memberOptions(), kgo.AdjustFetchOffsetsFn(m.position)),
		NewWorker: m.newPartition,
		Grace:     c.cfg.StopTimeout,
		Trouble:   c.trouble,
		InGroup:   c.noteMembership,
		Fetched:   (*consumerPartition).add,
		Joined: func(client *kgo.Client) error {
			chores.Go(func() {
				for backoff.Sleep(running, c.commitEvery) {
					m.commit(running, client)
				}
			})
			chores.Go(func() {
				for backoff.Sleep(active, watchEvery) {
					m.watch(active, client)
				}
			})
			return nil
		},
	}).Run(active)
	leave(nil)
	stopChores()
	chores.Wait()
	if cause := context.Cause(active); err == nil && ctx.Err() == nil && !errors.Is(cause, context.Canceled) {
		return cause
	}
	return err
}

func (c *Consumer) noteMembership(in bool) {
	var err error
	if !in {
		err = errors.New("it is not in its group")
	}
	c.meter.setTrouble(joiningGroup, err)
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

		// The client's own commits would lack the topic's identity.
		kgo.AutoCommitMarks(),
		kgo.AutoCommitInterval(math.MaxInt64),
	)
}

// readOptions checks the user's options, and reads those that the consumer replaces.
func (c *Consumer) readOptions() error {
	if err := kgo.ValidateOpts(c.memberOptions()...); err != nil {
		return err
	}
	return kafkax.Inspect(member.Options(kafkax.Cluster(c.cluster), c.group, c.cfg.GroupOptions), func(client *kgo.Client) {
		c.commitEvery, _ = client.OptValue(kgo.AutoCommitInterval).(time.Duration)
		c.adjust, _ = client.OptValue(kgo.AdjustFetchOffsetsFn).(adjustFunc)
	})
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

// watch notices a topic that was replaced, and keeps the lag true while
// fetching is paused or fails, which the client may retry without a word.
func (m *consumerMember) watch(ctx context.Context, client *kgo.Client) {
	limited, cancel := context.WithTimeout(ctx, member.Patience)
	defer cancel()
	err := m.checkIdentities(limited, client)
	ends, listErr := m.listOffsets(limited, client, m.meter.held(), logEnd)
	for p, end := range ends {
		p.mu.Lock()
		p.end = end
		p.mu.Unlock()
	}
	err = cmp.Or(err, listErr)
	if ctx.Err() == nil && m.meter.setTrouble(readingTopics, err) {
		m.warn(err)
	}
}

// checkIdentities ends the member if one of its topics was replaced.
func (m *consumerMember) checkIdentities(ctx context.Context, client *kgo.Client) error {
	changed, err := m.identify(ctx, client)
	if changed {
		m.leave(errRejoin)
		return errRejoin
	}
	return err
}

// commit stores the position of every partition that has moved.
func (m *consumerMember) commit(ctx context.Context, client *kgo.Client) {
	limited, cancel := context.WithTimeout(ctx, member.Patience)
	defer cancel()
	select {
	case m.committing <- struct{}{}:
		defer func() { <-m.committing }()
	case <-limited.Done():
		return // the commits before this one report the trouble
	}

	offsets, stamps := map[string]map[int32]kgo.EpochOffset{}, map[topicPartition]*string{}
	moved := map[topicPartition]*consumerPartition{}
	for _, p := range m.meter.held() {
		p.mu.Lock()
		at, stored, identity := p.schedule.position(), p.stamped && p.stored == p.schedule.position(), p.identity
		p.mu.Unlock()
		if at.Offset < 0 || stored || identity.id != m.identities.get(p.Topic).id {
			continue
		}
		if offsets[p.Topic] == nil {
			offsets[p.Topic] = map[int32]kgo.EpochOffset{}
		}
		offsets[p.Topic][p.Partition], stamps[p.key()], moved[p.key()] = at, new(identity.stamp()), p
	}
	if len(moved) == 0 {
		m.meter.setTrouble(committingOffsets, nil)
		return
	}

	names := map[[16]byte]string{} // a newer broker answers with ids alone
	limited = kgo.PreCommitFnContext(limited, func(req *kmsg.OffsetCommitRequest) error {
		for _, topic := range req.Topics {
			names[topic.TopicID] = topic.Topic
			for i, p := range topic.Partitions {
				topic.Partitions[i].Metadata = stamps[topicPartition{topic.Topic, p.Partition}]
			}
		}
		return nil
	})
	var failure error
	client.CommitOffsetsSync(limited, offsets, func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, resp *kmsg.OffsetCommitResponse, err error) {
		if failure = err; err != nil {
			return
		}
		for _, topic := range resp.Topics {
			for _, answer := range topic.Partitions {
				failure = cmp.Or(failure, kerr.ErrorForCode(answer.ErrorCode))
				if p := moved[topicPartition{cmp.Or(topic.Topic, names[topic.TopicID]), answer.Partition}]; p != nil && answer.ErrorCode == 0 {
					p.mu.Lock()
					p.stored, p.stamped = offsets[p.Topic][p.Partition], true
					p.mu.Unlock()
				}
			}
		}
	})
	if failure == nil {
		m.meter.setTrouble(committingOffsets, nil)
	} else if !errors.Is(failure, context.Canceled) {
		failure = fail("commit offsets", failure)
		m.meter.setTrouble(committingOffsets, failure)
		m.warn(failure)
	}
}
