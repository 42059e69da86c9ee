package testkit

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"
)

// patience is how long a test waits for something that must happen. It is a
// check of liveness, never of speed.
const patience = 90 * time.Second

// Eventually waits until cond holds.
func Eventually(t testing.TB, what string, cond func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !cond(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v in vain: %s", patience, what)
		}
		time.Sleep(pause)
	}
}

// Receive waits until c gives a value or is closed.
func Receive[T any](t testing.TB, what string, c <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(patience):
		t.Fatalf("waited %v in vain: %s", patience, what)
	}
	return v
}

// A Log collects values from many goroutines. The zero value is ready for use.
type Log[T any] struct {
	mu     sync.Mutex
	values []T
}

// Add appends a value.
func (l *Log[T]) Add(v T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.values = append(l.values, v)
}

// All returns the values so far.
func (l *Log[T]) All() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.values)
}

// Await waits for at least n values, and returns all.
func (l *Log[T]) Await(t testing.TB, n int) []T {
	t.Helper()
	Eventually(t, fmt.Sprintf("%d values in a %T", n, l), func() bool { return len(l.All()) >= n })
	return l.All()
}

// A Task is a function that runs in the background.
type Task struct {
	// Cancel ends the function's context, and does not wait.
	Cancel context.CancelFunc

	t    testing.TB
	done chan struct{}
	err  error
}

// Go starts a task. One of the test's cleanups stops it, and ignores its error.
func Go(t testing.TB, run func(context.Context) error) *Task {
	ctx, cancel := context.WithCancel(context.Background())
	task := &Task{Cancel: cancel, t: t, done: make(chan struct{})}
	go func() {
		defer close(task.done)
		task.err = run(ctx)
	}()
	t.Cleanup(func() { _ = task.Stop() })
	return task
}

// Wait waits for the function to return, and returns its error.
func (k *Task) Wait() error {
	k.t.Helper()
	Receive(k.t, "a background task ends", k.done)
	return k.err
}

// Stop is Cancel and then Wait.
func (k *Task) Stop() error {
	k.t.Helper()
	k.Cancel()
	return k.Wait()
}
