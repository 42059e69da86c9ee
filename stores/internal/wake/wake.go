// Package wake carries a store's wake-ups to the relays in the same process.
package wake

import (
	"context"
	"sync"
)

// A Signal reaches everyone who watches it. The zero value is ready for use.
type Signal struct {
	mu       sync.RWMutex
	watchers map[*func()]struct{}
}

// Watch calls fn for each Fire until ctx ends, and returns the context's error.
// fn must not block.
func (s *Signal) Watch(ctx context.Context, fn func()) error {
	s.mu.Lock()
	if s.watchers == nil {
		s.watchers = make(map[*func()]struct{})
	}
	s.watchers[&fn] = struct{}{}
	s.mu.Unlock()

	<-ctx.Done()

	s.mu.Lock()
	delete(s.watchers, &fn)
	s.mu.Unlock()
	return ctx.Err()
}

// Fire calls the watchers, on the caller's goroutine.
func (s *Signal) Fire() {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for fn := range s.watchers {
		(*fn)()
	}
}
