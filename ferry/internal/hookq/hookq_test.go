package hookq

import (
	"log/slog"
	"testing"
	"testing/synctest"
)

func TestBlockedHookKeepsABoundedAmountAlive(t *testing.T) {
	for bytes, want := range map[int]int{0: capacity, 1 << 20: 64} {
		synctest.Test(t, func(t *testing.T) {
			q, unblock, ran := New(slog.New(slog.DiscardHandler)), make(chan struct{}), 0
			q.Post(0, func() { <-unblock })
			synctest.Wait()
			for range 2 * capacity {
				q.Post(bytes, func() { ran++ })
			}
			close(unblock)
			if q.Flush(); ran != want {
				t.Errorf("%d calls of %d bytes waited; want %d", ran, bytes, want)
			}
		})
	}
}
