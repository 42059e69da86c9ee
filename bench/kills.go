package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/ferry-outbox/ferry-go/bench/internal/system"
	"github.com/ferry-outbox/ferry-go/bench/internal/workload"
)

const killCount = 20

var (
	repeats   = metric{"repeats", "events"}
	delivered = metric{"delivered", "events"}
)

// kills starts a relay on a backlog and kills it in mid-drain, again and again.
// Each system meets the same series of moments: when a share of the backlog has
// arrived, and a few milliseconds more, so as not to be in step with commits.
func kills(times, backlog int) procedure {
	return func(ctx context.Context, t *trial) (figures, error) {
		count, random := t.scaled(times), rand.New(rand.NewPCG(killCount, 1))
		attempts := 2 * count
		if err := t.Hold(ctx); err != nil {
			return nil, err
		}
		c, err := t.consume(ctx, attempts*backlog, workload.Keys)
		if err != nil {
			return nil, err
		}
		sent := 0
		for done := 0; done < count; attempts-- {
			if attempts == 0 {
				return nil, fmt.Errorf("most kills came too late: the backlog of %d was gone", backlog)
			}
			arrived := c.tally().Distinct
			if err := t.fill(ctx, sent, arrived+backlog, workload.Keys); err != nil {
				return nil, err
			}
			sent = arrived + backlog
			relay, err := t.Start(ctx)
			if err != nil {
				return nil, err
			}
			if err := c.await(ctx, arrived+backlog/10+random.IntN(backlog/10)); err != nil {
				return nil, err
			}
			_ = system.Sleep(ctx, time.Duration(random.Int64N(int64(20*time.Millisecond))))
			relay.Kill()
			_ = system.Sleep(ctx, 200*time.Millisecond) // for the consumer to catch up
			if c.tally().Distinct < sent {
				done++ // a kill that finds the relay idle does not count
			}
		}
		relay, err := t.Start(ctx)
		if err != nil {
			return nil, err
		}
		if err := c.finish(ctx, sent, true, relay); err != nil {
			return nil, err
		}
		return figures{repeats: float64(c.tally().Repeats), delivered: float64(sent)}, nil
	}
}
