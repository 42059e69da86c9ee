package ferry

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/ferry-outbox/ferry-go/internal/backoff"
)

const sweepInterval = 2 * time.Second

// A sweeper returns to the queue the letters that need not wait any longer: those
// whose topic can be written again, and those left behind by a redrive that was
// cut short.
type sweeper struct {
	store Store
	pub   Publisher
	log   *slog.Logger
	wake  func()

	troubles *troubles

	mu      sync.Mutex
	blocked map[string]bool // topics that the log has called unavailable
}

func (s *sweeper) run(ctx context.Context, lanes func() []int, interval time.Duration) {
	// A sweep reads every letter. Resting ten times as long as the last one took
	// keeps sweeps to a small share of the store's time.
	for took := time.Duration(0); backoff.Sleep(ctx, max(interval, min(10*took, time.Minute))); {
		start := time.Now()
		if _, err := s.sweep(ctx, lanes()); ctx.Err() == nil {
			s.troubles.record(taskSweep, err)
		}
		took = time.Since(start)
	}
}

// sweep returns how many letters it released.
func (s *sweeper) sweep(ctx context.Context, lanes []int) (released int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	writable := map[string]bool{}
	var unknown error
	r := resolver{store: s.store, choose: func(l Letter) bool {
		if l.Kind != KindWaiting || unknown != nil {
			return false
		}
		if _, asked := writable[l.Topic]; !asked {
			writable[l.Topic], unknown = s.writable(ctx, l.Topic)
		}
		return writable[l.Topic]
	}}
	err = r.walk(ctx, lanes)
	if released = r.chosen + r.freed; released > 0 {
		s.wake()
	}
	return released, errors.Join(err, unknown)
}

func (s *sweeper) writable(ctx context.Context, topic string) (bool, error) {
	err := s.pub.Writable(ctx, topic)
	switch {
	case err == nil:
		delete(s.blocked, topic)
		s.log.Info("topic can be written; its events resume", "topic", topic)
		return true, nil
	case !errors.Is(err, ErrTopicUnavailable):
		return false, err
	case !s.blocked[topic]:
		s.blocked[topic] = true
		s.log.Warn("events are waiting for their topic", "topic", topic, "error", err)
	}
	return false, nil
}
