package kafka

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
)

// An Error is a failure to talk to Kafka. With [errors.Is] it matches its Kind,
// its cause, and where they apply [ferry.ErrUnknownOutcome], [ferry.ErrTooLarge]
// and [ferry.ErrTopicUnavailable].
type Error struct {
	// Kind is [ferry.ErrRetriable], [ferry.ErrFenced], [ferry.ErrPoison],
	// [ferry.ErrBackpressure] or [ferry.ErrFatal].
	Kind error

	// Op says what was being done, and to which topic or id.
	Op string

	// Err is the cause, often a *kerr.Error from franz-go.
	Err error

	unknown bool
}

func (e *Error) Error() string {
	if e.unknown {
		return fmt.Sprintf("kafka: %s: %v: %v", e.Op, ferry.ErrUnknownOutcome, e.Err)
	}
	return fmt.Sprintf("kafka: %s: %v", e.Op, e.Err)
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// Is reports whether target is the error's kind or one of its details.
func (e *Error) Is(target error) bool {
	for _, match := range [...]error{e.Kind, kafkax.Detail(e.Err)} {
		if match != nil && errors.Is(match, target) {
			return true
		}
	}
	return e.unknown && errors.Is(target, ferry.ErrUnknownOutcome)
}

// fail gives an error from franz-go its kind. An *Error is kept as it is.
func fail(op string, err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	return &Error{Kind: kafkax.Kind(err), Op: op, Err: err}
}

// failID is fail for a producer, and says what would mend its settings or rights.
func failID(op, id string, err error) *Error {
	switch {
	case errors.Is(err, kerr.TransactionalIDAuthorizationFailed):
		err = fmt.Errorf("the right Write on transactional id %q is missing: %w", id, kerr.TransactionalIDAuthorizationFailed)
	case errors.Is(err, kerr.InvalidTransactionTimeout):
		err = fmt.Errorf("the transaction timeout is above the broker's transaction.max.timeout.ms: %w", err)
	case errors.Is(err, kerr.ClusterAuthorizationFailed):
		err = fmt.Errorf("an idempotent producer needs the right Write on some topic, or IdempotentWrite on the cluster: %w", err)
	}
	if id != "" {
		op = fmt.Sprintf("%s as %q", op, id)
	}
	return fail(op, err)
}

// unsure returns a copy of the error that says the records may have landed.
func (e *Error) unsure() *Error {
	marked := *e
	marked.unknown = true
	return &marked
}
