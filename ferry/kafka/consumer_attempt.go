package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/hookq"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/ferry/internal/member"
	"github.com/ferry-outbox/ferry-go/internal/backoff"
)

// A jobResult says what becomes of a job's records. Unless they are finished or
// split, they go again after the delay; in smaller batches, if shrink is set.
type jobResult struct {
	finished, split, shrink bool
	delay                   time.Duration
	stop                    error
}

// attempt calls the handler once, and applies the policy if it fails.
func (p *consumerPartition) attempt(j job, reader kafkax.Reader) jobResult {
	batch, places := make([]ferry.Message, len(j)), make([]ferry.Place, len(j))
	for i, t := range j {
		batch[i] = reader.Message(t.record)
		places[i] = ferry.Place{Topic: p.Topic, Partition: p.Partition, Offset: t.record.Offset, TopicID: reader.TopicID}
	}
	first, id := j[0], batch[0].ID
	err := p.call(ferry.WithPlaces(p.Owned, places...), batch)
	if err == nil {
		p.meter.handled.Add(int64(len(j)))
		return jobResult{finished: true}
	}
	if p.Owned.Err() != nil {
		return jobResult{} // the interruption is not the record's fault
	}

	policy, result := p.judge(j, err)
	info := FailureInfo{Topic: p.Topic, Partition: p.Partition, Offset: first.record.Offset, ID: id, Attempt: first.attempts, Err: err}
	if !result.split {
		p.noteFailure(j, err)
	}
	level := slog.LevelDebug
	if !asksForRetry(err) {
		level = slog.LevelWarn
		p.meter.failures.Add(1)
	}
	p.log.Log(p.Owned, level, "consumer could not handle a record", "topic", p.Topic, "partition", p.Partition, "offset", info.Offset,
		"id", id, "records", len(j), "attempt", info.Attempt, "next", policy, "error", err)
	hookq.Call(p.hooks, func(h ConsumerHooks) func(FailureInfo) { return h.OnFailed }, info)

	switch policy {
	case PolicyStop:
		result.stop = fmt.Errorf("kafka: group %q stopped at topic %q, partition %d, offset %d: %w", p.group, p.Topic, p.Partition, info.Offset, err)
	case PolicyDeadLetter:
		result.finished = p.deadLetter(j, reader, info)
	}
	return result
}

func (c *Consumer) call(ctx context.Context, batch []ferry.Message) (err error) {
	if c.cfg.RecoverPanics {
		defer func() {
			if cause := recover(); cause != nil {
				c.log.Error("a handler panicked", "panic", cause, "stack", string(debug.Stack()))
				err = fmt.Errorf("the handler panicked: %v", cause)
			}
		}()
	}
	return c.handler(ctx, batch)
}

// judge chooses the policy for a job's error. Only a record that fails alone
// can get another than PolicyRetry.
func (c *Consumer) judge(j job, err error) (Policy, jobResult) {
	t, policy := j[0], PolicyRetry
	var result jobResult
	switch asked, ok := errors.AsType[*ferry.RetryError](err); {
	case ok:
		result.delay = asked.Delay
		result.shrink = t.line != j[len(j)-1].line // or one key could hold the others for ever
	case errors.Is(err, codec.ErrUnavailable):
	case len(j) > 1:
		return PolicyRetry, jobResult{split: true}
	case errors.Is(err, ferry.ErrUndecodable):
		policy = c.cfg.OnUndecodable
	default:
		if t.failures++; t.failures >= c.cfg.Attempts {
			policy = c.cfg.OnFailure
		}
	}
	if result.delay <= 0 {
		t.backoffs++
		result.delay = backoff.Policy(c.cfg.Retry).Delay(t.backoffs)
	}
	return policy, result
}

func asksForRetry(err error) bool {
	_, asked := errors.AsType[*ferry.RetryError](err)
	return asked
}

// noteFailure keeps an error for Stats and Health.
func (p *consumerPartition) noteFailure(j job, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, t := range j {
		if t.err = err; t.failingSince.IsZero() {
			t.failingSince = time.Now()
		}
	}
}

// deadLetter tries until Kafka has a copy of the job's one record, or the
// partition is given up.
func (p *consumerPartition) deadLetter(j job, reader kafkax.Reader, info FailureInfo) bool {
	// A redrive shows the copy to every group, so it has the id that those
	// without an IDHeader saw. The one that this group chose is beside the cause.
	r := *j[0].record
	reader.IDHeader = ""
	r.Headers = append(slices.Clip(r.Headers), kgo.RecordHeader{Key: ferry.HeaderID, Value: []byte(reader.Message(&r).ID)})
	letter := member.DeadLetter(p.cfg.DeadLetterTopic, p.group, &r, info.Err)
	member.NoteHandledID(letter, info.ID)
	for failures := 1; ; failures++ {
		err := p.dead.sendLetter(p.Owned, letter)
		if err == nil {
			p.meter.deadLetters.Add(1)
			hookq.Call(p.hooks, func(h ConsumerHooks) func(FailureInfo) { return h.OnDeadLetter }, info)
			return true
		}
		err = fmt.Errorf("dead letter of topic %q, partition %d, offset %d: %w", r.Topic, r.Partition, r.Offset, err)
		p.noteFailure(j, err)
		p.warn(err)
		if !p.pause(p.Working, failures) {
			return false
		}
	}
}
