package postgres

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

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
	_ = s.queries(s.noTx()).Notify(ctx, s.channel()) // if it fails, relays find the events by polling
	if appends >= busyAppends {
		return busyPause
	}
	return notifyPause
}

// Watch implements [ferry.Waker]. It hears this Store's appends directly, and
// others' through LISTEN, on a connection that is taken out of the pool for good
// and serves all the pool's Stores. Behind a pooler it does not listen: LISTEN
// would stay on a server connection, and fill the buffers of whichever clients use
// that next.
func (s *Store) Watch(ctx context.Context, wake func()) error {
	stir := func() {
		s.share.used.mark()
		wake()
	}
	if s.signal.Notify == nil || s.pooled {
		return s.signal.Watch(ctx, stir)
	}
	return s.signal.WatchWith(ctx, stir, func(ctx context.Context, wake func()) error {
		return s.wrapError("listen to", s.share.listener.Listen(ctx, s.channel(), wake))
	})
}

type listener struct {
	pool   *pgxpool.Pool
	resets *schedule
}

func (l listener) listen(ctx context.Context, channels []string, ready func(), heard func(string)) error {
	reset := l.resets.last.Load()
	borrowed, err := l.pool.Acquire(ctx)
	if err != nil {
		return err
	}
	conn := borrowed.Hijack()
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
		defer cancel()
		_ = conn.Close(ctx)
	}()

	commands := make([]string, len(channels))
	for i, channel := range channels {
		commands[i] = "LISTEN " + schema.Quote(channel)
	}
	if _, err := conn.Exec(ctx, strings.Join(commands, "; ")); err != nil {
		return err
	}
	ready()
	// After the pool has left a read-only server, this connection would hear nothing more.
	for l.resets.last.Load() == reset {
		wait, cancel := context.WithTimeout(ctx, time.Second)
		n, err := conn.WaitForNotification(wait)
		cancel()
		switch {
		case n != nil:
			heard(n.Channel)
		case err == nil: // the pool's own OnNotification has taken it
			for _, channel := range channels {
				heard(channel)
			}
		case ctx.Err() != nil || !pgconn.Timeout(err):
			return err
		}
	}
	return errors.New("the server has turned read-only")
}
