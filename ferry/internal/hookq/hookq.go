// Package hookq runs users' hooks where they cannot hurt their caller.
package hookq

import (
	"log/slog"
	"runtime/debug"
	"slices"
	"sync"
	"time"
)

const (
	capacity = 1024
	maxBytes = 64 << 20
	patience = time.Second
)

// A Queue runs functions in order on a goroutine that exists only while there
// are some. It survives their panics, and drops new ones when 1,024 are waiting,
// or those that are keep 64 MiB alive.
type Queue struct {
	log *slog.Logger

	mu       sync.Mutex
	waiting  []call
	bytes    int
	idle     chan struct{} // non-nil while the goroutine runs; closed when it ends
	dropping bool
}

type call struct {
	fn    func()
	bytes int
}

// New returns a queue that reports panics and drops to log.
func New(log *slog.Logger) *Queue { return &Queue{log: log} }

// Post queues fn, which keeps that many bytes alive. It never blocks.
func (q *Queue) Post(bytes int, fn func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) >= capacity || q.bytes >= maxBytes {
		if !q.dropping {
			q.dropping = true
			q.log.Warn("a hook is too slow; calls to it are dropped")
		}
		return
	}
	q.waiting, q.bytes = append(q.waiting, call{fn, bytes}), q.bytes+bytes
	if q.idle == nil {
		q.idle = make(chan struct{})
		go q.run()
	}
}

// Flush waits for the queued functions, but for no more than a second.
func (q *Queue) Flush() {
	q.mu.Lock()
	idle := q.idle
	q.mu.Unlock()
	if idle == nil {
		return
	}
	select {
	case <-idle:
	case <-time.After(patience):
		q.log.Warn("a hook is still running; not waiting for it")
	}
}

func (q *Queue) run() {
	drained := false
	defer func() {
		if drained {
			return
		}
		// A panic or runtime.Goexit ends this goroutine; another carries on.
		q.log.Error("a hook panicked", "panic", recover(), "stack", string(debug.Stack()))
		go q.run()
	}()
	for fn := q.next(); fn != nil; fn = q.next() {
		fn()
	}
	drained = true
}

func (q *Queue) next() func() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		close(q.idle)
		q.idle, q.dropping = nil, false
		return nil
	}
	first := q.waiting[0]
	q.waiting[0] = call{}
	q.waiting, q.bytes = q.waiting[1:], q.bytes-first.bytes
	return first.fn
}

// A Set is a user's structs of hooks. Each has a queue of its own, so that one
// that blocks does not silence the others. The zero value is empty.
type Set[H any] struct {
	hooks  []H
	queues []*Queue
}

// NewSet gives each struct of hooks its queue.
func NewSet[H any](hooks []H, log *slog.Logger) Set[H] {
	s := Set[H]{hooks: slices.Clone(hooks)}
	for range hooks {
		s.queues = append(s.queues, New(log))
	}
	return s
}

// Flush calls [Queue.Flush] for each queue.
func (s Set[H]) Flush() {
	for _, q := range s.queues {
		q.Flush()
	}
}

// Call queues a call of the hook that pick finds in each struct, unless that is nil.
func Call[H, A any](s Set[H], pick func(H) func(A), a A) { CallSized(s, pick, a, 0) }

// CallSized is [Call] for an argument that keeps that many bytes alive.
func CallSized[H, A any](s Set[H], pick func(H) func(A), a A, bytes int) {
	for i, hooks := range s.hooks {
		if hook := pick(hooks); hook != nil {
			s.queues[i].Post(bytes, func() { hook(a) })
		}
	}
}

// Call2 is [Call] for a hook of two arguments.
func Call2[H, A, B any](s Set[H], pick func(H) func(A, B), a A, b B) {
	for i, hooks := range s.hooks {
		if hook := pick(hooks); hook != nil {
			s.queues[i].Post(0, func() { hook(a, b) })
		}
	}
}
