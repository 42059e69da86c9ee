package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ferry-outbox/ferry-go/bench/internal/system"
)

var (
	drainRate  = metric{"drain", "events/s"}
	peakMemory = metric{"memory", "MB"}
)

// drain fills the outbox while no relay runs, and then times a relay.
func drain(events, keys int) procedure {
	return func(ctx context.Context, t *trial) (figures, error) {
		events := t.scaled(events)
		if err := t.Hold(ctx); err != nil {
			return nil, err
		}
		if err := t.fill(ctx, 0, events, keys); err != nil {
			return nil, err
		}
		if err := t.Settle(ctx); err != nil {
			return nil, err
		}
		spent := t.meter()
		relay, err := t.Start(ctx)
		if err != nil {
			return nil, err
		}
		return t.timeDrain(ctx, relay, spent, events, keys)
	}
}

// timeDrain takes its times from the broker's stamps, so the consumer need not
// start until the relay is done.
func (t *trial) timeDrain(ctx context.Context, relay system.Relay, spent func(figures), events, keys int) (figures, error) {
	if err := t.awaitWritten(ctx, events); err != nil {
		return nil, errors.Join(err, relay.Stop(ctx))
	}
	found := figures{}
	spent(found)
	if t.Kind != system.Debezium { // whose process outlives the trial
		var err error
		if found[peakMemory], err = megabytes(relay); err != nil {
			return nil, err
		}
	}
	c, err := t.consume(ctx, events, keys)
	if err != nil {
		return nil, err
	}
	if err := c.finish(ctx, events, false, relay); err != nil {
		return nil, err
	}
	found[drainRate], err = steadyRate(c.appended)
	return found, err
}

// awaitWritten waits until the topic has as many offsets as there are events.
// Transaction markers take offsets too, so the last few may be on their way.
func (t *trial) awaitWritten(ctx context.Context, events int) error {
	const interval = 200 * time.Millisecond
	for written := 0; written < events; {
		before := written
		if err := system.Sleep(ctx, interval); err != nil {
			return err
		}
		err := system.Await(ctx, fmt.Sprintf("more than %d of %d events", before, events), interval, func() (_ bool, err error) {
			written, err = t.lab.Written(ctx, t.Name)
			return written > before, err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
