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
	relayCPU   = metric{"relay CPU", "µs/event"}
)

// drain fills the outbox while no relay runs, and then times a relay.
func drain(events, keys int) procedure {
	return func(ctx context.Context, t *trial) (figures, error) {
		events := t.scaled(events)
		if err := t.fill(ctx, 0, events, keys); err != nil {
			return nil, err
		}
		if err := t.Settle(ctx); err != nil {
			return nil, err
		}
		relay, err := t.Start(ctx)
		if err != nil {
			return nil, err
		}
		return t.timeDrain(ctx, relay, events, keys)
	}
}

// timeDrain takes its times from the broker's stamps, so the consumer need not
// start until the relay is done.
func (t *trial) timeDrain(ctx context.Context, relay system.Relay, events, keys int) (figures, error) {
	if err := t.awaitWritten(ctx, events); err != nil {
		return nil, errors.Join(err, relay.Stop(ctx))
	}
	found := figures{}
	if t.Kind != system.Debezium { // whose process outlives the trial
		memory, memoryErr := system.PeakMemory(relay)
		cpu, cpuErr := system.CPUTime(relay)
		if err := errors.Join(memoryErr, cpuErr); err != nil {
			return nil, err
		}
		found[peakMemory], found[relayCPU] = float64(memory)/1e6, cpu.Seconds()*1e6/float64(events)
	}
	c, err := t.consume(ctx, events, keys)
	if err != nil {
		return nil, err
	}
	if err := c.finish(ctx, relay, events, false); err != nil {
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
