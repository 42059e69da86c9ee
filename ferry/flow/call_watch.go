package flow

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/ferry-outbox/ferry-go/ferry/internal/member"
)

// A callWatch holds the call of the fold that is in progress, for other goroutines to see.
type callWatch struct {
	mu   sync.Mutex
	call Call
	late error // set once a call has passed its limit
}

func (w *callWatch) begin(c Call) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.call = c
}

// end returns an error if the call was given up while it ran.
func (w *callWatch) end() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.call = Call{}
	return w.late
}

func (w *callWatch) current() Call {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.call
}

// expire gives up a call that is older than limit. If there is none, it returns
// the soonest that there can be.
func (w *callWatch) expire(limit time.Duration) (wait time.Duration, late error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.call.Since.IsZero() {
		return limit, nil
	}
	if wait = limit - time.Since(w.call.Since); wait <= 0 {
		w.late = callError{w.call, lateError{w.call, limit}}
	}
	return wait, w.late
}

// A callError is the failure of one call.
type callError struct {
	call Call
	error
}

func (e callError) Unwrap() error { return e.error }

type lateError struct {
	call  Call
	limit time.Duration
}

func (e lateError) Error() string {
	return fmt.Sprintf("the fold of %s took over %v, its FoldTimeout", e.call.describe(), e.limit)
}

func (lateError) Unwrap() error { return context.DeadlineExceeded }

// limit runs work, which makes the calls, and ends its context when one
// takes too long. If that does not bring the call back, work is abandoned: its
// goroutine lives on, and still has the entry.
func (w *callWatch) limit(ctx context.Context, limit time.Duration, work func(context.Context) error) (abandoned bool, err error) {
	if limit == 0 {
		return false, work(ctx)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	done := make(chan error, 1)
	go func() { done <- work(ctx) }()
	for {
		wait, late := w.expire(limit)
		if late != nil {
			cancel(late)
			wait = member.Patience
		}
		select {
		case err := <-done:
			return false, err
		case <-time.After(wait):
			if late != nil {
				return true, final(fmt.Errorf("%w, and did not return when its context ended", late))
			}
		}
	}
}
