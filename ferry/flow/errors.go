package flow

import (
	"errors"
	"time"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/flow/internal/kv"
	"github.com/ferry-outbox/ferry-go/ferry/internal/member"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
)

// A finalError ends Run. Any other failure is tried again.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

func isFinal(err error) bool {
	_, ok := errors.AsType[finalError](err)
	return ok
}

// asksForRetry reports whether err says that the same call may work later.
func asksForRetry(err error) bool {
	_, asked := errors.AsType[*ferry.RetryError](err)
	return asked || errors.Is(err, codec.ErrUnavailable)
}

// delay is the wait after a failure: what the fold asked for, or else the backoff.
func (f *Flow) delay(err error, failures int) time.Duration {
	if asked, ok := errors.AsType[*ferry.RetryError](err); ok && asked.Delay > 0 {
		return asked.Delay
	}
	return f.retry.Delay(failures)
}

// final makes err end Run, unless it asks for a retry or says that the cache has failed.
func final(err error) error {
	if err == nil || asksForRetry(err) || errors.Is(err, kv.ErrFailed) {
		return err
	}
	return finalError{err}
}

// kafkaError gives an error from franz-go its kind, and makes it final if trying
// again would meet it again.
func kafkaError(op string, cause error) error {
	err := &kafka.Error{Kind: member.Kind(cause), Op: op, Err: cause}
	if errors.Is(cause, errNotOwner) {
		err.Kind = ferry.ErrFenced
	}
	if errors.Is(err, ferry.ErrFatal) || errors.Is(err, ferry.ErrPoison) {
		return finalError{err}
	}
	return err
}
