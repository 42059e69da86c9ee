package ferry

import (
	"context"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/ferry-outbox/ferry-go/internal/backoff"
)

// minPoll is the shortest time between two looks at the store.
const minPoll = time.Millisecond

// A poller looks for events on behalf of all the idle lanes of a relay. It
// looks often just after something has happened, and ever less often since.
type poller struct {
	store   Store
	longest time.Duration
	stirred chan struct{}

	mu   sync.Mutex
	idle map[int]chan struct{}
}

func newPoller(store Store, longest time.Duration) *poller {
	return &poller{store: store, longest: longest, stirred: make(chan struct{}, 1), idle: map[int]chan struct{}{}}
}

func poke(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (p *poller) stir() { poke(p.stirred) }

// await blocks until the lane has rows, or ctx ends.
func (p *poller) await(ctx context.Context, lane int) {
	if ctx.Err() != nil {
		return // the lane may have another worker by now
	}
	bell := make(chan struct{}, 1)
	p.mu.Lock()
	poke(p.idle[lane]) // whoever is displaced looks for itself
	p.idle[lane] = bell
	p.mu.Unlock()
	p.stir()

	select {
	case <-bell:
	case <-ctx.Done():
	}
	p.mu.Lock()
	if p.idle[lane] == bell {
		delete(p.idle, lane)
	}
	p.mu.Unlock()
}

func (p *poller) run(ctx context.Context) {
	timer := time.NewTimer(p.longest)
	defer timer.Stop()
	var lastStir time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.stirred:
			lastStir = time.Now()
		case <-timer.C:
		}
		start := time.Now()
		p.look(ctx)
		timer.Reset(min(time.Since(lastStir)/3, p.longest))
		time.Sleep(minPoll - time.Since(start))
	}
}

// look rings the idle lanes that have rows. If the store cannot tell, it rings
// them all, so that each meets the failure, reports it and backs off.
func (p *poller) look(ctx context.Context) {
	p.mu.Lock()
	idle := maps.Clone(p.idle)
	p.mu.Unlock()
	if len(idle) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, leaseTimeout)
	defer cancel()
	ready, err := p.store.Ready(ctx)
	if err != nil {
		for _, bell := range idle {
			poke(bell)
		}
		backoff.Sleep(ctx, p.longest)
	}
	for _, lane := range ready {
		poke(idle[lane])
	}
}

// watch passes on a store's wake-ups.
func (p *poller) watch(ctx context.Context, waker Waker, retry Backoff, log *slog.Logger) {
	for failures := 1; ; failures++ {
		start := time.Now()
		err := waker.Watch(ctx, p.stir)
		if ctx.Err() != nil {
			return
		}
		if time.Since(start) > time.Minute {
			failures = 1
		}
		if failures == 1 {
			log.Warn("wake-ups are lost for now; polling goes on", "error", err)
		}
		if !backoff.Sleep(ctx, backoff.Policy(retry).Delay(failures)) {
			return
		}
	}
}
