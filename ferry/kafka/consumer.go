package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/hookq"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/ferry/internal/member"
	"github.com/ferry-outbox/ferry-go/internal/backoff"
)

// A Consumer is one member of a consumer group. It passes each record to a
// handler, in order within a partition and concurrently across partitions.
//
// An offset is committed only after its handler has succeeded, so a crash
// repeats the latest records. An inbox makes that harmless.
type Consumer struct {
	cluster Cluster
	group   string
	topics  []string
	handler ferry.Handler
	cfg     ConsumerConfig
	log     *slog.Logger
	hooks   hookq.Set[ConsumerHooks]
	running atomic.Bool
}

// NewConsumer checks its arguments and returns a member of group, without any
// I/O. [ferry.Handle] makes a handler from a codec and a typed function.
func NewConsumer(cluster Cluster, group string, topics []string, handler ferry.Handler, cfg ConsumerConfig) (*Consumer, error) {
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
	if err := kgo.ValidateOpts(c.memberOptions()...); err != nil {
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

	var dead *Sender
	if topic := c.cfg.DeadLetterTopic; topic != "" {
		var err error
		if dead, err = NewSender(c.cluster, Config{Topics: []string{topic}, Logger: c.log}); err != nil {
			return err
		}
		defer dead.Close()
	}
	for failures := 1; ; failures++ {
		switch err := c.checkTopics(ctx); {
		case ctx.Err() != nil:
			return nil
		case err == nil:
			return c.runMember(ctx, dead)
		case errors.Is(err, ferry.ErrFatal):
			return err
		default:
			c.warn(err)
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
	topics := c.topics
	if c.cfg.DeadLetterTopic != "" {
		topics = append(slices.Clone(topics), c.cfg.DeadLetterTopic)
	}
	for _, topic := range topics {
		if _, err := member.Describe(ctx, admin, topic); err != nil {
			return &Error{Kind: member.Kind(err), Op: fmt.Sprintf("topic %q", topic), Err: err}
		}
	}
	return nil
}

// pause waits out a retry's delay. It reports false if ctx ended first.
func (c *Consumer) pause(ctx context.Context, failures int) bool {
	return backoff.Sleep(ctx, backoff.Policy(c.cfg.Retry).Delay(failures))
}

func (c *Consumer) warn(err error) {
	c.log.Warn("consumer has trouble with Kafka", "error", err)
	hookq.Call(c.hooks, func(h ConsumerHooks) func(error) { return h.OnError }, err)
}
