package storetest

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

// Watch watches s until the test ends. It waits for the wake-up with which a
// store reports that it listens, and returns the count of wake-ups.
func Watch(t testing.TB, s Store) *atomic.Int64 {
	t.Helper()
	wakes := new(atomic.Int64)
	task := testkit.Go(t, func(ctx context.Context) error { return s.Watch(ctx, func() { wakes.Add(1) }) })
	t.Cleanup(func() { testkit.WantError(t, task.Stop(), context.Canceled) })
	testkit.Eventually(t, "the store listens", func() bool { return wakes.Load() > 0 })
	return wakes
}

// WantWake ends the test unless the count that [Watch] returned rises after fn
// is called.
func WantWake(t testing.TB, wakes *atomic.Int64, fn func()) {
	t.Helper()
	before := wakes.Load()
	fn()
	testkit.Eventually(t, "a wake-up", func() bool { return wakes.Load() > before })
}

// WakesOnlyItsOwn watches stores that share a connection, and checks that each is
// woken by its own events alone. add must append to one through another connection.
func WakesOnlyItsOwn(t testing.TB, stores []Store, add func(store int)) {
	t.Helper()
	var wakes []*atomic.Int64
	for _, s := range stores {
		wakes = append(wakes, Watch(t, s))
	}
	for i := range stores {
		if n := wakes[i].Load(); n != 1 {
			t.Errorf("outbox %d was woken %d times before its first event", i, n)
		}
		WantWake(t, wakes[i], func() { add(i) })
	}
}
