package kafka

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
)

// A scheduleModel drives a schedule at random, and keeps its own account of
// what the schedule may do.
type scheduleModel struct {
	*testing.T
	*schedule
	seed   uint64
	random *rand.Rand
	now    time.Time

	nextOffset   int64
	unfinished   []*kgo.Record
	notBefore    map[*kgo.Record]time.Time
	jobs         []job
	largestFetch int
	committed    int64

	overtakes, pauses, splits int // to show that a run was not idle
}

func (m *scheduleModel) require(ok bool, what string) {
	if !ok {
		m.Helper()
		m.Fatalf("seed %d: %s", m.seed, what)
	}
}

func (m *scheduleModel) ordered(a, b *kgo.Record) bool {
	return m.concurrency == 1 || a.Key != nil && b.Key != nil && string(a.Key) == string(b.Key)
}

func (m *scheduleModel) fetch() {
	if m.full() {
		m.pauses++
		return
	}
	keys := [][]byte{nil, {}, {'a'}, {'a'}, {'b'}, {'c'}, {'d'}}
	records, size := make([]*kgo.Record, 1+m.random.IntN(8)), 0
	for i := range records {
		m.nextOffset += m.random.Int64N(2) // as compaction leaves it
		records[i] = &kgo.Record{Offset: m.nextOffset, Key: keys[m.random.IntN(len(keys))], Value: make([]byte, m.random.IntN(500))}
		m.nextOffset++
		size += heldBytes(records[i])
	}
	m.unfinished, m.largestFetch = append(m.unfinished, records...), max(m.largestFetch, size)
	m.add(records)
}

func (m *scheduleModel) isRunning(r *kgo.Record) bool {
	return slices.ContainsFunc(slices.Concat(m.jobs...), func(t *task) bool { return t.record == r })
}

// mayStart reports whether only records in the same job, and before it, are ahead of r.
func (m *scheduleModel) mayStart(r *kgo.Record, ahead job) bool {
	at := slices.Index(m.unfinished, r)
	if at < 0 || m.isRunning(r) || m.notBefore[r].After(m.now) {
		return false
	}
	return !slices.ContainsFunc(m.unfinished[:at], func(earlier *kgo.Record) bool {
		return m.ordered(earlier, r) && !slices.ContainsFunc(ahead, func(t *task) bool { return t.record == earlier })
	})
}

func (m *scheduleModel) start() {
	j := m.next(m.now)
	if j == nil {
		startable := slices.ContainsFunc(m.unfinished, func(r *kgo.Record) bool { return m.mayStart(r, nil) })
		m.require(len(m.jobs) == m.concurrency || !startable, "a record waits for no reason")
		return
	}
	m.require(len(m.jobs) < m.concurrency && len(j) <= m.maxBatch, "too much runs at once")
	for i, t := range j {
		m.require(m.mayStart(t.record, j[:i]), "a record starts twice, early or out of its key's order")
	}
	m.jobs = append(m.jobs, j)
}

func (m *scheduleModel) endJob(mayFail bool) {
	if len(m.jobs) == 0 {
		return
	}
	i := m.random.IntN(len(m.jobs))
	j := m.jobs[i]
	m.jobs = slices.Delete(m.jobs, i, i+1)
	switch roll := m.random.IntN(4); {
	case mayFail && roll == 0:
		due := m.now.Add(time.Duration(m.random.IntN(20)))
		for _, t := range j {
			m.notBefore[t.record] = due
		}
		m.retry(j, due)
	case mayFail && roll == 1 && len(j) > 1:
		m.splits++
		m.split(j)
	default:
		for _, t := range j {
			at := slices.Index(m.unfinished, t.record)
			m.overtakes += min(at, 1)
			m.unfinished = slices.Delete(m.unfinished, at, at+1)
		}
		m.finish(j)
	}
}

func (m *scheduleModel) check() {
	at, held := m.position().Offset, 0
	m.require(at >= m.committed, "the offset went back")
	m.committed = at
	if len(m.unfinished) > 0 {
		first := m.unfinished[0].Offset
		m.require(at <= first, "the offset is past an unfinished record")
		m.require(at >= first-1, "the offset lags")
	}
	for _, r := range m.unfinished {
		held += heldBytes(r)
	}
	m.require(held == m.bytes && len(m.unfinished) == m.tasks, "the backlog is miscounted")
	m.require(held < m.maxBacklog+2*m.largestFetch, "the backlog is past its limit")
}

func TestScheduleKeepsOrderOffsetAndMemory(t *testing.T) {
	var overtakes, pauses, splits int
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		m := &scheduleModel{
			T: t, seed: seed, random: random, now: time.Unix(1, 0), committed: -1, notBefore: map[*kgo.Record]time.Time{},
			schedule: newSchedule(1+random.IntN(5), 1+random.IntN(3)*random.IntN(5), 1+random.IntN(20_000)),
		}
		m.fetch()
		steps := []func(){m.fetch, m.start, m.start, m.start, func() { m.endJob(true) }, func() { m.endJob(true) }, func() { m.now = m.now.Add(3) }}
		for range 400 {
			steps[random.IntN(len(steps))]()
			m.check()
		}
		for m.now = m.now.Add(time.Second); len(m.unfinished) > 0; m.check() {
			m.start()
			m.endJob(false)
		}
		m.require(m.position().Offset == m.nextOffset && !m.full(), "the end was not reached")
		m.require(len(m.lines)+len(m.ready)+len(m.delayed) == 0 && m.newest == nil, "something is kept of finished records")
		overtakes, pauses, splits = overtakes+m.overtakes, pauses+m.pauses, splits+m.splits
	}
	if min(overtakes, pauses, splits) < 100 {
		t.Errorf("the runs had only %d overtakes, %d pauses and %d splits", overtakes, pauses, splits)
	}
}

func TestBackoffGrowsOnlyWithTheWaitsThatItPaced(t *testing.T) {
	c := &Consumer{cfg: ConsumerConfig{Attempts: 5, OnFailure: PolicyRetry, Retry: ferry.Backoff{Min: time.Second, Max: time.Hour}}}
	first, broken := new(task), errors.New("broken")
	fail := func(j job, err error) time.Duration {
		first.attempts++
		_, result := c.judge(j, err)
		return result.delay
	}
	for range 7 {
		fail(job{first, new(task)}, broken)
		fail(job{first}, ferry.RetryAfter(time.Millisecond, nil))
	}
	if delay := fail(job{first}, broken); delay > 2*time.Second {
		t.Errorf("the first wait after splits and requested delays is %v", delay)
	}
	for range 4 {
		fail(job{first}, broken)
	}
	if delay := fail(job{first}, broken); delay < 4*time.Second {
		t.Errorf("the sixth wait is %v", delay)
	}
}

func TestOffsetStaysBeforeRecordsThatFollowATruncation(t *testing.T) {
	s := newSchedule(2, 1, 1<<20)
	s.add([]*kgo.Record{{Offset: 100}, {Offset: 101}})
	s.add([]*kgo.Record{{Offset: 50}})
	for s.tasks > 0 {
		if at := s.position().Offset; at != 50 {
			t.Fatalf("the offset is %d while the record at 50 is unfinished", at)
		}
		s.finish(s.next(time.Now()))
	}
	if at := s.position().Offset; at != 51 {
		t.Errorf("the offset is %d at the end", at)
	}
}
