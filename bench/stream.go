package main

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/ferry-outbox/ferry-go/bench/internal/system"
	"github.com/ferry-outbox/ferry-go/bench/internal/workload"
)

// A stream commits events one to a transaction, while a relay and a consumer run.
type stream struct {
	*consumer
	committed []time.Duration // by event
	sent      int
}

// A span is the events numbered from first to below end.
type span struct{ first, end int }

func (t *trial) newStream(ctx context.Context, limit int) (*stream, error) {
	c, err := t.consume(ctx, limit, workload.Keys)
	return &stream{consumer: c, committed: make([]time.Duration, limit)}, err
}

// send commits more events at a mean rate, and waits until they have arrived.
// They are due at random moments, the same for every system, so that none is in
// step with a poll; and a slow system does not slow them down.
func (s *stream) send(ctx context.Context, events int, perSecond float64) (span, error) {
	const writers = 16
	sent := span{s.sent, s.sent + events}
	due, random := make([]time.Duration, events), rand.New(rand.NewPCG(uint64(events), 1))
	for i, at := 0, now(); i < events; i++ {
		at += time.Duration(random.ExpFloat64() / perSecond * float64(time.Second))
		due[i] = at
	}
	err := shared(ctx, writers, workload.Keys, sent.first, sent.end, func(ctx context.Context, seqs []int) error {
		for _, seq := range seqs {
			if err := system.Sleep(ctx, due[seq-sent.first]-now()); err != nil {
				return err
			}
			if err := s.trial.Enqueue(ctx, []workload.Order{workload.New(seq, workload.Keys)}); err != nil {
				return err
			}
			s.committed[seq] = now()
		}
		return nil
	})
	if err != nil {
		return sent, err
	}
	s.sent = sent.end
	return sent, s.await(ctx, sent.end)
}

// delays returns how long each event took from its commit to the consumer.
func (s *stream) delays(events span) []time.Duration {
	var delays []time.Duration
	for seq := events.first; seq < events.end; seq++ {
		delays = append(delays, s.arrived[seq]-s.committed[seq])
	}
	return delays
}

// primer is how many events it takes to open a relay's producers.
const primer = 100

// primedStream starts some relays, and returns once they have shared out the
// work and events flow.
func (t *trial) primedStream(ctx context.Context, events, count int) (_ *stream, relays []system.Relay, err error) {
	if relays, err = t.startRelays(ctx, count); err != nil {
		return nil, nil, err
	}
	s, err := t.newStream(ctx, primer+events)
	if err != nil {
		return nil, nil, err
	}
	_, err = s.send(ctx, primer, busy)
	return s, relays, err
}
