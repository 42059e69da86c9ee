package mongo

import (
	"context"
	"errors"
	"time"

	driver "go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/ferry-outbox/ferry-go/internal/backoff"
)

// transact runs fn in a transaction of its own, with the driver's retries. It
// commits or aborts by itself: WithTransaction would ignore ctx for that, and
// wait for as long as the replica set has no majority.
func transact(ctx context.Context, db *driver.Database, fn func(context.Context) error) error {
	session, err := db.Client().StartSession()
	if err != nil {
		return err
	}
	defer session.EndSession(context.WithoutCancel(ctx))
	_, err = session.WithTransaction(ctx, func(ctx context.Context) (any, error) {
		defer abort(ctx, session)
		if err := fn(ctx); err != nil {
			return nil, err
		}
		return nil, commit(ctx, session)
	}, transactionOptions())
	return err
}

// commit asks again for as long as the outcome is unknown, but not past the
// client's own timeout.
func commit(ctx context.Context, session *driver.Session) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	longer, cancel := withGracePeriod(ctx)
	defer cancel()
	for start := time.Now(); ; {
		err := session.CommitTransaction(longer)
		if err == nil {
			return nil
		}
		timedOut := hasCode(err, codeMaxTimeExpired) || errors.Is(err, context.DeadlineExceeded)
		if !hasLabel(err, "UnknownTransactionCommitResult") || timedOut ||
			time.Since(start) > retryTimeout || !backoff.Sleep(ctx, 10*time.Millisecond) {
			return errors.Join(ctx.Err(), err)
		}
	}
}

// withGracePeriod returns a context that ends gracePeriod after ctx. If a
// transaction's first or last command is cancelled, the driver cannot abort the
// transaction, and it keeps its locks.
func withGracePeriod(ctx context.Context) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(gracePeriod, cancel) })
	return longer, func() {
		stop()
		cancel()
	}
}

func abort(ctx context.Context, session *driver.Session) {
	if session.TransactionRunning() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
		defer cancel()
		_ = session.AbortTransaction(ctx) // if it fails, the session's next transaction or a kill does the same
	}
}
