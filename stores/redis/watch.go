package redis

import (
	"context"
	"errors"
	"os"
	"time"

	driver "github.com/redis/go-redis/v9"
)

const (
	// notifyPause is the least time between a Store's messages to relays.
	notifyPause = 5 * time.Millisecond

	// A listener that has heard nothing for the time quiet publishes an echo. If
	// it does not hear that either, it is connected to a former master.
	quiet = 3 * time.Second
	echo  = "echo"
)

func (s *Store) channel() string { return s.prefix + "wake" }

// notify tells other processes of new events. It runs outside the writer's
// transaction, which it would slow, or abort if the user may not publish.
func (s *Store) notify(ctx context.Context, _ int64) (pause time.Duration) {
	s.db.SPublish(ctx, s.channel(), "") // if it fails, relays find the events by polling
	s.leaveReplicas(ctx)
	return notifyPause
}

// Watch implements [ferry.Waker]. It hears this Store's appends directly, and
// those of other processes through a sharded Pub/Sub channel, if the user has
// the right to it.
func (s *Store) Watch(ctx context.Context, wake func()) error {
	return s.signal.WatchWith(ctx, wake, func(ctx context.Context, wake func()) error {
		err := s.listen(ctx, wake)
		if driver.IsPermissionError(err) {
			<-ctx.Done() // go on with this Store's own wake-ups; Diagnose reports it
		}
		return wrapError("watch", s.meta.Name, err)
	})
}

// listen calls wake for each message, and once on subscribing, for events from
// before that.
func (s *Store) listen(ctx context.Context, wake func()) error {
	sub := s.db.SSubscribe(ctx, s.channel())
	defer sub.Close()
	stop := context.AfterFunc(ctx, func() { _ = sub.Close() }) // Receive does not notice a cancellation
	defer stop()
	for echoed := false; ; {
		message, err := sub.ReceiveTimeout(ctx, quiet)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded) && echoed:
			return errors.New("the subscription does not hear what is published")
		case errors.Is(err, os.ErrDeadlineExceeded):
			echoed = s.db.SPublish(ctx, s.channel(), echo).Err() == nil // a relay need not have this right
			continue
		case err != nil:
			return err
		}
		if change, ok := message.(*driver.Subscription); ok && change.Count == 0 {
			return errors.New("the channel has moved to another node")
		}
		echoed = false
		if m, ok := message.(*driver.Message); !ok || m.Payload != echo {
			wake()
		}
	}
}
