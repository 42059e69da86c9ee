// Package txn sends one Kafka transaction after another through a client that
// cannot be trusted to say what landed. It holds the rules and no I/O, so that
// the simulation runs the same code as the real publisher.
package txn

import (
	"context"
	"errors"
)

// An Identity is a producer id and its epoch.
type Identity struct {
	ID    int64
	Epoch int16
}

// A Wire is a transactional Kafka client whose records have type R.
type Wire[R any] interface {
	// Identity returns the client's identity, initialising it if need be.
	// The client may also initialise itself again at any time.
	Identity(ctx context.Context) (Identity, error)

	Begin() error

	// Produce returns nil when every record is acknowledged, and calls acked
	// with the identity under which each was written.
	Produce(ctx context.Context, records []R, acked func(Identity)) error

	// Commit also returns how many EndTxn requests may have left the client.
	Commit(ctx context.Context) (requests int, err error)
}

// ErrReinitialised means that the client took a new identity by itself. What it
// sent under the new one was claimed under the old, and may belong to another.
var ErrReinitialised = errors.New("the client initialised its producer again")

// ErrEndedTwice means that a commit was sent more than once. The spare request
// may still arrive and end the next transaction early.
var ErrEndedTwice = errors.New("a commit was sent twice")

// An Outcome is what became of a transaction.
type Outcome int

const (
	// Uncommitted means that no commit was sent. The transaction may be open.
	Uncommitted Outcome = iota

	// Refused means that one commit was sent, and it ended in an error.
	// It proves nothing unless the error is the broker's own refusal.
	Refused

	// Unknown means that it may have committed, whatever the error says.
	Unknown

	// Committed may come with an error, if the Writer is unfit for more.
	Committed
)

// A Writer commits batches under an identity that was noted beforehand.
type Writer[R any] struct {
	wire     Wire[R]
	identity Identity

	// bumps is whether the last commit changed the identity, as it does under
	// transaction protocol 2. A late EndTxn is then fenced off by the broker.
	bumps bool
}

// Start initialises the client, which fences earlier ones with its id.
func Start[R any](ctx context.Context, wire Wire[R]) (*Writer[R], error) {
	identity, err := wire.Identity(ctx)
	if err != nil {
		return nil, err
	}
	return &Writer[R]{wire: wire, identity: identity}, nil
}

// Identity is the one that the next batch must be sent under.
func (w *Writer[R]) Identity() Identity { return w.identity }

// Send commits records, of which there is at least one, as one transaction. Those
// from index last on are in Kafka only if all before them are, so they can serve as
// receipts. beforeCommit, unless it is nil, runs once Kafka has taken every record.
// After an error the Writer must not be used again.
func (w *Writer[R]) Send(ctx context.Context, records []R, last int, beforeCommit func(context.Context) error) (Outcome, error) {
	err := w.produce(ctx, records, last)
	if err == nil && beforeCommit != nil {
		err = beforeCommit(ctx)
	}
	if err != nil {
		return Uncommitted, err
	}
	requests, err := w.wire.Commit(ctx)
	switch {
	case err != nil && requests == 1:
		return Refused, err
	case err != nil || requests == 0:
		// The client skips a commit that it thinks has nothing to do.
		return Unknown, errors.Join(err, errUnconfirmed)
	case requests > 1:
		return Committed, ErrEndedTwice
	}
	next, err := w.wire.Identity(ctx)
	w.identity, w.bumps = next, next != w.identity
	return Committed, err
}

var errUnconfirmed = errors.New("the commit was not confirmed")

func (w *Writer[R]) produce(ctx context.Context, records []R, last int) error {
	if err := w.wire.Begin(); err != nil {
		return err
	}
	now, err := w.wire.Identity(ctx)
	if err != nil {
		return err
	}
	same := now == w.identity

	// Under protocol 1 a stray EndTxn can commit a transaction at any point.
	// The last records must then wait until the others are in.
	parts := [][]R{records}
	if !w.bumps && last > 0 {
		parts = [][]R{records[:last], records[last:]}
	}
	for _, part := range parts {
		if !same {
			break
		}
		if err := w.wire.Produce(ctx, part, func(id Identity) { same = same && id == w.identity }); err != nil {
			return err
		}
	}
	if !same {
		return ErrReinitialised
	}
	return nil
}
