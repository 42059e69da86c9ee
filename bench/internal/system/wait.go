package system

import (
	"context"
	"fmt"
	"time"

	"github.com/ferry-outbox/ferry-go/internal/backoff"
)

// Patience bounds every wait for something to happen, even on a busy machine.
const Patience = 2 * time.Minute

// Sleep waits for d, unless ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		backoff.Sleep(ctx, d)
	}
	return context.Cause(ctx)
}

// Await calls done at an interval until it says so or fails.
func Await(ctx context.Context, what string, interval time.Duration, done func() (bool, error)) error {
	for deadline := time.Now().Add(Patience); time.Now().Before(deadline); {
		if ok, err := done(); err != nil {
			return fmt.Errorf("wait for %s: %w", what, err)
		} else if ok {
			return nil
		}
		if err := Sleep(ctx, interval); err != nil {
			return err
		}
	}
	return fmt.Errorf("waited %v in vain for %s", Patience, what)
}
