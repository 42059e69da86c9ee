package main

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ferry-outbox/ferry-go/bench/internal/report"
	"github.com/ferry-outbox/ferry-go/bench/internal/system"
	"github.com/ferry-outbox/ferry-go/bench/internal/workload"
)

// A trial is one run of one arm, on a new outbox and topic.
type trial struct {
	*system.Outbox
	lab   *system.Lab
	scale float64
}

// run ends the trial at once if a relay crashes, and turns a panic into a
// failure. A procedure that does not meter a part of itself is metered whole.
func (t *trial) run(ctx context.Context, p procedure) (found figures, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
		if cause := context.Cause(ctx); err != nil && cause != nil {
			err = cause
		}
		cancel(nil) // ends the consumer
		if t.Outbox != nil {
			err = errors.Join(t.Explain(err), t.Close(ctx))
		}
	}()
	if t.Outbox == nil {
		return p(ctx, t)
	}
	t.Crashed = cancel
	spent := t.meter()
	found, err = p(ctx, t)
	if _, metered := found[window]; err == nil && !metered {
		spent(found)
	}
	return found, err
}

func (t *trial) scaled(n int) int { return scaled(n, t.scale) }

func scaled(n int, scale float64) int { return max(1, int(float64(n)*scale)) }

// shared has writers goroutines call write for the events numbered from first
// to below end. Each key has one writer, which takes its events in order.
func shared(ctx context.Context, writers, keys, first, end int, write func(ctx context.Context, seqs []int) error) error {
	shares := make([][]int, min(writers, keys))
	for seq := first; seq < end; seq++ {
		writer := seq % keys % writers
		shares[writer] = append(shares[writer], seq)
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, seqs := range shares {
		group.Go(func() error { return write(ctx, seqs) })
	}
	return group.Wait()
}

// fill enqueues the events numbered from first to below end, as fast as it can.
func (t *trial) fill(ctx context.Context, first, end, keys int) error {
	const writers, perTransaction = 3, 1000
	return shared(ctx, writers, keys, first, end, func(ctx context.Context, seqs []int) error {
		orders := make([]workload.Order, 0, perTransaction)
		for i, seq := range seqs {
			if orders = append(orders, workload.New(seq, keys)); len(orders) == perTransaction || i == len(seqs)-1 {
				if err := t.Enqueue(ctx, orders); err != nil {
					return fmt.Errorf("fill the outbox: %w", err)
				}
				orders = orders[:0]
			}
		}
		return nil
	})
}

func steadyRate(times []time.Duration) (float64, error) {
	if rate := report.SteadyRate(times); rate > 0 {
		return rate, nil
	}
	return 0, errors.New("the run was too short to time; raise -scale")
}

// startRelays returns once they have shared out the lanes, if they are Ferry's.
func (t *trial) startRelays(ctx context.Context, count int) (relays []system.Relay, err error) {
	relays = make([]system.Relay, count)
	for i := range relays {
		if relays[i], err = t.Start(ctx); err != nil {
			return nil, err
		}
	}
	for _, owners := range t.Owners {
		if err := awaitOwners(ctx, owners, count); err != nil {
			return nil, err
		}
	}
	return relays, nil
}

// awaitOwners waits until all of an outbox's lanes are shared among that many relays.
func awaitOwners(ctx context.Context, read func(context.Context) ([]string, error), relays int) error {
	return system.Await(ctx, "the relays to share out the lanes", 50*time.Millisecond, func() (bool, error) {
		owners, err := read(ctx)
		lanes := map[string]int{}
		for _, owner := range owners {
			lanes[owner]++
		}
		even := len(lanes) == relays && lanes[""] == 0
		for _, count := range lanes {
			even = even && count >= len(owners)/relays
		}
		return even, err
	})
}
