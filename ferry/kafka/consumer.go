package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/hookq"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/ferry/internal/member"
	"github.com/ferry-outbox/ferry-go/internal/backoff"
)

// A Consumer is one member of a consumer group. It passes each record to a
// handler, in order within a partition and concurrently across partitions. With
// [ConsumerConfig.Concurrency] a partition's keys are handled side by side.
//
// An offset is committed only after the records before it are finished, so a
// crash repeats the latest records. An inbox makes that harmless.
type Consumer struct {
	cluster Cluster
	group   string
	topics  []string
	handler ferry.BatchHandler
	cfg     ConsumerConfig
	log     *slog.Logger
	hooks   hookq.Set[ConsumerHooks]
	running atomic.Bool

	// What the user's options say of two things that the consumer does itself.
	commitEvery time.Duration
	adjust      adjustFunc

	identities topicIdentities
	meter      consumerMeter
}

// NewConsumer checks its arguments and returns a member of group, without any
// I/O. [ferry.Handle] makes a handler from a codec and a typed function.
func NewConsumer(cluster Cluster, group string, topics []string, handler ferry.Handler, cfg ConsumerConfig) (*Consumer, error) {
	if cfg.MaxBatch != 0 {
		return nil, fmt.Errorf("kafka: %w config: MaxBatch is for NewBatchConsumer", ferry.ErrInvalid)
	}
	var alone ferry.BatchHandler
	if handler != nil {
		alone = func(ctx context.Context, batch []ferry.Message) error { return handler(ctx, batch[0]) }
	}
	cfg.MaxBatch = 1
	return NewBatchConsumer(cluster, group, topics, alone, cfg)
}

// NewBatchConsumer is [NewConsumer] for a handler of batches, such as
// [ferry.HandleBatch] makes. A batch has the records that are waiting, up to
// [ConsumerConfig.MaxBatch]; the consumer never waits to fill one.
func NewBatchConsumer(cluster Cluster, group string, topics []string, handler ferry.BatchHandler, cfg ConsumerConfig) (*Consumer, error) {
	if handler == nil {
		return nil, fmt.Errorf("kafka: %w handler: it is nil", ferry.ErrInvalid)
	}
	cfg, err := cfg.withDefaults(topics)
	if err = cmp.Or(member.CheckGroup(group), err, kafkax.Cluster(cluster).Check()); err != nil {
		return nil, fmt.Errorf("kafka: %w", err)
	}
	c := &Consumer{
		cluster: cluster, group: group, topics: slices.Clone(topics), handler: handler, cfg: cfg,
		log: cfg.Logger.With("group", group),
	}
	if err := c.readOptions(); err != nil {
		return nil, fmt.Errorf("kafka: %w group options: %w", ferry.ErrInvalid, err)
	}
	c.hooks = hookq.NewSet(cfg.Hooks, c.log)
	return c, nil
}

// Run consumes until ctx ends, and then returns nil. It rides out outages. It
// returns an error for a record under [PolicyStop], and one that matches
// [ferry.ErrFatal] for wrong settings or rights, or a topic that is missing at
// the start.
//
// Either way it first waits for its handlers, commits what they finished and
// leaves the group. It may then be called again.
func (c *Consumer) Run(ctx context.Context) error {
	if !c.running.CompareAndSwap(false, true) {
		return fmt.Errorf("kafka: %w call: the consumer is already running", ferry.ErrInvalid)
	}
	defer c.running.Store(false)
	defer c.hooks.Flush()
	defer c.meter.clearTroubles()
	c.noteMembership(false)

	var dead *Sender
	if topic := c.cfg.DeadLetterTopic; topic != "" {
		var err error
		if dead, err = NewSender(c.cluster, Config{Topics: []string{topic}, Logger: c.log}); err != nil {
			return err
		}
		defer dead.Close()
	}
	for failures, started := 0, false; ; {
		switch err := c.checkTopics(ctx); {
		case ctx.Err() != nil:
			return nil
		case err == nil:
			failures, started = 0, true
			if err := c.runMember(ctx, dead); !errors.Is(err, errRejoin) {
				return err
			}
		case errors.Is(err, ferry.ErrFatal) && (!started || !errors.Is(err, member.ErrNoTopic) && !kafkax.LoginRefused(err)):
			return err
		default:
			failures++
			c.warn(err)
			c.meter.setTrouble(readingTopics, err)
			c.pause(ctx, failures)
		}
	}
}

func (c *Consumer) checkTopics(ctx context.Context) error {
	admin, err := c.cluster.newClient()
	if err != nil {
		return fail("make a client", err)
	}
	defer admin.Close()
	if err := c.cluster.ping(ctx, admin); err != nil {
		return err
	}
	if topic := c.cfg.DeadLetterTopic; topic != "" && !kafkax.MayCreate(admin) {
		if _, err := member.Describe(ctx, admin, topic); err != nil {
			return topicFailure(topic, err)
		}
	}
	_, err = c.identify(ctx, admin)
	return err
}

// pause waits out a retry's delay. It reports false if ctx ended first.
func (c *Consumer) pause(ctx context.Context, failures int) bool {
	return backoff.Sleep(ctx, backoff.Policy(c.cfg.Retry).Delay(failures))
}

func (c *Consumer) warn(err error) {
	c.meter.errors.Add(1)
	c.log.Warn("consumer has trouble with Kafka", "error", err)
	hookq.Call(c.hooks, func(h ConsumerHooks) func(error) { return h.OnError }, err)
}
