package ferry

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ferry-outbox/ferry-go/internal/backoff"
)

// minPoll is the usual shortest time between two polls. But a wake-up may come just
// before its commit, and no timer is shorter than that, so the first hurriedPolls
// after one follow each other at once.
const (
	minPoll      = time.Millisecond
	hurriedPolls = 4
)

var firstTick = time.Now()

// untilTick returns the time to the next multiple of interval. Idle relays of one
// process thus call their stores at the same instants, and stores that share a
// connection can send those calls together.
func untilTick(interval time.Duration) time.Duration {
	return interval - time.Since(firstTick)%interval
}

// A poller looks for events on behalf of all the idle lanes of a relay. It
// polls often just after a wake-up, and less often the longer nothing happens.
type poller struct {
	store    Store
	longest  time.Duration
	woken    chan struct{}
	troubles *troubles

	mu    sync.Mutex
	idle  map[int]chan struct{}
	rests int // how often lanes have become idle
}

func newPoller(store Store, longest time.Duration, t *troubles) *poller {
	return &poller{store: store, longest: longest, troubles: t, woken: make(chan struct{}, 1), idle: map[int]chan struct{}{}}
}

// notify signals on a channel with room for one, and never blocks.
func notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (p *poller) wake() { notify(p.woken) }

// await blocks until one of the lanes has rows, and reports false if ctx ends first.
func (p *poller) await(ctx context.Context, lanes []int) (ready bool) {
	if ctx.Err() != nil {
		return false // a lane may have another worker by now
	}
	hasRows := make(chan struct{}, 1)
	p.mu.Lock()
	for _, lane := range lanes {
		// A second worker for this lane replaces the first; wake the first so that
		// it does not wait for ever.
		notify(p.idle[lane])
		p.idle[lane] = hasRows
	}
	p.rests++
	p.mu.Unlock()
	p.wake()

	select {
	case <-hasRows:
		ready = true
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, lane := range lanes {
		if p.idle[lane] == hasRows {
			delete(p.idle, lane)
		}
	}
	return ready
}

// rest returns a number that stays the same for as long as all the lanes stay
// idle, or zero if one is not.
func (p *poller) rest(lanes []int) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if slices.ContainsFunc(lanes, func(lane int) bool { return p.idle[lane] == nil }) {
		return 0
	}
	return p.rests
}

func (p *poller) run(ctx context.Context) {
	timer := time.NewTimer(p.longest)
	defer timer.Stop()
	var lastWake time.Time
	hurried := 0
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.woken:
			lastWake, hurried = time.Now(), 0
		case <-timer.C:
		}
		start := time.Now()
		for ; p.poll(ctx) && hurried < hurriedPolls && time.Since(lastWake) < 2*minPoll; hurried++ {
		}
		if eager := time.Since(lastWake) / 3; eager < p.longest {
			timer.Reset(eager)
		} else {
			timer.Reset(untilTick(p.longest))
		}
		time.Sleep(minPoll - time.Since(start))
	}
}

// poll wakes the idle lanes that have rows. If the store cannot tell, it wakes
// them all, so that each finds out with a claim. It reports whether it asked in vain.
func (p *poller) poll(ctx context.Context) (nothing bool) {
	p.mu.Lock()
	idle := maps.Clone(p.idle)
	p.mu.Unlock()
	if len(idle) == 0 && p.troubles.of(taskPoll) == nil {
		return false
	}
	call, cancel := context.WithTimeout(ctx, leaseTimeout)
	defer cancel()
	ready, err := p.store.Ready(call)
	if ctx.Err() != nil {
		return false
	}
	p.troubles.record(taskPoll, err)
	if err != nil {
		for _, hasRows := range idle {
			notify(hasRows)
		}
		backoff.Sleep(ctx, p.longest)
	}
	for _, lane := range ready {
		notify(idle[lane])
	}
	return err == nil && len(ready) == 0
}

// watch passes on a store's wake-ups.
func (p *poller) watch(ctx context.Context, waker Waker, retry Backoff) {
	// A Watch that works does not return, so one that lasts counts as working.
	const lasts = 10 * time.Second
	for failures := 1; ; failures++ {
		working := time.AfterFunc(lasts, func() { p.troubles.record(taskWatch, nil) })
		err := waker.Watch(ctx, p.wake)
		lasted := !working.Stop()
		if ctx.Err() != nil {
			return
		}
		if lasted {
			failures = 1
			p.troubles.log.Warn("wake-ups are lost for now; polling goes on", "error", err)
		}
		p.troubles.record(taskWatch, err)
		if !backoff.Sleep(ctx, backoff.Policy(retry).Delay(failures)) {
			return
		}
	}
}
