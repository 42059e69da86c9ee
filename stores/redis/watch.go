package redis

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	driver "github.com/redis/go-redis/v9"
)

const (
	// ringPause is the least time between a process's messages to relays.
	ringPause = 5 * time.Millisecond

	ringLimit = time.Second
)

// A bell coalesces a process's wake-ups for the relays in others. They are
// published outside the writer's transaction, where they cannot slow it, nor
// abort it for want of a right to the channel.
type bell struct {
	// wanted counts the wake-ups not yet dealt with. Whoever raises it from
	// zero starts the goroutine that publishes.
	wanted atomic.Int64
}

func (s *Store) channel() string { return s.prefix + "wake" }

// announce wakes the relays of this process at once, and the others shortly.
func (s *Store) announce() {
	s.signal.Fire()
	if s.bell.wanted.Add(1) == 1 {
		go s.ring()
	}
}

// ring publishes until a pause goes by without a new wake-up.
func (s *Store) ring() {
	for wanted := s.bell.wanted.Load(); wanted > 0; wanted = s.bell.wanted.Add(-wanted) {
		ctx, cancel := context.WithTimeout(context.Background(), ringLimit)
		s.db.SPublish(ctx, s.channel(), "") // polling covers a failure
		cancel()
		time.Sleep(ringPause)
	}
}

// Watch implements [ferry.Waker]. It hears this Store's appends directly, and
// those of other processes through a sharded Pub/Sub channel, if the user has
// the right to it.
func (s *Store) Watch(ctx context.Context, wake func()) error {
	var local sync.WaitGroup
	defer local.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	local.Go(func() { _ = s.signal.Watch(ctx, wake) }) // it ends only with ctx

	err := s.listen(ctx, wake)
	if driver.IsPermissionError(err) {
		<-ctx.Done()
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return failed("watch", s.meta.Name, err)
}

// listen also wakes when it has subscribed, for whatever came before.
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
