package flow

import (
	"errors"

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

// final makes err end Run, unless it only says that a codec or the cache is unavailable.
func final(err error) error {
	if err == nil || errors.Is(err, codec.ErrUnavailable) || errors.Is(err, kv.ErrFailed) {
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
