package kafka

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/backoff"
	"github.com/ferry-outbox/ferry-go/internal/topicname"
)

// ConsumerConfig tunes a [Consumer]. The zero value reads committed records
// from the start, retries a failing handler for ever, and stops at a record that
// cannot be decoded.
type ConsumerConfig struct {
	// OnUndecodable applies at once to an error that matches
	// [ferry.ErrUndecodable]. Empty means [PolicyStop].
	OnUndecodable Policy

	// OnFailure applies when the handler has failed Attempts times with any
	// other error. Empty means [PolicyRetry]. An error that matches
	// codec.ErrUnavailable is always retried, and is not counted.
	OnFailure Policy

	// Attempts is how often a record is tried before OnFailure applies. The
	// count starts again when its partition changes hands. Zero means 5.
	Attempts int

	// DeadLetterTopic is for [PolicyDeadLetter], and must exist.
	DeadLetterTopic string

	// Retry paces the attempts at a record.
	Retry ferry.Backoff

	// StopTimeout is how long a running handler may go on, in a rebalance or
	// when Run ends, before its context is cancelled. Zero means 10 seconds.
	StopTimeout time.Duration

	// ReadUncommitted also delivers the records of open and aborted Kafka
	// transactions, which gives up a transactional relay's exactly-once.
	ReadUncommitted bool

	// GroupOptions tune the group membership: its balancer, its timeouts and
	// kgo.AutoCommitInterval, which defaults to a second. The consumer keeps
	// the partition callbacks for itself.
	GroupOptions []kgo.GroupOpt

	// Hooks observe the consumer.
	Hooks []ConsumerHooks

	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// A Policy says what a [Consumer] does about a record that it cannot handle.
// None of them skips it.
type Policy string

const (
	// PolicyRetry tries the record again until it succeeds. Its partition
	// waits, and the others go on.
	PolicyRetry Policy = "retry"

	// PolicyStop ends Run with the error. The record is not committed, so it
	// is the first that its partition's next owner gets.
	PolicyStop Policy = "stop"

	// PolicyDeadLetter copies the record to the dead-letter topic, and goes on
	// once Kafka has acknowledged the copy. Later events of its key pass it.
	PolicyDeadLetter Policy = "dead-letter"
)

// ConsumerHooks observe a [Consumer]. Any may be nil.
//
// The functions of one value run in order on a goroutine of their own, after the
// fact. A panic is logged, and while 1,024 calls are waiting further ones are
// dropped. To time or trace each message, wrap the handler instead.
type ConsumerHooks struct {
	// OnAssigned and OnReleased run when the consumer takes a partition, and
	// when it has given one up for whatever reason.
	OnAssigned, OnReleased func(topic string, partition int32)

	// OnFailed runs for each failed attempt at a record.
	OnFailed func(FailureInfo)

	// OnDeadLetter runs when Kafka has acknowledged a record's copy.
	OnDeadLetter func(FailureInfo)

	// OnError runs for trouble with Kafka that the consumer rides out. The
	// error matches kerr.OffsetOutOfRange if Kafka deleted unread records.
	OnError func(error)
}

// FailureInfo describes a failed attempt at a record.
type FailureInfo struct {
	Topic     string
	Partition int32
	Offset    int64

	// ID is the event's.
	ID string

	// Attempt counts from one.
	Attempt int

	// Err is what the handler returned.
	Err error
}

func (c ConsumerConfig) withDefaults(topics []string) (ConsumerConfig, error) {
	c.OnUndecodable = cmp.Or(c.OnUndecodable, PolicyStop)
	c.OnFailure = cmp.Or(c.OnFailure, PolicyRetry)
	policies := []Policy{c.OnUndecodable, c.OnFailure}
	for _, p := range policies {
		if p != PolicyRetry && p != PolicyStop && p != PolicyDeadLetter {
			return c, fmt.Errorf("%w policy %q: use %q, %q or %q", ferry.ErrInvalid, p, PolicyRetry, PolicyStop, PolicyDeadLetter)
		}
	}
	switch {
	case len(topics) == 0:
		return c, fmt.Errorf("%w topics: a consumer needs at least one", ferry.ErrInvalid)
	case c.Attempts < 0:
		return c, fmt.Errorf("%w attempts %d: it is negative", ferry.ErrInvalid, c.Attempts)
	case c.StopTimeout < 0:
		return c, fmt.Errorf("%w stop timeout %v: it is negative", ferry.ErrInvalid, c.StopTimeout)
	case slices.Contains(policies, PolicyDeadLetter) != (c.DeadLetterTopic != ""):
		return c, fmt.Errorf("%w config: set both PolicyDeadLetter and DeadLetterTopic, or neither", ferry.ErrInvalid)
	case c.DeadLetterTopic != "" && slices.Contains(topics, c.DeadLetterTopic):
		return c, fmt.Errorf("%w dead-letter topic %q: the consumer would read its own dead letters", ferry.ErrInvalid, c.DeadLetterTopic)
	case c.DeadLetterTopic != "":
		topics = append(slices.Clone(topics), c.DeadLetterTopic)
	}
	for _, topic := range topics {
		if err := topicname.Check(topic); err != nil {
			return c, fmt.Errorf("%w name: %w", ferry.ErrInvalid, err)
		}
	}
	retry, err := backoff.Policy(c.Retry).WithDefaults()
	if err != nil {
		return c, fmt.Errorf("%w %w", ferry.ErrInvalid, err)
	}
	c.Retry = ferry.Backoff(retry)
	c.Attempts = cmp.Or(c.Attempts, 5)
	c.StopTimeout = cmp.Or(c.StopTimeout, 10*time.Second)
	c.GroupOptions = slices.Clone(c.GroupOptions)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c, nil
}
