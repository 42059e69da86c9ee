package flow

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/internal/backoff"
	"github.com/ferry-outbox/ferry-go/internal/topicname"
)

// Config tunes a [Flow]. The zero value suits most services.
type Config struct {
	// SnapshotTopic holds the state, and serves this flow alone. It must be
	// compacted and have as many partitions as the input; Run creates it if
	// it is missing. Empty means the group's name and "-snapshots".
	SnapshotTopic string

	// TransactionalID is the prefix of each partition's transactional.id,
	// "<prefix>-<partition>". All members of the group should use the same one,
	// and no other flow may. Empty means the group's name.
	TransactionalID string

	// FlushInterval is the longest that a change waits for a flush, and so
	// the delay of emitted events. Zero means one second.
	FlushInterval time.Duration

	// FlushCount is the number of events and timers after which a partition
	// flushes sooner. Zero means 10,000.
	FlushCount int

	// FlushTimeout limits a flush and is its Kafka transaction's timeout.
	// It is at least a second. Zero means 30 seconds.
	FlushTimeout time.Duration

	// NoFlushOnRevoke gives a partition up at once, in a rebalance or when Run
	// ends. Its next owner folds the unflushed events again.
	NoFlushOnRevoke bool

	// DeadLetterTopic, if set, gets each record that has no key, that cannot
	// be decoded, or for which [Fold].Handler returns [ferry.ErrUndecodable], in
	// the transaction that passes it. Otherwise such a record stops the flow.
	DeadLetterTopic string

	// AllowGaps carries on, with a warning, when Kafka has deleted input that
	// was never folded. Otherwise that stops the flow.
	AllowGaps bool

	// Retry paces a partition after an outage or a fence.
	Retry ferry.Backoff

	// GroupOptions tune the group membership: its balancer and timeouts. The
	// flow keeps the partition callbacks for itself.
	GroupOptions []kgo.GroupOpt

	// Hooks observe the flow.
	Hooks []Hooks

	// Logger defaults to [slog.Default].
	Logger *slog.Logger

	// MoreInputs are further topics that are folded into the same states. They
	// must have as many partitions as the first, and place keys alike. There is
	// no order between topics. One that is added later is read from its start.
	MoreInputs []string

	// FoldTimeout limits one call of the fold. The call's context then ends,
	// and the partition goes back to its last flush and tries again. If the
	// call has still not returned five seconds later, Run leaves it behind and
	// returns an error, so that other members take over. Zero means no limit.
	FoldTimeout time.Duration

	// DropRepeats drops a record whose topic, key and id are those of one of
	// the last DropRepeats events that its partition folded. They are saved
	// with the state. It is at most 10,000,000. Zero folds every record.
	DropRepeats int

	// StableIDs, if set, gives an emitted event that has no id the same one
	// whenever the same record is folded, by any group; so too for the events
	// of a timer that the record set. The text is mixed into the ids: never
	// change it, and give each flow its own. Empty means random ids.
	StableIDs string

	// IDHeader and TypeHeader name the headers that hold an event's id and
	// type. A record that lacks one is read as if it were not set. IDHeader may
	// be [ferry.IDFromPlace]. Empty means Ferry's own.
	IDHeader, TypeHeader string

	// Cache, if set, keeps the state on a local disk, and only the keys in use
	// in memory. See [github.com/ferry-outbox/ferry-go/ferry/flow/diskcache].
	Cache Cache

	// AllowRemadeInputs carries on, with a warning, when an input has been
	// deleted and created again: the new topic is folded from its start into the
	// old state. Events that both topics had are folded twice. Otherwise such a
	// topic stops the flow.
	AllowRemadeInputs bool
}

func (c Config) reader() kafkax.Reader {
	return kafkax.Reader{IDHeader: c.IDHeader, TypeHeader: c.TypeHeader}
}

func (c Config) withDefaults(group, topic string) (Config, error) {
	c.SnapshotTopic = cmp.Or(c.SnapshotTopic, group+"-snapshots")
	c.TransactionalID = cmp.Or(c.TransactionalID, group)
	switch {
	case !utf8.ValidString(c.TransactionalID) || len(c.TransactionalID) > 255:
		return c, fmt.Errorf("%w transactional id %.60q: use at most 255 bytes of UTF-8", ferry.ErrInvalid, c.TransactionalID)
	case c.FlushInterval < 0:
		return c, fmt.Errorf("%w flush interval %v: it is negative", ferry.ErrInvalid, c.FlushInterval)
	case c.FlushCount < 0:
		return c, fmt.Errorf("%w flush count %d: it is negative", ferry.ErrInvalid, c.FlushCount)
	case c.FlushTimeout != 0 && c.FlushTimeout < time.Second:
		return c, fmt.Errorf("%w flush timeout %v: use at least a second", ferry.ErrInvalid, c.FlushTimeout)
	case c.FoldTimeout < 0:
		return c, fmt.Errorf("%w fold timeout %v: it is negative", ferry.ErrInvalid, c.FoldTimeout)
	case c.DropRepeats < 0 || c.DropRepeats > maxWindow:
		return c, fmt.Errorf("%w DropRepeats %d: use 0 to %d", ferry.ErrInvalid, c.DropRepeats, maxWindow)
	}
	inputs := append([]string{topic}, c.MoreInputs...)
	for i, input := range inputs {
		if err := topicname.Check(input); err != nil {
			return c, fmt.Errorf("%w input: %w", ferry.ErrInvalid, err)
		}
		if slices.Contains(inputs[:i], input) {
			return c, fmt.Errorf("%w input %q: it is named twice", ferry.ErrInvalid, input)
		}
	}
	if c.DeadLetterTopic == c.SnapshotTopic || slices.Contains(inputs, c.SnapshotTopic) || slices.Contains(inputs, c.DeadLetterTopic) {
		return c, fmt.Errorf("%w topics: the input, snapshot and dead-letter topics must differ", ferry.ErrInvalid)
	}
	c.MoreInputs = inputs[1:]
	if err := topicname.Check(c.SnapshotTopic); err != nil {
		return c, fmt.Errorf("%w snapshot topic: %w", ferry.ErrInvalid, err)
	}
	if c.DeadLetterTopic != "" {
		if err := topicname.Check(c.DeadLetterTopic); err != nil {
			return c, fmt.Errorf("%w dead-letter topic: %w", ferry.ErrInvalid, err)
		}
	}
	retry, err := backoff.Policy(c.Retry).WithDefaults()
	if err != nil {
		return c, fmt.Errorf("%w %w", ferry.ErrInvalid, err)
	}
	c.Retry = ferry.Backoff(retry)
	c.FlushInterval = cmp.Or(c.FlushInterval, time.Second)
	c.FlushCount = cmp.Or(c.FlushCount, 10_000)
	c.FlushTimeout = cmp.Or(c.FlushTimeout, 30*time.Second)
	c.GroupOptions = slices.Clone(c.GroupOptions)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c, c.reader().Check()
}
