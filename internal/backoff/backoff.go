// Package backoff paces retries.
package backoff

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"time"
)

// A Policy is ferry.Backoff with its behaviour; convert one to the other.
type Policy struct {
	Min time.Duration
	Max time.Duration
}

// WithDefaults checks the policy and fills in its zero fields.
func (p Policy) WithDefaults() (Policy, error) {
	if p.Min < 0 || p.Max < 0 || (p.Max != 0 && p.Max < p.Min) {
		return p, fmt.Errorf("backoff from %v to %v: neither may be negative, nor the first above the second", p.Min, p.Max)
	}
	p.Max = cmp.Or(p.Max, max(5*time.Second, p.Min))
	p.Min = cmp.Or(p.Min, min(50*time.Millisecond, p.Max))
	return p, nil
}

// Delay is the wait after the given number of failures in a row, from one.
func (p Policy) Delay(failures int) time.Duration {
	d := p.Min
	for ; failures > 1 && d < p.Max; failures-- {
		d += min(d, p.Max-d)
	}
	return d - rand.N(d/2+1)
}

// Sleep waits for d. It reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
