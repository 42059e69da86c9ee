package flow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/codec"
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
type tenure[S, E any] struct {
	*Flow
	fold   Fold[S, E]
	worker *worker
	writer *writer
	table  *table[S]

	saved checkpoint // of the last flush
	next  int64      // the first offset that is not folded
	end   int64      // of the input, as last seen

	unsaved tally
	flushBy time.Time // zero while there is nothing to flush

	// torn means that a fold or a flush stopped half way, so the table stands
	// for no offset and must never be written.
	torn bool
}

type tally struct{ events, timers, dead int }

func runTenure[S, E any](ctx context.Context, f *Flow, fold Fold[S, E], w *worker) error {
	start := time.Now()
	writer, err := f.openWriter(ctx, w.Partition, newOwner(w.Client.GroupMetadata))
	if err != nil {
		return err
	}
	defer writer.Close()

	t := &tenure[S, E]{Flow: f, fold: fold, worker: w, writer: writer, table: newTable[S]()}
	if err := t.recover(ctx); err != nil {
		return err
	}
	t.meter.count(func(s *Stats) { s.Recoveries++ })
	t.show()
	hookq.Call(t.hooks, onRecovered, RecoveryInfo{
		Partition: w.Partition, Offset: t.next, Keys: len(t.table.states), Timers: len(t.table.queue),
		Start: start, End: time.Now(),
	})
	return t.finish(ctx, t.foldInput(ctx))
}

// finish makes the last flush, if the state is whole and still this member's
// as far as it knows. If it is wrong about that, Kafka refuses the flush.
func (t *tenure[S, E]) finish(ctx context.Context, cause error) error {
	leaving := ctx.Err() != nil || isFinal(cause)
	if t.torn || t.writer.spent != nil || t.worker.Owned.Err() != nil || (leaving && t.cfg.NoFlushOnRevoke) {
		return cause
	}
	return errors.Join(cause, t.flush())
}

// foldInput returns nil when ctx ends.
func (t *tenure[S, E]) foldInput(ctx context.Context) error {
	t.writer.Client().AddConsumePartitions(map[string]map[int32]kgo.Offset{
		t.topic: {t.worker.Partition: kgo.NewOffset().At(t.next)},
	})
	for ctx.Err() == nil {
		records, err := t.poll(ctx)
		if err != nil {
			return err
		}
		for _, r := range records {
			if ctx.Err() != nil {
				return nil
			}
			if err := t.foldRecord(ctx, r); err != nil {
				return fmt.Errorf("offset %d: %w", r.Offset, err)
			}
			t.next = r.Offset + 1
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
	}
	return nil
}

// poll waits for records, but not past the next flush or timer.
func (t *tenure[S, E]) poll(ctx context.Context) ([]*kgo.Record, error) {
	// A timer is set by the wall clock, which may jump while this waits.
	wait := time.Second
	if !t.flushBy.IsZero() {
		wait = min(wait, time.Until(t.flushBy))
	}
	if tm := t.table.nextTimer(); tm != nil {
		wait = min(wait, time.Until(time.UnixMilli(tm.at)))
	}
	var waiting context.Context // nil takes what is buffered; an expired context would take nothing
	if wait > 0 {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, wait)
		defer cancel()
	}
	fetches := t.writer.Client().PollRecords(waiting, turn)
	if err := fetches.Err(); err != nil && (waiting == nil || !errors.Is(err, waiting.Err())) {
		return nil, kafkaError(fmt.Sprintf("read topic %q", t.topic), err)
	}
	var gap error
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		t.end = max(t.end, p.HighWatermark)
		gap = cmp.Or(gap, member.Gap(p.FetchPartition, t.next))
	})
	if gap != nil {
		return nil, gap // the next recovery decides what to do about it
	}
	return fetches.Records(), nil
}

var errNoKey = fmt.Errorf("%w record: it has no key", ferry.ErrUndecodable)

func (t *tenure[S, E]) foldRecord(ctx context.Context, r *kgo.Record) error {
	if r.Attrs.IsControl() {
		return nil
	}
	event, err := t.decode(ctx, r)
	if errors.Is(err, ferry.ErrUndecodable) {
		if t.cfg.DeadLetterTopic == "" {
			return final(err)
		}
		t.log.Warn("flow sends a record to its dead-letter topic", "partition", r.Partition, "offset", r.Offset, "error", err)
		t.table.emitted = append(t.table.emitted, member.DeadLetter(t.cfg.DeadLetterTopic, t.group, r, err))
		t.unsaved.dead++
		return nil
	}
	if err != nil {
		return err
	}
	t.unsaved.events++
	return t.call(string(r.Key), func(entry *Entry[S]) error { return t.fold.OnEvent(ctx, entry, event) })
}

// decode waits for as long as the codec is unavailable.
func (t *tenure[S, E]) decode(ctx context.Context, r *kgo.Record) (ferry.Event[E], error) {
	if r.Key == nil {
		return ferry.Event[E]{}, errNoKey
	}
	for failures := 1; ; failures++ {
		event, err := ferry.Decode(t.fold.Events, kafkax.Message(r))
		if !errors.Is(err, codec.ErrUnavailable) {
			return event, err
		}
		t.report(r.Partition, err)
		if err := t.flushIfDue(); err != nil {
			return event, err
		}
		if !backoff.Sleep(ctx, t.retry.Delay(failures)) {
			return event, ctx.Err()
		}
	}
}

func (t *tenure[S, E]) fireTimers(ctx context.Context) error {
	now := time.Now().UnixMilli()
	for range turn {
		tm := t.table.nextTimer()
		if tm == nil || tm.at > now || ctx.Err() != nil {
			break
		}
		if t.fold.OnTimer == nil {
			return final(errNoOnTimer)
		}
		t.unsaved.timers++
		t.table.cancelTimer(tm.key, tm.name)
		err := t.call(tm.key, func(entry *Entry[S]) error {
			return t.fold.OnTimer(ctx, entry, Timer{Name: tm.name, At: time.UnixMilli(tm.at)})
		})
		if err != nil {
			return fmt.Errorf("timer %.60q: %w", tm.name, err)
		}
		if err := t.flushIfDue(); err != nil {
			return err
		}
	}
	return nil
}

// call runs the user's code on one key. If that fails it may have changed the
// state in place, which cannot be undone.
func (t *tenure[S, E]) call(key string, fn func(*Entry[S]) error) error {
	entry := &Entry[S]{key: key, table: t.table, rules: entryRules{t.cfg.SnapshotTopic, t.fold.OnTimer != nil}}
	if err := errors.Join(fn(entry), entry.err); err != nil {
		t.torn = true
		return final(fmt.Errorf("key %.60q: %w", key, err))
	}
	return nil
}

func (t *tenure[S, E]) changed() bool { return t.next != t.saved.Offset || t.unsaved != tally{} }

func (t *tenure[S, E]) flushIfDue() error {
	if !t.changed() {
		return nil
	}
	if t.flushBy.IsZero() {
		t.flushBy = time.Now().Add(t.cfg.FlushInterval)
	}
	if t.unsaved.events+t.unsaved.timers+t.unsaved.dead < t.cfg.FlushCount && time.Until(t.flushBy) > 0 {
		return nil
	}
	return t.flush()
}

// flush saves the dirty keys, the emitted events and the offset together.
func (t *tenure[S, E]) flush() error {
	if !t.changed() {
		return nil
	}
	t.torn = true
	info := FlushInfo{
		Partition: t.worker.Partition, Offset: t.next, Snapshots: len(t.table.dirty), Emitted: len(t.table.emitted),
		Start: time.Now(),
	}
	records := make([]*kgo.Record, 0, info.Snapshots+info.Emitted+1)
	for key := range t.table.dirty {
		value, err := t.table.snapshot(t.fold.State, key)
		if err != nil {
			return final(fmt.Errorf("encode the state of key %.60q: %w", key, err))
		}
		records = append(records, t.writer.snapshotRecord(snapshotPrefix+key, value))
	}
	records = append(records, kafkax.Records(t.table.emitted)...)
	saved := t.saved
	saved.Offset = t.next
	if err := t.writer.flush(t.worker.Owned, records, saved); err != nil {
		return fmt.Errorf("flush: %w", err)
	}

	t.meter.count(func(s *Stats) {
		s.Flushes++
		s.Events += int64(t.unsaved.events)
		s.Timers += int64(t.unsaved.timers)
		s.DeadLetters += int64(t.unsaved.dead)
		s.Emitted += int64(info.Emitted - t.unsaved.dead)
	})
	t.table.flushed()
	t.saved, t.unsaved, t.flushBy, t.torn = saved, tally{}, time.Time{}, false
	t.worker.progressed = true
	t.show()
	info.End = time.Now()
	hookq.Call(t.hooks, onFlushed, info)
	return t.writer.spent
}

func (t *tenure[S, E]) show() {
	t.meter.show(PartitionStats{
		Partition: t.worker.Partition, Ready: true, Keys: len(t.table.states), Timers: len(t.table.queue),
		Offset: t.saved.Offset, Lag: max(0, t.end-t.saved.Offset),
	})
}
