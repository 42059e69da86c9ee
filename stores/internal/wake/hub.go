package wake

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ferry-outbox/ferry-go/internal/backoff"
)

// reconnectPause is the least time between two connections of a Hub, so that
// listeners who come one after another cause few.
const reconnectPause = 250 * time.Millisecond

// A Hub lets many outboxes listen on one connection, each to its own channel. When
// the set of channels changes it makes a new connection, and keeps the old one until
// that listens. So an outbox that keeps coming and going leaves no other deaf.
type Hub[K comparable] struct {
	// Connect listens to the channels until ctx ends or the connection fails. It
	// calls ready once it does, and heard for each signal.
	Connect func(ctx context.Context, channels []K, ready func(), heard func(K)) error

	mu      sync.Mutex // also guards each audience's listeners
	current *audience[K]
}

// An audience lasts until its last listener goes, or a connection fails.
type audience[K comparable] struct {
	listeners map[K][]*listener
	changed   chan struct{} // has room for one

	ctx    context.Context
	end    context.CancelCauseFunc
	closed chan struct{} // when its connections are
}

type listener struct {
	wake    func()
	greeted bool
}

// Listen calls wake for each signal on the channel, and once when it has begun to
// listen, for earlier events. The calls come one at a time, and must not block.
// It returns when ctx ends or the connection fails. The last listener to go waits
// for the connection to close.
func (h *Hub[K]) Listen(ctx context.Context, channel K, wake func()) error {
	l := &listener{wake: wake}
	a := h.join(channel, l)
	defer h.leave(a, channel, l)
	select {
	case <-a.ctx.Done():
		return context.Cause(a.ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (h *Hub[K]) join(channel K, l *listener) *audience[K] {
	h.mu.Lock()
	defer h.mu.Unlock()
	a := h.current
	if a == nil || a.ctx.Err() != nil {
		a = &audience[K]{listeners: map[K][]*listener{}, changed: make(chan struct{}, 1), closed: make(chan struct{})}
		a.ctx, a.end = context.WithCancelCause(context.Background())
		h.current = a
		go h.serve(a)
	}
	a.listeners[channel] = append(a.listeners[channel], l)
	a.change()
	return a
}

func (h *Hub[K]) leave(a *audience[K], channel K, l *listener) {
	h.mu.Lock()
	a.listeners[channel] = slices.DeleteFunc(a.listeners[channel], func(other *listener) bool { return other == l })
	if len(a.listeners[channel]) == 0 {
		delete(a.listeners, channel)
		a.change()
	}
	last := len(a.listeners) == 0
	if last {
		a.end(nil)
	}
	h.mu.Unlock()
	if last {
		<-a.closed
	}
}

func (a *audience[K]) change() {
	select {
	case a.changed <- struct{}{}:
	default:
	}
}

// serve lets each connection be made before it looks at the listeners again, or a
// stream of newcomers would keep any from being made.
func (h *Hub[K]) serve(a *audience[K]) {
	defer close(a.closed)
	var connections sync.WaitGroup
	defer connections.Wait()
	for closeOld := func() {}; a.await(a.changed); {
		h.mu.Lock()
		channels := slices.Collect(maps.Keys(a.listeners))
		h.mu.Unlock()
		if len(channels) == 0 {
			return
		}
		start, listening := time.Now(), make(chan struct{})
		ctx, cancel := context.WithCancel(a.ctx)
		connections.Go(func() {
			ready := func() { h.greet(a, channels); close(listening) }
			if err := h.Connect(ctx, channels, ready, func(channel K) { h.wake(a, channel) }); ctx.Err() == nil {
				a.end(err)
			}
		})
		a.await(listening)
		closeOld()
		closeOld = cancel
		backoff.Sleep(a.ctx, reconnectPause-time.Since(start))
	}
}

// await reports false if the audience ends first.
func (a *audience[K]) await(event <-chan struct{}) bool {
	select {
	case <-event:
	case <-a.ctx.Done():
	}
	return a.ctx.Err() == nil
}

func (h *Hub[K]) wake(a *audience[K], channel K) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, l := range a.listeners[channel] {
		l.wake()
	}
}

// greet wakes only the newcomers: a wake-up sets off a burst of polls.
func (h *Hub[K]) greet(a *audience[K], channels []K) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, channel := range channels {
		for _, l := range a.listeners[channel] {
			if !l.greeted {
				l.greeted = true
				l.wake()
			}
		}
	}
}
