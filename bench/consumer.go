package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/bench/internal/system"
	"github.com/ferry-outbox/ferry-go/bench/internal/workload"
)

// epoch is what all times count from.
var epoch = time.Now()

func now() time.Duration { return time.Since(epoch) }

// A consumer reads a trial's topic with read_committed, until the trial ends.
type consumer struct {
	trial *trial

	mu     sync.Mutex
	ledger *workload.Ledger
	next   map[int32]int64 // offset, by partition
	err    error

	// When each event first reached the broker, and the consumer.
	// They may be read once finish has returned nil.
	appended, arrived []time.Duration
}

// consume starts a consumer for events numbered below limit.
func (t *trial) consume(ctx context.Context, limit, keys int) (*consumer, error) {
	client, err := t.lab.Client(
		kgo.ConsumeTopics(t.Name),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // to know when the end is reached
	)
	if err != nil {
		return nil, err
	}
	c := &consumer{
		trial: t, ledger: workload.NewLedger(limit, keys), next: map[int32]int64{},
		appended: make([]time.Duration, limit), arrived: make([]time.Duration, limit),
	}
	go func() {
		defer client.Close()
		for ctx.Err() == nil {
			c.add(client.PollFetches(ctx))
		}
	}()
	return c, nil
}

func (c *consumer) add(fetches kgo.Fetches) {
	at := now()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		c.err = fetches.Err()
	}
	fetches.EachRecord(func(r *kgo.Record) {
		c.next[r.Partition] = r.Offset + 1
		if r.Attrs.IsControl() {
			return
		}
		if c.err == nil && c.trial.Labelled() && !system.HasLabels(r) {
			c.err = fmt.Errorf("a record's headers are not like Ferry's: %q", r.Headers)
		}
		if seq, first := c.ledger.Add(r.Key, r.Value); first {
			c.appended[seq], c.arrived[seq] = r.Timestamp.Sub(epoch), at
		}
	})
}

func (c *consumer) tally() workload.Tally {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.ledger.Tally
}

// until waits for done, which is called under the lock.
func (c *consumer) until(ctx context.Context, what string, done func() bool) error {
	return system.Await(ctx, what, 2*time.Millisecond, func() (bool, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		return done(), c.err
	})
}

// await waits until that many distinct events have arrived, for as long as more do.
func (c *consumer) await(ctx context.Context, events int) error {
	for arrived := c.tally().Distinct; arrived < events; arrived = c.tally().Distinct {
		what := fmt.Sprintf("more than %d of %d events", arrived, events)
		if err := c.until(ctx, what, func() bool { return c.ledger.Distinct > arrived }); err != nil {
			return err
		}
	}
	return nil
}

// finish waits for the events, stops the relays, reads the topic to its end and
// checks all that it held.
func (c *consumer) finish(ctx context.Context, sent int, allowRepeats bool, relays ...system.Relay) error {
	err := c.await(ctx, sent)
	for _, relay := range relays {
		err = errors.Join(err, relay.Stop(ctx))
	}
	if err != nil {
		return err
	}
	ends, err := c.trial.lab.Admin.ListEndOffsets(ctx, c.trial.Name)
	if err := errors.Join(err, ends.Error()); err != nil {
		return err
	}
	for partition, end := range ends[c.trial.Name] {
		if err := c.until(ctx, "the end of the topic", func() bool { return c.next[partition] >= end.Offset }); err != nil {
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.ledger.Check(sent, allowRepeats)
}
