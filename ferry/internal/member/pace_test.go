package member

import (
	"testing"
	"time"
)

func TestPaceLetsABurstGoAndSpreadsTheRest(t *testing.T) {
	pace, start := Pace{Burst: 2, Interval: time.Second}, time.Now()
	for i, c := range []struct{ at, wait time.Duration }{{0, 0}, {0, 0}, {0, 1}, {0, 2}, {1, 2}, {60, 0}, {60, 0}, {60, 1}} {
		if got := pace.reserve(start.Add(c.at * time.Second)); got != c.wait*time.Second {
			t.Errorf("caller %d waits %v", i, got)
		}
	}
}
