package ferry

import (
	"context"
	"sync"
	"time"
)

// A leaseTerm is a stretch of time for which a relay's lease has had no gap, by the
// relay's own clock. Its lanes are given up when it ends.
type leaseTerm struct {
	ctx context.Context
	end context.CancelFunc

	mu    sync.Mutex
	until time.Time
	timer *time.Timer
}

func newLeaseTerm(ctx context.Context, until time.Time) *leaseTerm {
	t := &leaseTerm{until: until}
	t.ctx, t.end = context.WithCancel(ctx)
	t.timer = time.AfterFunc(time.Until(until), t.end)
	context.AfterFunc(t.ctx, func() { t.timer.Stop() })
	return t
}

// live asks the clock as well as the timer, which may not have fired yet in a
// process that has just been resumed.
func (t *leaseTerm) live() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !time.Now().Before(t.until) {
		t.end()
	}
	return t.ctx.Err() == nil
}

// extend reports false if the term is already over.
func (t *leaseTerm) extend(until time.Time) bool {
	if !t.live() {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.until = until
	t.timer.Reset(time.Until(until))
	return true
}
