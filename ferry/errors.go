package ferry

import (
	"errors"

	"github.com/ferry-outbox/ferry-go/ferry/internal/event"
)

// Errors of enqueueing and consuming. Test for them with [errors.Is].
var (
	// ErrInvalid reports an argument or an event that can never be accepted.
	ErrInvalid = event.ErrInvalid

	// ErrTooLarge reports an event over Ferry's size limit or a topic's.
	ErrTooLarge = errors.New("too large")

	// ErrUndecodable reports a message that its codec cannot read.
	ErrUndecodable = errors.New("undecodable")
)

// Errors of a [Store].
var (
	// ErrNotMigrated reports an outbox that is missing, or whose stored
	// format is older than this release needs.
	ErrNotMigrated = errors.New("not migrated")

	// ErrNewerFormat reports data that a later release wrote.
	ErrNewerFormat = errors.New("stored format is newer than this release")

	// ErrConflict reports a [Claim] whose Prev is not the lane's token.
	ErrConflict = errors.New("lane was claimed by another")
)

// The kinds of a failure to publish.
var (
	// ErrRetriable is the kind of outages and timeouts, and of any failure
	// that has no other kind.
	ErrRetriable = errors.New("retriable")

	// ErrFenced means that another producer has taken the transactional id.
	ErrFenced = errors.New("producer fenced")

	// ErrPoison means that a record was refused for a reason of its own.
	// Its neighbours may have failed with it. The error also matches
	// [ErrTooLarge] when size was the reason.
	ErrPoison = errors.New("record refused")

	// ErrBackpressure means that a buffer is full or a quota is spent.
	ErrBackpressure = errors.New("backpressure")

	// ErrFatal means that trying again is useless until someone changes
	// settings, rights or credentials.
	ErrFatal = errors.New("fatal")
)

// Details that a failure to publish may match beside its kind.
var (
	// ErrTopicUnavailable means that a topic is missing or forbidden.
	ErrTopicUnavailable = errors.New("topic unavailable")

	// ErrUnknownOutcome means that the records may or may not have landed.
	ErrUnknownOutcome = errors.New("outcome unknown")
)
