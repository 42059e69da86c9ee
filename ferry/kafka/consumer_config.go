package kafka

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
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
	// codec.ErrUnavailable, or comes from [ferry.RetryAfter], is always
	// retried, and is not counted.
	OnFailure Policy

	// Attempts is how often a record is tried before OnFailure applies. The
	// count starts again when its partition changes hands. Zero means 5.
	Attempts int

	// DeadLetterTopic is for [PolicyDeadLetter], and must exist.
	DeadLetterTopic string

	// Retry paces the attempts at a record.
	Retry ferry.Backoff

	// RecoverPanics makes a handler's panic a failure like any other. Otherwise
	// it ends the process.
	RecoverPanics bool

	// Concurrency is how many calls of the handler may run at once for each
	// partition. Above one, only records of the same key keep their order, and
	// a record that fails holds only its key. Zero means one.
	Concurrency int

	// MaxBatch is the most records in a call of a [ferry.BatchHandler]. Zero
	// means 100.
	MaxBatch int

	// MaxBacklog is how many bytes of unfinished records a partition may hold,
	// beside its latest two fetches, before fetching it pauses. Zero means 1 MiB, or
	// 16 MiB if Concurrency is above one.
	MaxBacklog int

	// IDHeader and TypeHeader name the headers that hold an event's id and
	// type. A record that lacks one is read as if it were not set. IDHeader may
	// be [ferry.IDFromPlace]. Empty means Ferry's own.
	IDHeader, TypeHeader string

	// SlowAfter is how long a call of the handler may run before
	// [Consumer.Health] reports it. Zero means 30 seconds.
	SlowAfter time.Duration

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
	// waits, or with Concurrency its key, and the others go on.
	PolicyRetry Policy = "retry"

	// PolicyStop ends Run with the error. The record is not committed, so its
	// partition's next owner gets it again. With Concurrency, the partition's
	// earlier records first have StopTimeout to finish.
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

	// OnFailed runs for each failed attempt at a record. For a batch that
	// fails it runs once, with the first record.
	OnFailed func(FailureInfo)

	// OnDeadLetter runs when Kafka has acknowledged a record's copy.
	OnDeadLetter func(FailureInfo)

	// OnError runs for trouble with Kafka that the consumer rides out. The
	// error matches kerr.OffsetOutOfRange if Kafka deleted unread records, and
	// kerr.UnknownTopicID if a topic was deleted and made again.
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
	case c.Concurrency < 0:
		return c, fmt.Errorf("%w concurrency %d: it is negative", ferry.ErrInvalid, c.Concurrency)
	case c.MaxBatch < 0:
		return c, fmt.Errorf("%w max batch %d: it is negative", ferry.ErrInvalid, c.MaxBatch)
	case c.MaxBacklog < 0:
		return c, fmt.Errorf("%w max backlog %d: it is negative", ferry.ErrInvalid, c.MaxBacklog)
	case c.SlowAfter < 0:
		return c, fmt.Errorf("%w slow after %v: it is negative", ferry.ErrInvalid, c.SlowAfter)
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
	c.SlowAfter = cmp.Or(c.SlowAfter, 30*time.Second)
	c.MaxBatch = cmp.Or(c.MaxBatch, 100)
	if c.Concurrency = cmp.Or(c.Concurrency, 1); c.Concurrency > 1 {
		c.MaxBacklog = cmp.Or(c.MaxBacklog, 16<<20)
	}
	c.MaxBacklog = cmp.Or(c.MaxBacklog, 1<<20)
	c.GroupOptions = slices.Clone(c.GroupOptions)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c, c.reader().Check()
}

func (c ConsumerConfig) reader() kafkax.Reader {
	return kafkax.Reader{IDHeader: c.IDHeader, TypeHeader: c.TypeHeader}
}
