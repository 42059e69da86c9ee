package ferry

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ferry-outbox/ferry-go/ferry/internal/event"
)

// A Fleet runs a [Relay] for each of many outboxes, which may be added and
// removed while it runs. An outbox that fails is tried again, and the others
// go on. Its relays share their lanes with any others, in a fleet or not.
//
// Open the stores on one pool or client, so that they share its connections.
// A Fleet is safe for concurrent use.
type Fleet struct {
	pub Publisher
	cfg RelayConfig

	inRun  atomic.Bool
	relays sync.WaitGroup

	mu      sync.Mutex
	members map[string]*fleetMember
	leaving []*fleetMember  // those that a Remove is waiting for
	running context.Context // Run's, until it ends
}

// NewFleet checks cfg, which holds for every outbox, and returns an empty fleet,
// without any I/O. The caller closes the stores' connections and the publisher
// after it stops.
func NewFleet(pub Publisher, cfg RelayConfig) (*Fleet, error) {
	if pub == nil {
		return nil, fmt.Errorf("ferry: %w fleet: it needs a publisher", ErrInvalid)
	}
	if _, err := cfg.withDefaults(); err != nil {
		return nil, fmt.Errorf("ferry: %w", err)
	}
	return &Fleet{pub: pub, cfg: cfg, members: map[string]*fleetMember{}}, nil
}

// Add gives the fleet an outbox, whose relay starts at once if the fleet is
// running. It does no I/O. The name stands for the outbox in logs, in
// [Fleet.Health] and in [LaneInfo]. The hooks observe this outbox alone, beside
// those of the fleet's config; different outboxes' hooks run concurrently.
//
// It refuses a name that the fleet has, and an outbox whose id it has.
func (f *Fleet) Add(name string, store Store, hooks ...Hooks) error {
	if name == "" || !event.IsLabel(name) {
		return fmt.Errorf("ferry: %w name %.60q in a fleet: use 1 to %d bytes of UTF-8 without NUL", ErrInvalid, name, event.MaxLabelBytes)
	}
	cfg := f.cfg
	cfg.Hooks = slices.Concat(cfg.Hooks, hooks)
	relay, err := newRelay(store, f.pub, cfg, name)
	if err != nil {
		return err
	}
	m := &fleetMember{name: name, id: store.Meta().ID, relay: relay}

	f.mu.Lock()
	defer f.mu.Unlock()
	if f.members[name] != nil {
		return fmt.Errorf("ferry: %w name %q: the fleet has an outbox of that name", ErrInvalid, name)
	}
	for _, other := range f.members {
		if other.id == m.id {
			return fmt.Errorf("ferry: %w outbox %q: it has the id %s, as %q has; if it is a copy, run \"ferry migrate --new-id\" on it",
				ErrInvalid, name, m.id, other.name)
		}
	}
	if f.members[name] = m; f.running != nil {
		m.start(f.running, &f.relays)
	}
	return nil
}

// Remove stops an outbox's relay, as the end of [Relay.Run] does, and returns
// when the fleet no longer uses its store. Pending events stay in the outbox.
// It does nothing if the fleet has no such outbox.
func (f *Fleet) Remove(name string) {
	f.mu.Lock()
	if m := f.members[name]; m != nil && m.stop != nil {
		f.leaving = append(f.leaving, m)
	}
	delete(f.members, name)
	leaving := slices.DeleteFunc(slices.Clone(f.leaving), func(m *fleetMember) bool { return m.name != name })
	f.mu.Unlock()
	for _, m := range slices.Backward(leaving) { // the latest is the one that has yet to be told
		m.stop()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.leaving = slices.DeleteFunc(f.leaving, func(m *fleetMember) bool { return slices.Contains(leaving, m) })
}

// Run delivers every outbox's events until ctx ends. Then it finishes the open
// batches, releases the lanes and returns nil.
//
// No outbox can end it. What would make [Relay.Run] return goes to the log and
// to [Fleet.Health], and that outbox's relay starts again after a pause.
func (f *Fleet) Run(ctx context.Context) error {
	if !f.inRun.CompareAndSwap(false, true) {
		return errors.New("ferry: fleet is already running")
	}
	defer f.inRun.Store(false)
	f.mu.Lock()
	f.running = ctx
	for _, m := range f.members {
		m.start(ctx, &f.relays)
	}
	f.mu.Unlock()

	<-ctx.Done()
	f.mu.Lock()
	f.running = nil
	f.mu.Unlock()
	f.relays.Wait()
	return nil
}

// Health is [Relay.Health] for the outboxes with the given names, or for all if
// there are none. The error has a line for each one that is unhealthy.
func (f *Fleet) Health(names ...string) error {
	f.mu.Lock()
	members, running := maps.Clone(f.members), f.running != nil
	f.mu.Unlock()
	if !running {
		return errors.New("ferry: fleet is not running")
	}
	if len(names) == 0 {
		names = slices.Sorted(maps.Keys(members))
	}
	var faults []error
	for _, name := range names {
		if m := members[name]; m == nil {
			faults = append(faults, fmt.Errorf("outbox %.300q: the fleet does not have it", name))
		} else if err := m.health(); err != nil {
			faults = append(faults, fmt.Errorf("outbox %q: %w", name, err))
		}
	}
	return errors.Join(faults...)
}
