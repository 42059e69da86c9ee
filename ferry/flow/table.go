package flow

import (
	"cmp"
	"container/heap"
	"iter"
	"maps"
	"slices"

	"github.com/ferry-outbox/ferry-go/ferry"
)

// A table is one partition's memory, and what of it the next flush must write.
// It does no I/O and reads no clock.
type table[S any] struct {
	states map[string]S
	timers map[string][]*timer // by key
	queue  timerQueue

	dirty   map[string]struct{}
	emitted []ferry.Message
}

type timer struct {
	key, name string
	at        int64 // Unix milliseconds
	index     int   // in the queue
}

func newTable[S any]() *table[S] {
	return &table[S]{states: map[string]S{}, timers: map[string][]*timer{}, dirty: map[string]struct{}{}}
}

func (t *table[S]) get(key string) (state S, ok bool) {
	state, ok = t.states[key]
	return state, ok
}

// size counts the keys that have a state, and the timers.
func (t *table[S]) size() (keys, timers int) { return len(t.states), len(t.queue) }

// changedKeys are those that the next flush must write.
func (t *table[S]) changedKeys() iter.Seq[string] { return maps.Keys(t.dirty) }

func (t *table[S]) set(key string, state S) {
	t.states[key] = state
	t.dirty[key] = struct{}{}
}

func (t *table[S]) remove(key string) {
	if _, ok := t.states[key]; ok || len(t.timers[key]) > 0 {
		t.forget(key)
		t.dirty[key] = struct{}{}
	}
}

func (t *table[S]) setTimer(key, name string, at int64) {
	t.cancelTimer(key, name)
	t.schedule(key, name, at)
	t.dirty[key] = struct{}{}
}

func (t *table[S]) cancelTimer(key, name string) {
	timers := t.timers[key]
	i := slices.IndexFunc(timers, func(tm *timer) bool { return tm.name == name })
	if i < 0 {
		return
	}
	heap.Remove(&t.queue, timers[i].index)
	if len(timers) == 1 {
		delete(t.timers, key)
	} else {
		t.timers[key] = slices.Delete(timers, i, i+1)
	}
	t.dirty[key] = struct{}{}
}

// nextTimer returns the timer that is due first, or nil.
func (t *table[S]) nextTimer() *timer {
	if len(t.queue) == 0 {
		return nil
	}
	return t.queue[0]
}

// flushed notes that everything has been written.
func (t *table[S]) flushed() {
	t.dirty, t.emitted = map[string]struct{}{}, nil
}

// forget and schedule leave the key clean, as recovery needs.

func (t *table[S]) forget(key string) {
	delete(t.states, key)
	for _, tm := range t.timers[key] {
		heap.Remove(&t.queue, tm.index)
	}
	delete(t.timers, key)
}

func (t *table[S]) schedule(key, name string, at int64) {
	tm := &timer{key: key, name: name, at: at}
	t.timers[key] = append(t.timers[key], tm)
	heap.Push(&t.queue, tm)
}

// A timerQueue is a heap. Ties go by key and name, so that the order is the
// same after a recovery.
type timerQueue []*timer

func (q timerQueue) Len() int { return len(q) }

func (q timerQueue) Less(i, j int) bool {
	a, b := q[i], q[j]
	if a.at != b.at {
		return a.at < b.at
	}
	return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.name, b.name)) < 0
}

func (q timerQueue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].index, q[j].index = i, j
}

func (q *timerQueue) Push(x any) {
	tm := x.(*timer)
	tm.index = len(*q)
	*q = append(*q, tm)
}

func (q *timerQueue) Pop() any {
	last := len(*q) - 1
	tm := (*q)[last]
	(*q)[last] = nil
	*q = (*q)[:last]
	return tm
}
