package kafka

import (
	"container/heap"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A schedule decides which of a partition's records are handled next, and how
// far the offset may be committed. It does no I/O, reads no clock and has no lock.
//
// It keeps only unfinished records, so a stuck key costs no more than its own.
type schedule struct {
	concurrency, maxBatch, maxBacklog int

	oldest, newest *task           // the unfinished records, linked in the order of arrival
	end            kgo.EpochOffset // after the last record that arrived; the offset is negative if unknown
	arrivals       int64
	limit          int64 // the first arrival that may not start

	lines          map[string]*keyLine // by key
	ready, delayed lineHeap

	running            int // jobs
	tasks              int
	bytes, latestFetch int
}

// A task is an unfinished record.
type task struct {
	record        *kgo.Record
	resume        kgo.EpochOffset // what to commit while it is the oldest
	arrival       int64
	size          int
	line          *keyLine
	before, after *task
	behind        *task // the next of its line

	maxBatch int // halved whenever a batch with it fails

	attempts, failures         int // failures are the attempts that count towards a policy
	backoffs                   int // the waits whose length the handler did not choose
	err                        error
	runningSince, failingSince time.Time
}

// A keyLine is the tasks that must be handled in order. It is in one job, or in
// one of the two heaps.
type keyLine struct {
	key         string
	first, last *task
	due         time.Time // zero unless it is delayed
}

// A job is one call of the handler. Tasks of one line are neighbours in it.
type job []*task

func newSchedule(concurrency, maxBatch, maxBacklog int) *schedule {
	return &schedule{
		concurrency: concurrency, maxBatch: maxBatch, maxBacklog: maxBacklog, limit: math.MaxInt64,
		end: kgo.EpochOffset{Epoch: -1, Offset: -1}, lines: map[string]*keyLine{},
	}
}

// add takes the records of one fetch.
func (s *schedule) add(records []*kgo.Record) {
	s.latestFetch = 0
	for _, r := range records {
		if s.end.Offset < 0 || s.end.Offset > r.Offset { // the start was unknown, or the log was truncated
			s.end = kgo.EpochOffset{Epoch: -1, Offset: r.Offset}
			for t := s.newest; t != nil && t.resume.Offset > r.Offset; t = t.before {
				t.resume = s.end
			}
		}
		if !r.Attrs.IsControl() {
			s.enqueue(r)
		}
		s.end = kgo.EpochOffset{Epoch: r.LeaderEpoch, Offset: r.Offset + 1}
	}
}

func (s *schedule) enqueue(r *kgo.Record) {
	t := &task{record: r, resume: s.end, arrival: s.arrivals, size: heldBytes(r), before: s.newest, maxBatch: s.maxBatch}
	if s.newest == nil {
		s.oldest = t
	} else {
		s.newest.after = t
	}
	s.newest = t
	s.arrivals++
	s.tasks++
	s.bytes += t.size
	s.latestFetch += t.size

	var key []byte
	if s.concurrency > 1 {
		key = r.Key
	}
	ordered := s.concurrency == 1 || key != nil
	if line := s.lines[string(key)]; ordered && line != nil {
		t.line, line.last.behind, line.last = line, t, t
		return
	}
	t.line = &keyLine{key: string(key), first: t, last: t}
	if ordered {
		s.lines[t.line.key] = t.line
	}
	heap.Push(&s.ready, t.line)
}

// heldBytes estimates the memory of a record and its task.
func heldBytes(r *kgo.Record) int {
	size := 400 + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += 40 + len(h.Key) + len(h.Value)
	}
	return size
}

// next starts a job, or returns nil if none may start now. The oldest records
// go first, so that the offset moves.
func (s *schedule) next(now time.Time) (j job) {
	for len(s.delayed) > 0 && !s.delayed[0].due.After(now) {
		line := heap.Pop(&s.delayed).(*keyLine)
		line.due = time.Time{}
		heap.Push(&s.ready, line)
	}
	if !s.canStart() {
		return nil
	}
	s.running++
	room := s.maxBatch
	fits := func(t *task) bool { return len(j) < min(room, t.maxBatch) && t.arrival < s.limit }
	for len(s.ready) > 0 && fits(s.ready[0].first) {
		for t := heap.Pop(&s.ready).(*keyLine).first; t != nil && fits(t); t = t.behind {
			t.attempts++
			t.runningSince = now
			j, room = append(j, t), min(room, t.maxBatch)
		}
	}
	return j
}

// canStart reports whether a job is ready and has room to run.
func (s *schedule) canStart() bool {
	return s.running < s.concurrency && len(s.ready) > 0 && s.ready[0].first.arrival < s.limit
}

// due returns when the next delay ends, if there is one.
func (s *schedule) due() (time.Time, bool) {
	if len(s.delayed) == 0 {
		return time.Time{}, false
	}
	return s.delayed[0].due, true
}

// finish ends a job whose records are handled or set aside.
func (s *schedule) finish(j job) {
	for _, t := range j {
		if t.before == nil {
			s.oldest = t.after
		} else {
			t.before.after = t.after
		}
		if t.after == nil {
			s.newest = t.before
		} else {
			t.after.before = t.before
		}
		t.line.first = t.behind
		s.tasks--
		s.bytes -= t.size
	}
	s.retry(j, time.Time{})
}

// split ends a batch that failed for an unknown record's sake. Its records go
// again at once, in batches of half the size.
func (s *schedule) split(j job) {
	j.shrink()
	s.retry(j, time.Time{})
}

func (j job) shrink() {
	for _, t := range j {
		t.maxBatch = (len(j) + 1) / 2
	}
}

// stopAt lets only records that arrived before t start from now on. It reports
// false if it has stopped at an earlier one already.
func (s *schedule) stopAt(t *task) bool {
	s.limit = min(s.limit, t.arrival)
	return s.limit == t.arrival
}

// stopped reports whether the record of stopAt is the oldest that is unfinished.
func (s *schedule) stopped() bool { return s.oldest != nil && s.oldest.arrival >= s.limit }

// retry ends a job, and lets its lines go on at due, or at once if that is zero.
func (s *schedule) retry(j job, due time.Time) {
	s.running--
	for i, t := range j {
		t.runningSince = time.Time{}
		switch line := t.line; {
		case i > 0 && line == j[i-1].line:
		case line.first == nil:
			if s.lines[line.key] == line { // one without a key is not there
				delete(s.lines, line.key)
			}
		case due.IsZero():
			heap.Push(&s.ready, line)
		default:
			line.due = due
			heap.Push(&s.delayed, line)
		}
	}
}

// position returns the offset before which every record is finished.
func (s *schedule) position() kgo.EpochOffset {
	if s.oldest != nil {
		return s.oldest.resume
	}
	return s.end
}

// full reports whether fetching must pause. The latest fetch is not counted, so
// that one is always at hand when the handler gets to it.
func (s *schedule) full() bool { return s.bytes-s.latestFetch >= s.maxBacklog }

// A lineHeap has the line that is due first on top, and of those the oldest.
type lineHeap []*keyLine

func (h lineHeap) Len() int      { return len(h) }
func (h lineHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *lineHeap) Push(x any)   { *h = append(*h, x.(*keyLine)) }

func (h lineHeap) Less(i, j int) bool {
	if order := h[i].due.Compare(h[j].due); order != 0 {
		return order < 0
	}
	return h[i].first.arrival < h[j].first.arrival
}

func (h *lineHeap) Pop() any {
	last := len(*h) - 1
	line := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return line
}
