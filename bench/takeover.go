package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ferry-outbox/ferry-go/bench/internal/system"
)

var longestDelay = metric{"longest delay", "s"}

func stop(ctx context.Context, r system.Relay) error { return r.Stop(ctx) }

func kill(_ context.Context, r system.Relay) error {
	r.Kill()
	return nil
}

// takeover ends one of two relays while events flow, and reports the longest
// that any of them took from commit to consumer.
func takeover(end func(context.Context, system.Relay) error) procedure {
	return func(ctx context.Context, t *trial) (figures, error) {
		const events, perSecond, endAfter = 300, 200, 500 * time.Millisecond
		s, relays, err := t.primedStream(ctx, events, 2)
		if err != nil {
			return nil, err
		}
		leaver, survivor := relays[0], relays[1]

		ended := make(chan error, 1)
		time.AfterFunc(endAfter, func() { ended <- end(ctx, leaver) })
		sent, err := s.send(ctx, events, perSecond)
		if err := errors.Join(err, <-ended); err != nil {
			return nil, err
		}
		if err := s.finish(ctx, s.sent, false, survivor); err != nil {
			return nil, err
		}
		return figures{longestDelay: slices.Max(s.delays(sent)).Seconds()}, nil
	}
}
