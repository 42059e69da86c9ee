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
	if !Within(patience, cond) {
		t.Fatalf("waited %v in vain: %s", patience, what)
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

// Stretch runs a scenario in which a time limit must end one step, while others
// must finish within it. A scenario that finds the machine too slow for that
// returns what went wrong, and is run afresh with four times the limit.
func Stretch(t testing.TB, limit time.Duration, scenario func(limit time.Duration) (tooSlow error)) {
	t.Helper()
	for err := scenario(limit); err != nil; err = scenario(limit) {
		if 4*limit > patience/2 {
			t.Fatalf("even with a limit of %v: %v", limit, err)
		}
		t.Logf("trying again, because with a limit of %v: %v", limit, err)
		limit *= 4
	}
}

// Within waits until cond holds, and reports false if it does not within the
// limit. It is for the scenarios of [Stretch].
func Within(limit time.Duration, cond func() bool) bool {
	deadline := time.Now().Add(limit)
	for pause := time.Millisecond; !cond(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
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
