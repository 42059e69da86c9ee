package main

import (
	"context"
	"time"

	"github.com/ferry-outbox/ferry-go/bench/internal/report"
)

var (
	p50     = metric{"p50", "ms"}
	p99     = metric{"p99", "ms"}
	offered = metric{"offered", "events/s"}
)

// The two loads, in events a second.
const (
	busy  = 1000
	quiet = 10
)

// latency times events from commit to consumer, while some relays share the work.
func latency(events int, perSecond float64, relays int) procedure {
	return func(ctx context.Context, t *trial) (figures, error) {
		events, warmUp := t.scaled(events), t.scaled(busy)
		s, all, err := t.primedStream(ctx, warmUp+events, relays)
		if err != nil {
			return nil, err
		}
		if _, err := s.send(ctx, warmUp, busy); err != nil {
			return nil, err
		}
		found, spent, began := figures{}, t.meter(), now()
		sent, err := s.send(ctx, events, perSecond)
		if err != nil {
			return nil, err
		}
		spent(found)
		if _, err := t.lab.Traffic(all[0]); err != nil {
			return nil, err
		}
		if err := s.finish(ctx, s.sent, false, all...); err != nil {
			return nil, err
		}
		delays := s.delays(sent)
		found[p50], found[p99] = percentile(delays, 0.5), percentile(delays, 0.99)
		found[offered] = float64(events) / (report.Percentile(s.committed, 1) - began).Seconds()
		return found, nil
	}
}

func percentile(delays []time.Duration, share float64) float64 {
	return report.Percentile(delays, share).Seconds() * 1000
}
