package redis

import (
	"context"
	"errors"
	"time"

	driver "github.com/redis/go-redis/v9"
)

// notifyPause is the least time between a Store's messages to relays.
const notifyPause = 5 * time.Millisecond

func (s *Store) channel() string { return s.prefix + "wake" }

// notify tells other processes of new events. It runs outside the writer's
// transaction, which it would slow, or abort if the user may not publish.
func (s *Store) notify(ctx context.Context, _ int64) (pause time.Duration) {
	s.db.SPublish(ctx, s.channel(), "") // if it fails, relays find the events by polling
	return notifyPause
}

// Watch implements [ferry.Waker]. It hears this Store's appends directly, and
// those of other processes through a sharded Pub/Sub channel, if the user has
// the right to it.
func (s *Store) Watch(ctx context.Context, wake func()) error {
	return s.signal.WatchWith(ctx, wake, func(ctx context.Context, wake func()) error {
		err := s.listen(ctx, wake)
		if driver.IsPermissionError(err) {
			<-ctx.Done() // go on with this Store's own wake-ups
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
	for {
		message, err := sub.Receive(ctx)
		if err != nil {
			return err
		}
		if change, ok := message.(*driver.Subscription); ok && change.Count == 0 {
			return errors.New("the channel has moved to another node")
		}
		wake()
	}
}
