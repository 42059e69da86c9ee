package postgres

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/ferry-outbox/ferry-go/stores/postgres/internal/schema"
)

const (
	// notifyPause is the least time between one NOTIFY and the next.
	notifyPause = 10 * time.Millisecond

	// After a NOTIFY that stood for busyAppends or more, the pause is busyPause.
	// At that rate a relay keeps claiming without being woken.
	busyAppends = 8
	busyPause   = 100 * time.Millisecond

	closeTimeout = time.Second
)

func (s *Store) channel() string { return "ferry_" + s.meta.ID }

// notify tells other processes of new events. It runs outside the writer's
// transaction, since PostgreSQL commits the transactions that notify one by one.
func (s *Store) notify(ctx context.Context, appends int64) (pause time.Duration) {
	_ = s.q.Notify(ctx, s.channel()) // if it fails, relays find the events by polling
	if appends >= busyAppends {
		return busyPause
	}
	return notifyPause
}

// Watch implements [ferry.Waker]. It hears this Store's appends directly, and
// others' through LISTEN, on a connection that it takes out of the pool for good.
// Behind a pooler it does not listen: LISTEN would stay on a server connection,
// and fill the buffers of whichever clients use that next.
func (s *Store) Watch(ctx context.Context, wake func()) error {
	if s.signal.Notify == nil || s.pooled {
		return s.signal.Watch(ctx, wake)
	}
	return s.signal.WatchWith(ctx, wake, func(ctx context.Context, wake func()) error {
		return s.wrapError("listen to", s.listen(ctx, wake))
	})
}

func (s *Store) listen(ctx context.Context, wake func()) error {
	reset := s.poolResets.last.Load()
	borrowed, err := s.pool.Acquire(ctx)
	if err != nil {
		return err
	}
	conn := borrowed.Hijack()
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
		defer cancel()
		_ = conn.Close(ctx)
	}()

	_, err = conn.Exec(ctx, "LISTEN "+schema.Quote(s.channel()))
	for err == nil {
		wake() // the first time, for events from before the LISTEN
		err = s.awaitNotification(ctx, conn, reset)
	}
	return err
}

// awaitNotification fails soon after the pool has left a read-only server, where
// this connection would hear nothing more.
func (s *Store) awaitNotification(ctx context.Context, conn *pgx.Conn, reset *time.Time) error {
	for s.poolResets.last.Load() == reset {
		wait, cancel := context.WithTimeout(ctx, time.Second)
		_, err := conn.WaitForNotification(wait)
		cancel()
		if ctx.Err() != nil || !pgconn.Timeout(err) {
			return err
		}
	}
	return errors.New("the server has turned read-only")
}
