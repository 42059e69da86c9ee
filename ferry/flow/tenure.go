package flow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/hookq"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/ferry/internal/member"
	"github.com/ferry-outbox/ferry-go/internal/backoff"
)

// turn bounds the records, and then the timers, that are handled in one go, so
// that neither starves the other.
const turn = 1000

// A tenure is one producer's hold on a partition: fence, recover, then fold and
// flush. Any failure ends it and drops its memory; the next one learns from
// Kafka what was saved.
type tenure[S any] struct {
	*Flow
	*folder[S]
	worker *worker
	writer *writer
	warm   bool // the recovery began from a cache

	saved checkpoint // of the last flush

	// These have an offset for each input.
	savedAt []int64 // the checkpoint's
	next    []int64 // the first that is not folded
	ends    []int64 // as last fetched

	readers []kafkax.Reader // for each input
	place   [1]ferry.Place  // of the record being folded; one context shows them all in turn

	unsaved tally
	flushBy time.Time // zero while there is nothing to flush
	checked time.Time // when the topics were last compared with the writer's layout
	warned  time.Time // of a misplaced key
}

type tally struct{ events, timers, dead, repeats int }

func runTenure[S, E any](ctx context.Context, f *Flow, fold Fold[S, E], w *worker) error {
	start := time.Now()
	writer, err := f.openWriter(ctx, w.Partition, newOwner(w.Client.GroupMetadata))
	if err != nil {
		return err
	}
	defer writer.Close()

	t := &tenure[S]{Flow: f, folder: newFolder(fold, f.cfg), worker: w, writer: writer, checked: start}
	t.undoable = f.needsUndo.Load()
	if err := t.recover(ctx); err != nil {
		return err
	}
	t.meter.count(func(s *Stats) { s.Recoveries++ })
	t.show()
	info := RecoveryInfo{Partition: w.Partition, Offset: t.next[0], Start: start, End: time.Now(), Warm: t.warm}
	info.Keys, info.Timers = t.size()
	hookq.Call(t.hooks, onRecovered, info)

	abandoned, err := t.calls.limit(ctx, t.cfg.FoldTimeout, t.foldInput)
	if abandoned {
		return err
	}
	return t.finish(ctx, err)
}

// finish makes the last flush, if the state is whole and still this member's
// as far as it knows. If it is wrong about that, Kafka refuses the flush.
func (t *tenure[S]) finish(ctx context.Context, cause error) error {
	leaving := ctx.Err() != nil || isFinal(cause)
	if t.torn || t.writer.spent != nil || t.worker.Owned.Err() != nil || (leaving && t.cfg.NoFlushOnRevoke) {
		return cause
	}
	return errors.Join(cause, t.flush())
}

// foldInput returns nil when ctx ends.
func (t *tenure[S]) foldInput(ctx context.Context) error {
	from := map[string]map[int32]kgo.Offset{}
	for i, topic := range t.inputs {
		from[topic] = map[int32]kgo.Offset{t.worker.Partition: kgo.NewOffset().At(t.next[i])}
	}
	t.writer.Client().AddConsumePartitions(from)
	placed := ferry.WithPlaces(ctx, t.place[:]...)
	for ctx.Err() == nil {
		records, err := t.poll(ctx)
		if err != nil {
			return err
		}
		for _, r := range records {
			if ctx.Err() != nil {
				return nil
			}
			input := slices.Index(t.inputs, r.Topic)
			if err := t.take(placed, input, r); err != nil {
				if input > 0 {
					return fmt.Errorf("topic %q: offset %d: %w", r.Topic, r.Offset, err)
				}
				return fmt.Errorf("offset %d: %w", r.Offset, err)
			}
			t.next[input] = r.Offset + 1
			if err := t.flushIfDue(); err != nil {
				return err
			}
		}
		if err := t.fireTimers(ctx); err != nil {
			return err
		}
		if err := t.flushIfDue(); err != nil {
			return err
		}
		t.show()
		if len(records) == 0 && !t.changed() {
			if err := t.idle(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// idle is a turn with nothing to do. No flush looks at the topics then, and the
// client does not always say that one has changed.
func (t *tenure[S]) idle(ctx context.Context) error {
	t.meter.update(t.worker.Partition, func(g *gauge) {
		if g.failing.Since.IsZero() { // a call that failed has yet to be made again
			g.failure = nil
		}
	})
	t.pager.shed(time.Now())
	// The member's look serves while it shows no change, so that the partition's connections can close.
	if seen := t.topicsSeen.Load(); seen != nil && seen.asked.After(t.checked) && t.compareLayout(seen) == nil {
		t.checked = seen.asked
	}
	if time.Since(t.checked) < idleCheck {
		return nil
	}
	if err := t.checkLayout(ctx); isFinal(err) || errors.Is(err, errTopicChanged) {
		return err
	}
	return nil // an outage is no reason to drop the state
}

// poll waits for records, but not past the next flush or timer.
func (t *tenure[S]) poll(ctx context.Context) ([]*kgo.Record, error) {
	// A timer is set by the wall clock, which may jump while this waits.
	wait := time.Second
	if !t.flushBy.IsZero() {
		wait = min(wait, time.Until(t.flushBy))
	}
	if due := t.nextDue(); due != never {
		wait = min(wait, time.Until(time.UnixMilli(max(due, 0))))
	}
	var waiting context.Context // nil takes what is buffered; an expired context would take nothing
	if wait > 0 {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, wait)
		defer cancel()
	}
	fetches := t.writer.Client().PollRecords(waiting, turn)
	var failure error
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		if p.Err != nil && (waiting == nil || !errors.Is(p.Err, waiting.Err())) {
			failure = cmp.Or(failure, kafkaError(fmt.Sprintf("read topic %q", cmp.Or(p.Topic, t.topic)), p.Err))
		}
		if i := slices.Index(t.inputs, p.Topic); i >= 0 {
			t.ends[i] = max(t.ends[i], p.HighWatermark)
			failure = cmp.Or(failure, member.Gap(p.FetchPartition, t.next[i])) // the next recovery decides what to do about it
		}
	})
	if failure != nil {
		return nil, failure
	}
	return fetches.Records(), nil
}

// take folds a record or sets it aside. It waits for as long as it is asked to try again.
func (t *tenure[S]) take(ctx context.Context, input int, r *kgo.Record) error {
	if r.Attrs.IsControl() {
		return nil
	}
	t.checkPlacement(input, r)
	t.place[0] = ferry.Place{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, TopicID: t.readers[input].TopicID}
	for failures := 1; ; failures++ {
		result, err := t.foldRecord(ctx, record{t.readers[input].Message(r), r.Partition, r.Offset})
		_, delayed := errors.AsType[*ferry.RetryError](err)
		switch {
		case result == folded:
			t.unsaved.events++
			return nil
		case result == repeated:
			t.unsaved.repeats++
			return nil
		case result == failed || (result == rejected && t.cfg.DeadLetterTopic == ""):
			return foldError(err)
		case t.torn && result == deferred && !delayed: // an outage is too rare to pay for undoing ever after
			return err
		case t.torn:
			// Most folds never come here, so none pays for undoing until one has.
			t.needsUndo.Store(true)
			return fmt.Errorf("the fold had used its entry, so the partition goes back to its last flush: %w", err)
		case result == rejected:
			t.log.Warn("flow sends a record to its dead-letter topic", "topic", r.Topic, "partition", r.Partition, "offset", r.Offset, "error", err)
			letter, err := t.writer.deadLetter(ctx, r, err)
			if err != nil {
				t.torn = true
				return err
			}
			t.table.emitted = append(t.table.emitted, letter)
			t.unsaved.dead++
			return nil
		}
		err = fmt.Errorf("topic %q: offset %d: %w", r.Topic, r.Offset, err)
		t.report(r.Partition, err)
		wait := t.delay(err, failures)
		if err := t.flushIfDueIn(wait); err != nil {
			return err
		}
		if t.meter.setFailure(r.Partition, err); !backoff.Sleep(ctx, wait) {
			return ctx.Err()
		}
	}
}

// foldError makes the folder's error final, unless the call only took too long.
func foldError(err error) error {
	if _, late := errors.AsType[lateError](err); late {
		return err
	}
	return final(err)
}

func (t *tenure[S]) checkPlacement(input int, r *kgo.Record) {
	why := t.placement.check(input, r, t.writer.input.partitions)
	if why == "" {
		return
	}
	t.meter.count(func(s *Stats) { s.Misplaced++ })
	if time.Since(t.warned) >= time.Minute {
		t.warned = time.Now()
		t.log.Warn("a key is not in the partition of its other records, so its state is split; give all producers one partitioner",
			"topic", r.Topic, "partition", r.Partition, "offset", r.Offset, "key", fmt.Sprintf("%.60q", r.Key), "reason", why)
	}
}

func (t *tenure[S]) fireTimers(ctx context.Context) error {
	now := time.Now()
	for i := 0; i < turn && ctx.Err() == nil; i++ {
		fired, err := t.fireTimer(ctx, now)
		if !fired {
			return foldError(err)
		}
		t.unsaved.timers++
		if err := t.flushIfDue(); err != nil {
			return err
		}
	}
	return nil
}

func (t *tenure[S]) changed() bool { return t.unsaved != tally{} || !slices.Equal(t.next, t.savedAt) }

func (t *tenure[S]) flushIfDue() error { return t.flushIfDueIn(0) }

// flushIfDueIn flushes now if a flush would come due during a wait.
func (t *tenure[S]) flushIfDueIn(wait time.Duration) error {
	if !t.changed() {
		return nil
	}
	if t.flushBy.IsZero() {
		t.flushBy = time.Now().Add(t.cfg.FlushInterval)
	}
	if t.unsaved.events+t.unsaved.timers+t.unsaved.dead < t.cfg.FlushCount && time.Until(t.flushBy) > wait {
		return nil
	}
	return t.flush()
}

// flush saves the dirty keys, the emitted events and the offsets together.
func (t *tenure[S]) flush() error {
	if !t.changed() {
		return nil
	}
	t.torn = true
	info := FlushInfo{Partition: t.worker.Partition, Offset: t.next[0], Emitted: len(t.table.emitted), Start: time.Now()}
	var records []*kgo.Record
	err := t.changes(func(name string, value []byte) {
		if records = append(records, t.writer.snapshotRecord(name, value)); isSnapshot(name) {
			info.Snapshots++
		}
	})
	if err != nil {
		return final(err)
	}
	changes := len(records)
	records = append(records, kafkax.Records(t.table.emitted)...)
	saved := t.saved
	saved.Start = false
	for i, topic := range t.inputs {
		p, _ := saved.position(topic)
		p.Offset = t.next[i]
		saved = saved.with(p)
	}
	// A record of a key that has moved was written after its topic grew, and
	// fetched before this look.
	if err = t.checkLayout(t.worker.Owned); err == nil {
		err = t.writer.flush(t.worker.Owned, records, saved)
	}
	if err != nil {
		return fmt.Errorf("flush: %w", err)
	}

	t.meter.count(func(s *Stats) {
		s.Flushes++
		s.Events += int64(t.unsaved.events)
		s.Timers += int64(t.unsaved.timers)
		s.DeadLetters += int64(t.unsaved.dead)
		s.Repeats += int64(t.unsaved.repeats)
		s.Emitted += int64(info.Emitted - t.unsaved.dead)
	})
	t.flushed()
	t.saved, t.savedAt, t.unsaved, t.flushBy, t.torn = saved, t.offsets(saved), tally{}, time.Time{}, false
	t.worker.progressed = true
	t.meter.setFailure(t.worker.Partition, nil)
	t.show()
	info.End = time.Now()
	hookq.Call(t.hooks, onFlushed, info)
	return errors.Join(t.writer.spent, t.pager.save(records[:changes], t.writer.checkpoint))
}

func (t *tenure[S]) show() {
	t.meter.update(t.worker.Partition, func(g *gauge) {
		g.stats = PartitionStats{Partition: t.worker.Partition, Ready: true, Offset: t.savedAt[0]}
		g.stats.Keys, g.stats.Timers = t.size()
		g.calls, g.saved = &t.calls, t.savedAt
		if g.ends == nil {
			g.ends = make([]int64, len(t.ends))
		}
		for i, end := range t.ends {
			g.ends[i] = max(g.ends[i], end)
		}
	})
}
