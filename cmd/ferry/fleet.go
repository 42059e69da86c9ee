package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ferry-outbox/ferry-go/cmd/ferry/internal/storeurl"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/backoff"
)

const (
	// maxTasks bounds the outboxes that are opened, removed or drained at once.
	maxTasks = 8

	// listTimeout leaves time to scan a large Redis.
	listTimeout = time.Minute
)

// A fleetRun is ferry relay for a list or a pattern of outboxes. It keeps the fleet
// equal to what the server has.
type fleetRun struct {
	*relayCmd
	patterns []storeurl.Pattern
	db       storeurl.Database
	pub      ferry.Publisher
	cfg      ferry.RelayConfig
	mon      *monitor // may be nil
	fleet    *ferry.Fleet

	mu       sync.Mutex
	members  map[string]func() // by name; each stops the outbox's metrics
	unopened map[string]error
	unlisted error
}

func (c *relayCmd) runFleet(ctx context.Context, con *console, pub ferry.Publisher, cfg ferry.RelayConfig, mon *monitor) (err error) {
	r := &fleetRun{
		relayCmd: c, pub: pub, cfg: cfg, mon: mon,
		members: map[string]func(){}, unopened: map[string]error{}, unlisted: errors.New("the outboxes are being opened"),
	}
	if r.patterns, err = storeurl.ParsePatterns(c.Outbox); err != nil {
		return fmt.Errorf("--outbox: %w", err)
	}
	if c.Rescan <= 0 {
		return errors.New("--rescan must be above zero")
	}
	if r.fleet, err = ferry.NewFleet(pub, cfg); err != nil {
		return err
	}
	server := c.config(c.Store)
	server.Name = "fleet" // each outbox is opened by its own
	if r.db, err = storeurl.Connect(ctx, server); err != nil {
		return err
	}
	defer r.db.Close()
	refs, err := r.find(ctx)
	if err != nil {
		return err
	}
	if mon != nil {
		if err := mon.observeUnopened(r.unopenedNames); err != nil {
			return err
		}
		mon.serve(r.health, cfg.Logger)
	}
	if c.UntilEmpty {
		return r.drain(ctx, con, refs)
	}
	if len(refs) == 0 {
		cfg.Logger.Warn("no outbox matches yet", "pattern", c.Outbox)
	}

	var scans sync.WaitGroup
	defer scans.Wait()
	scans.Go(func() {
		for r.follow(ctx, refs, nil); backoff.Sleep(ctx, c.Rescan); {
			refs, err := r.find(ctx)
			r.follow(ctx, refs, err)
		}
	})
	return r.fleet.Run(ctx)
}

func (r *fleetRun) find(ctx context.Context) ([]storeurl.Ref, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	return storeurl.Find(ctx, r.db, r.patterns)
}

// follow adds and removes outboxes. A list that may be incomplete removes none.
func (r *fleetRun) follow(ctx context.Context, refs []storeurl.Ref, unlisted error) {
	listed := map[string]bool{}
	for _, ref := range refs {
		listed[ref.String()] = true
	}
	gone := func(name string) bool { return unlisted == nil && !listed[name] }
	r.mu.Lock()
	maps.DeleteFunc(r.unopened, func(name string, _ error) bool { return gone(name) })
	names := slices.Collect(maps.Keys(r.members))
	r.mu.Unlock()

	// One that was dropped and made again has another id, and must be opened again.
	each(names, func(name string) {
		if gone(name) || errors.Is(r.fleet.Health(name), ferry.ErrNotMigrated) {
			r.remove(name)
		}
	})
	each(refs, func(ref storeurl.Ref) { r.add(ctx, ref) })

	r.mu.Lock()
	before := r.unlisted
	r.unlisted = unlisted
	r.mu.Unlock()
	if ctx.Err() == nil && isNews(unlisted, before) {
		r.cfg.Logger.Warn("cannot list the outboxes; trying on", "error", unlisted)
	}
}

func isNews(err, before error) bool {
	return err != nil && (before == nil || before.Error() != err.Error())
}

func (r *fleetRun) remove(name string) {
	r.fleet.Remove(name)
	r.mu.Lock()
	unobserve := r.members[name]
	delete(r.members, name)
	r.mu.Unlock()
	unobserve()
	r.cfg.Logger.Info("outbox removed", "outbox", name)
}

func (r *fleetRun) add(ctx context.Context, ref storeurl.Ref) {
	name := ref.String()
	r.mu.Lock()
	_, member := r.members[name]
	before := r.unopened[name]
	r.mu.Unlock()
	if member {
		return
	}
	store, hooks, unobserve, err := r.openRef(ctx, ref)
	if err == nil {
		if err = r.fleet.Add(name, store, hooks...); err != nil {
			unobserve()
		}
	}
	if ctx.Err() == nil && isNews(err, before) {
		r.cfg.Logger.Error("cannot open the outbox; trying on", "outbox", name, "error", err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		r.unopened[name] = err
		return
	}
	delete(r.unopened, name)
	r.members[name] = unobserve
}

// openRef opens an outbox, and starts its metrics if there are any.
func (r *fleetRun) openRef(ctx context.Context, ref storeurl.Ref) (_ ferry.Store, hooks []ferry.Hooks, unobserve func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, r.ConnectTimeout)
	defer cancel()
	outbox, err := r.db.At(ref).Open(ctx)
	if err != nil {
		return nil, nil, nil, err
	}
	if r.mon == nil {
		return outbox.Store, nil, func() {}, nil
	}
	telemetry := r.mon.Named(ref.String())
	unobserve, err = telemetry.Observe(outbox.Store)
	return outbox.Store, []ferry.Hooks{telemetry.RelayHooks(outbox.Store)}, unobserve, err
}

// unopenedNames are the outboxes that have no metrics of their own.
func (r *fleetRun) unopenedNames() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(maps.Keys(r.unopened))
}

// health is [ferry.Fleet.Health], and knows of the outboxes that could not be opened.
func (r *fleetRun) health(names ...string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	var faults []error
	if len(names) == 0 {
		faults = []error{r.unlisted, r.fleet.Health()}
		names = slices.Sorted(maps.Keys(r.unopened))
	}
	for _, name := range names {
		if err := r.unopened[name]; err != nil {
			faults = append(faults, fmt.Errorf("outbox %q: %w", name, err))
		} else {
			faults = append(faults, r.fleet.Health(name))
		}
	}
	return errors.Join(faults...)
}

// drain empties each outbox that it can, and then reports those that it could not.
func (r *fleetRun) drain(ctx context.Context, con *console, refs []storeurl.Ref) error {
	if len(refs) == 0 {
		return fmt.Errorf("no outbox matches %.60q", r.Outbox)
	}
	var failures []error
	each(refs, func(ref storeurl.Ref) {
		status, err := r.drainOne(ctx, ref)
		r.mu.Lock()
		defer r.mu.Unlock()
		if err != nil {
			failures = append(failures, fmt.Errorf("outbox %q: %w", ref, err))
			return
		}
		fmt.Fprintf(con.out, "%s: drained: %d pending, %d dead, %d held\n", escape(ref.String()), status.Pending, status.Dead, status.Held)
	})
	return errors.Join(failures...)
}

func (r *fleetRun) drainOne(ctx context.Context, ref storeurl.Ref) (ferry.Status, error) {
	store, hooks, _, err := r.openRef(ctx, ref) // its metrics end with the command
	if err != nil {
		return ferry.Status{}, err
	}
	cfg := r.cfg
	if cfg.Hooks = hooks; ref.Place != "" {
		cfg.Logger = cfg.Logger.With(slog.String("place", ref.Place))
	}
	relay, err := ferry.NewRelay(store, r.pub, cfg)
	if err == nil {
		err = relay.Drain(ctx)
	}
	if err != nil {
		return ferry.Status{}, err
	}
	return readStatus(ctx, store)
}

// each calls do for all the items, maxTasks at a time.
func each[T any](items []T, do func(T)) {
	var tasks sync.WaitGroup
	places := make(chan struct{}, maxTasks)
	for _, item := range items {
		places <- struct{}{}
		tasks.Go(func() {
			defer func() { <-places }()
			do(item)
		})
	}
	tasks.Wait()
}
