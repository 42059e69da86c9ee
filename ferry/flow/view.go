package flow

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/event"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/backoff"
	"github.com/ferry-outbox/ferry-go/internal/topicname"
)

// ErrNotCaughtUp reports a read of a [View] that does not have the whole state:
// it is not running, or is still reading the snapshot topic from its start.
var ErrNotCaughtUp = errors.New("the view has not caught up")

// ViewConfig tunes a [View]. The zero value suits most services.
type ViewConfig struct {
	// Retry paces the view during an outage.
	Retry ferry.Backoff

	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// A View is a copy in memory of a flow's committed state, of type S. It follows
// all partitions of the snapshot topic, joins no group and writes nothing, so it
// may run in any process. Each flush appears whole. It is safe for concurrent use.
type View[S any] struct {
	state codec.Codec[S]
	*mirror
}

// A mirror is the part of a view that does not know the state's type.
type mirror struct {
	cluster kafkax.Cluster
	topic   string
	retry   backoff.Policy
	log     *slog.Logger
	asking  chan struct{} // tells Run to set a goal

	loggedIn bool // a login has worked; only Run's goroutine uses it

	mu         sync.RWMutex
	running    bool
	ended      error // why Run last returned, until it is called again
	topicID    [16]byte
	partitions []*mirrorPartition
	whole      bool // the partitions have caught up since they were last empty
	current    bool // and on this connection

	// Calls of CatchUp are numbered. Those up to answered may return.
	asked, answered int64
	goals           []goal
	holes           int64         // counts the times that a reader found offsets missing
	changed         chan struct{} // is closed and replaced when answered or ended is set
}

// NewView returns a view of a flow's snapshot topic, which by default is the
// group's name and "-snapshots". state is the fold's codec. It does not connect.
func NewView[S any](cluster kafka.Cluster, snapshotTopic string, state codec.Codec[S], cfg ViewConfig) (*View[S], error) {
	if state == nil {
		return nil, fmt.Errorf("flow: %w view: it needs the state's codec", ferry.ErrInvalid)
	}
	if err := topicname.Check(snapshotTopic); err != nil {
		return nil, fmt.Errorf("flow: %w snapshot topic: %w", ferry.ErrInvalid, err)
	}
	retry, err := backoff.Policy(cfg.Retry).WithDefaults()
	if err != nil {
		return nil, fmt.Errorf("flow: %w %w", ferry.ErrInvalid, err)
	}
	if err := kafkax.Cluster(cluster).Check(); err != nil {
		return nil, fmt.Errorf("flow: %w", err)
	}
	return &View[S]{state, &mirror{
		cluster: kafkax.Cluster(cluster), topic: snapshotTopic, retry: retry,
		log:    cmp.Or(cfg.Logger, slog.Default()).With("topic", snapshotTopic),
		asking: make(chan struct{}, 1), changed: make(chan struct{}),
	}}, nil
}

// Run follows the topic until ctx ends, and then returns nil. It rides out
// outages and waits for a topic that is missing. It returns an error for a
// missing right, and for a record that is not a flow's or has a newer format.
//
// Either way the view forgets the state. Run may then be called again.
func (v *View[S]) Run(ctx context.Context) error {
	v.mu.Lock()
	if v.running {
		v.mu.Unlock()
		return fmt.Errorf("flow: %w call: Run is already running", ferry.ErrInvalid)
	}
	v.running, v.ended = true, nil
	v.mu.Unlock()

	err := v.follow(ctx)
	if err != nil {
		err = fmt.Errorf("flow: view of topic %q: %w", v.topic, err)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.forget()
	v.running, v.ended = false, cmp.Or(err, errViewStopped)
	v.announce()
	return err
}

var errViewStopped = fmt.Errorf("flow: %w, and its Run has ended", ErrNotCaughtUp)

// CatchUp waits until the view shows every flush that was committed before the
// call. That takes a round trip to Kafka, and the end of any flush under way.
// It fails if ctx or Run ends first.
func (v *View[S]) CatchUp(ctx context.Context) error {
	v.mu.Lock()
	v.asked++
	call := v.asked
	v.mu.Unlock()
	v.askForGoal()
	for {
		v.mu.RLock()
		done, ended, changed := v.whole && v.answered >= call, v.ended, v.changed
		v.mu.RUnlock()
		if done || ended != nil {
			return ended
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return fmt.Errorf("flow: %w: %w", ErrNotCaughtUp, context.Cause(ctx))
		}
	}
}

func (m *mirror) askForGoal() {
	select {
	case m.asking <- struct{}{}:
	default:
	}
}

// Get returns a key's state, or the zero value and false if it has none. The
// state is decoded for each call, so the caller may change it.
//
// It fails with [ErrNotCaughtUp] until the view has first caught up. After that
// it never waits for Kafka: during an outage it gives the last state that it saw.
func (v *View[S]) Get(key string) (state S, ok bool, err error) {
	found, ok, err := v.find(key)
	if err != nil || !ok {
		return state, false, err
	}
	if err = found.err; err == nil {
		if state, err = v.state.Decode(bytes.Clone(found.state)); err == nil {
			return state, true, nil
		}
		err = event.CodecError(ferry.ErrUndecodable, "state", err)
	}
	var none S
	return none, false, fmt.Errorf("flow: view of key %.60q: %w", key, err)
}

func (m *mirror) find(key string) (found mirrored, ok bool, err error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	// The input's producers chose the key's partition, by rules of their own.
	for _, p := range m.partitions {
		if found, ok = p.states[key]; ok {
			break
		}
	}
	return found, ok, m.readable()
}

// Keys returns in order the keys that have a state and start with prefix. It
// looks at every key, and fails as [View.Get] does.
func (v *View[S]) Keys(prefix string) ([]string, error) {
	var keys []string
	v.mu.RLock()
	if err := v.readable(); err != nil {
		v.mu.RUnlock()
		return nil, err
	}
	for _, p := range v.partitions {
		for key := range p.states {
			if strings.HasPrefix(key, prefix) {
				keys = append(keys, key)
			}
		}
	}
	v.mu.RUnlock()
	slices.Sort(keys)
	return slices.Compact(keys), nil
}

// The methods below need the lock.

func (m *mirror) readable() error {
	if !m.whole {
		return fmt.Errorf("flow: %w", ErrNotCaughtUp)
	}
	return nil
}

func (m *mirror) forget() { m.partitions, m.goals, m.whole = nil, nil, false }

func (m *mirror) announce() {
	close(m.changed)
	m.changed = make(chan struct{})
}
