package testkit

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"
)

// A doomed test notes why it would have ended.
type doomed struct {
	testing.TB
	why string
}

func (d *doomed) Fatalf(format string, args ...any) {
	d.why = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestStretchRaisesTheLimitAndThenGivesUp(t *testing.T) {
	const s = time.Second
	for needs, want := range map[time.Duration]struct {
		tried []time.Duration
		why   string
	}{
		s:         {[]time.Duration{2 * s}, ""},
		3 * s:     {[]time.Duration{2 * s, 8 * s}, ""},
		time.Hour: {[]time.Duration{2 * s, 8 * s, 32 * s}, "even with a limit of 32s: too slow"},
	} {
		var tried []time.Duration
		var wg sync.WaitGroup
		test := &doomed{TB: t}
		wg.Go(func() {
			Stretch(test, 2*s, func(limit time.Duration) error {
				if tried = append(tried, limit); limit < needs {
					return errors.New("too slow")
				}
				return nil
			})
		})
		if wg.Wait(); !slices.Equal(tried, want.tried) || test.why != want.why {
			t.Errorf("work of %v was tried with %v, and ended with %q", needs, tried, test.why)
		}
	}
}
