package ferry

import "time"

const (
	// A convoy pauses once more than crowd events are written in the time of one of
	// its claims, by pausePerEvent for each further one.
	crowd         = 8
	pausePerEvent = 2 * time.Millisecond
	maxPause      = 30 * time.Millisecond

	// paceWindow is long enough that one burst or one slow claim causes no pause.
	paceWindow = 250 * time.Millisecond
)

// A pacer makes a convoy give way to the writers of a busy store. A trip costs the
// store and the brokers about as much for a few events as for a hundred, so under
// such a load fewer trips leave the writers more.
type pacer struct {
	pause time.Duration // after each trip

	// These are about the window that began at since.
	since       time.Time
	trips, rows int
	claiming    time.Duration
}

// travelled notes a trip that ended at now.
func (p *pacer) travelled(now time.Time, rows int, claiming time.Duration) {
	p.trips, p.rows, p.claiming = p.trips+1, p.rows+rows, p.claiming+claiming
	if elapsed := now.Sub(p.since); elapsed >= paceWindow {
		perClaim := float64(p.rows) / elapsed.Seconds() * p.claiming.Seconds() / float64(p.trips)
		*p = pacer{since: now, pause: min(time.Duration(max(perClaim-crowd, 0)*float64(pausePerEvent)), maxPause)}
	}
}
