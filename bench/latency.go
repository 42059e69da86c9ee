package main

import (
	"context"
	"time"

	"github.com/ferry-outbox/ferry-go/bench/internal/report"
)

// A load is a number of events at a rate.
type load struct {
	name      string
	events    int
	perSecond float64
}

var (
	busy  = load{"1,000 events/s", 2000, 1000}
	quiet = load{"10 events/s", 50, 10}
)

func (l load) p50() metric { return metric{"at " + l.name + ", p50", "ms"} }
func (l load) p99() metric { return metric{"at " + l.name + ", p99", "ms"} }

// latency times events from commit to consumer, under one load after another.
func latency(loads ...load) procedure {
	return func(ctx context.Context, t *trial) (figures, error) {
		total := 0
		for _, l := range loads {
			total += t.scaled(l.events)
		}
		s, relay, err := t.primedStream(ctx, total)
		if err != nil {
			return nil, err
		}
		spans := make([]span, len(loads))
		for i, l := range loads {
			if spans[i], err = s.send(ctx, t.scaled(l.events), l.perSecond); err != nil {
				return nil, err
			}
		}
		if err := s.finish(ctx, relay, s.sent, false); err != nil {
			return nil, err
		}
		found := figures{}
		for i, l := range loads {
			delays := s.delays(spans[i])
			found[l.p50()], found[l.p99()] = percentile(delays, 0.5), percentile(delays, 0.99)
		}
		return found, nil
	}
}

func percentile(delays []time.Duration, share float64) float64 {
	return report.Percentile(delays, share).Seconds() * 1000
}
