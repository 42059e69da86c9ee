//go:build !linux

package wire

import "time"

type clock struct{}

func newClock() clock                  { return clock{} }
func (clock) sleepUntil(due time.Time) { time.Sleep(time.Until(due)) }
func (clock) close()                   {}
