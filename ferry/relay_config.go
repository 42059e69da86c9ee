package ferry

import (
	"cmp"
	"fmt"
	"log/slog"
	"time"

	"github.com/ferry-outbox/ferry-go/ferry/internal/event"
	"github.com/ferry-outbox/ferry-go/internal/backoff"
	"github.com/ferry-outbox/ferry-go/internal/topicname"
)

const (
	firstBatchSize = 100
	grownBatchSize = 1_000
	maxBatchSize   = 10_000
	maxBatchBytes  = 64 << 20
	minLease       = 100 * time.Millisecond
)

// RelayConfig tunes a [Relay]. The zero value suits most services.
type RelayConfig struct {
	// Name identifies the relay in logs and in [Status]. A random suffix is
	// added, so replicas may share it. Empty means the host's name.
	Name string

	// BatchSize caps the events in a batch, at up to 10,000. Zero means 100,
	// growing to 1,000 for as long as a lane has a backlog.
	BatchSize int

	// BatchBytes caps the size of a batch, at up to 64 MiB. A larger event
	// travels alone. Zero means 1 MiB.
	BatchBytes int

	// Lease is how long a silent relay keeps its lanes, at least 100 ms.
	// Zero means 10 seconds.
	Lease time.Duration

	// Poll is the longest that an idle relay goes without looking for events.
	// It looks more often after an event or a wake-up. Zero means 250 ms.
	Poll time.Duration

	// StopTimeout is how long a relay that stops, or hands a lane over, waits
	// for an open batch. The next owner settles what is left.
	// Zero means 10 seconds.
	StopTimeout time.Duration

	// Retry paces a lane after a failure. A relay never gives up.
	Retry Backoff

	// SkipDead lets a key's later events pass its dead letter, which gives up
	// their order. By default they wait behind it.
	SkipDead bool

	// DeadLetterTopic, if set, gets one copy of each dead letter.
	DeadLetterTopic string

	// Hooks observe the relay.
	Hooks []Hooks

	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Backoff is a retry policy. The wait doubles from Min up to Max, and each is
// shortened at random by up to half.
type Backoff struct {
	// Min defaults to 50 ms.
	Min time.Duration

	// Max defaults to 5 seconds, or to Min if that is longer.
	Max time.Duration
}

func (c RelayConfig) withDefaults() (RelayConfig, error) {
	switch {
	case !event.IsLabel(c.Name):
		return c, fmt.Errorf("%w relay name %.60q: use at most %d bytes of UTF-8 without NUL", ErrInvalid, c.Name, event.MaxLabelBytes)
	case c.BatchSize < 0 || c.BatchSize > maxBatchSize:
		return c, fmt.Errorf("%w batch size %d: use 1 to %d", ErrInvalid, c.BatchSize, maxBatchSize)
	case c.BatchBytes < 0 || c.BatchBytes > maxBatchBytes:
		return c, fmt.Errorf("%w batch bytes %d: use 1 to %d", ErrInvalid, c.BatchBytes, maxBatchBytes)
	case c.Lease != 0 && c.Lease < minLease:
		return c, fmt.Errorf("%w lease %v: use at least %v", ErrInvalid, c.Lease, minLease)
	case c.Poll < 0:
		return c, fmt.Errorf("%w poll interval %v: it is negative", ErrInvalid, c.Poll)
	case c.StopTimeout < 0:
		return c, fmt.Errorf("%w stop timeout %v: it is negative", ErrInvalid, c.StopTimeout)
	}
	retry, err := backoff.Policy(c.Retry).WithDefaults()
	if err != nil {
		return c, fmt.Errorf("%w %w", ErrInvalid, err)
	}
	if c.DeadLetterTopic != "" {
		if err := topicname.Check(c.DeadLetterTopic); err != nil {
			return c, fmt.Errorf("%w dead-letter topic: %w", ErrInvalid, err)
		}
	}
	c.Retry = Backoff(retry)
	c.BatchBytes = cmp.Or(c.BatchBytes, 1<<20)
	c.Lease = cmp.Or(c.Lease, 10*time.Second)
	c.Poll = cmp.Or(c.Poll, 250*time.Millisecond)
	c.StopTimeout = cmp.Or(c.StopTimeout, 10*time.Second)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c, nil
}
