package wire

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A clock sleeps on a timer of the kernel's. Go's own wait in whole
// milliseconds, which would make a delay of one last up to two.
type clock struct {
	fd    int
	timer *os.File // nil if the kernel gave none
}

func newClock() clock {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return clock{fd: -1}
	}
	return clock{fd, os.NewFile(uintptr(fd), "timer")}
}

func (c clock) sleepUntil(due time.Time) {
	left := time.Until(due)
	if left > 0 && unix.TimerfdSettime(c.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(left))}, nil) == nil {
		var expiries [8]byte
		_, _ = c.timer.Read(expiries[:])
	}
	time.Sleep(time.Until(due)) // nothing is left, unless the timer failed
}

func (c clock) close() { _ = c.timer.Close() }
