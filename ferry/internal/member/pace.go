package member

import (
	"context"
	"sync"
	"time"

	"github.com/ferry-outbox/ferry-go/internal/backoff"
)

// A Pace spreads out what many workers would do at once, such as connecting.
// Burst of them may go together, and then one in each Interval.
type Pace struct {
	Burst    int
	Interval time.Duration

	mu     sync.Mutex
	rested time.Time // when a whole burst may go again
}

// Wait returns at the caller's turn. It reports false if ctx ended first.
func (p *Pace) Wait(ctx context.Context) bool { return backoff.Sleep(ctx, p.reserve(time.Now())) }

func (p *Pace) reserve(now time.Time) (wait time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.rested.Before(now) {
		p.rested = now
	}
	p.rested = p.rested.Add(p.Interval)
	return max(0, p.rested.Sub(now)-time.Duration(p.Burst)*p.Interval)
}
