package postgres

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ferry-outbox/ferry-go/stores/postgres/internal/query"
	"github.com/ferry-outbox/ferry-go/stores/postgres/internal/schema"
)

const (
	// notifyGap is the pause after one NOTIFY before the next.
	notifyGap = 10 * time.Millisecond

	// After a NOTIFY that stood for busyRequests or more, the pause is busyGap.
	// Events that come so fast keep a relay looking without being told.
	busyRequests = 8
	busyGap      = 100 * time.Millisecond

	// notifyTimeout covers the wait for one of the pool's connections too.
	notifyTimeout = time.Second
)

func (s *Store) wake() {
	s.signal.Fire()
	if s.notifier != nil {
		s.notifier.request()
	}
}

// A notifier tells other processes of new events. It works outside the writer's
// transaction, since PostgreSQL commits the transactions that notify one by one.
// It uses one connection at a time, and no goroutine while it has nothing to do.
type notifier struct {
	q       *query.Queries
	channel string

	// requests counts those that no NOTIFY has served yet. While it is above
	// zero, send is running or scheduled.
	requests atomic.Int64
}

func (n *notifier) request() {
	if n.requests.Add(1) == 1 {
		go n.send()
	}
}

func (n *notifier) send() {
	served := n.requests.Load()
	ctx, cancel := context.WithTimeout(context.Background(), notifyTimeout)
	defer cancel()
	_ = n.q.Notify(ctx, n.channel) // relays poll as well
	gap := notifyGap
	if served >= busyRequests {
		gap = busyGap
	}
	time.AfterFunc(gap, func() {
		if n.requests.Add(-served) > 0 {
			n.send()
		}
	})
}

// Watch implements [ferry.Waker]. It hears this Store's appends directly, and
// others' through LISTEN, on a connection that it takes out of the pool for good.
// Behind a pooler it does not listen: LISTEN would stay on a server connection,
// and fill the buffers of whichever clients use that next.
func (s *Store) Watch(ctx context.Context, wake func()) error {
	if s.notifier == nil || s.pooled {
		return s.signal.Watch(ctx, wake)
	}
	local, stop := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() { _ = s.signal.Watch(local, wake) })
	defer watching.Wait()
	defer stop()

	if err := s.listen(ctx, wake); ctx.Err() == nil {
		return s.fail("listen to", err)
	}
	return ctx.Err()
}

func (s *Store) listen(ctx context.Context, wake func()) error {
	borrowed, err := s.pool.Acquire(ctx)
	if err != nil {
		return err
	}
	conn := borrowed.Hijack()
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), notifyTimeout)
		defer cancel()
		_ = conn.Close(ctx)
	}()

	_, err = conn.Exec(ctx, "LISTEN "+schema.Quote(s.notifier.channel))
	for err == nil {
		wake() // the first time, for whatever came while nobody listened
		_, err = conn.WaitForNotification(ctx)
	}
	return err
}
