package wake

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// reconnectPause is the least time between two connections of a Hub, so that
// listeners who come one after another cause few.
const reconnectPause = 250 * time.Millisecond

// A Hub lets many outboxes listen on one connection, each to its own channel. It
// connects anew when the set of channels changes. Signals in that gap are lost,
// and left to the polls.
type Hub[K comparable] struct {
	// Connect listens to the channels until ctx ends or the connection fails. It
	// calls ready once it does, and heard for each signal.
	Connect func(ctx context.Context, channels []K, ready func(), heard func(K)) error

	mu        sync.Mutex
	listeners map[K][]*listener
	running   bool
	current   *connection
}

type listener struct {
	wake    func()
	failed  chan error
	greeted bool
}

type connection struct {
	cancel context.CancelFunc
	closed chan struct{}
	ready  bool
	stale  bool // its channels are no longer the listeners'
}

// Listen calls wake for each signal on the channel, and once when it has begun to
// listen, for earlier events. It returns when ctx ends or the connection fails.
// The last listener to go waits for the connection to close.
func (h *Hub[K]) Listen(ctx context.Context, channel K, wake func()) error {
	l := &listener{wake: wake, failed: make(chan error, 1)}
	h.mu.Lock()
	if h.listeners == nil {
		h.listeners = map[K][]*listener{}
	}
	h.listeners[channel] = append(h.listeners[channel], l)
	if h.changed(); !h.running {
		h.running = true
		go h.run()
	}
	h.mu.Unlock()

	select {
	case err := <-l.failed:
		return err
	case <-ctx.Done():
	}
	h.mu.Lock()
	rest := slices.DeleteFunc(slices.Clone(h.listeners[channel]), func(other *listener) bool { return other == l })
	if h.listeners[channel] = rest; len(rest) == 0 {
		delete(h.listeners, channel)
		h.changed()
	}
	c, last := h.current, len(h.listeners) == 0
	h.mu.Unlock()
	if c != nil && last {
		<-c.closed
	}
	return ctx.Err()
}

// changed needs h.mu. A connection that is still being made is left to finish,
// or a stream of newcomers would keep any from being made.
func (h *Hub[K]) changed() {
	if c := h.current; c != nil {
		if c.stale = true; c.ready || len(h.listeners) == 0 {
			c.cancel()
		}
	}
}

func (h *Hub[K]) run() {
	for h.connect() {
	}
}

// connect runs one connection, and reports false if nobody wants one.
func (h *Hub[K]) connect() bool {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	c, start := &connection{cancel: cancel, closed: make(chan struct{})}, time.Now()
	h.mu.Lock()
	listeners := maps.Clone(h.listeners)
	if h.running = len(listeners) > 0; h.running {
		h.current = c
	}
	h.mu.Unlock()
	if len(listeners) == 0 {
		return false
	}

	err := h.Connect(ctx, slices.Collect(maps.Keys(listeners)), func() { h.greet(c, listeners) }, func(channel K) {
		for _, l := range listeners[channel] {
			l.wake()
		}
	})
	h.mu.Lock()
	if h.current = nil; ctx.Err() == nil {
		for _, l := range slices.Concat(slices.Collect(maps.Values(h.listeners))...) {
			l.failed <- err
		}
		clear(h.listeners)
	}
	wanted := len(h.listeners) > 0
	h.mu.Unlock()
	if close(c.closed); wanted {
		time.Sleep(reconnectPause - time.Since(start))
	}
	return true
}

// greet wakes only the newcomers: a wake-up sets off a burst of polls.
func (h *Hub[K]) greet(c *connection, listeners map[K][]*listener) {
	for _, same := range listeners {
		for _, l := range same {
			if !l.greeted {
				l.greeted = true
				l.wake()
			}
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if c.ready = true; c.stale {
		c.cancel()
	}
}
