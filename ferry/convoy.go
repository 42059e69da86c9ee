package ferry

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ferry-outbox/ferry-go/internal/backoff"
)

const (
	// A broker holds a transaction for about idRest if the last one of its id has
	// only just ended. So a busy convoy takes turns among up to convoyIDs ids.
	idRest    = 20 * time.Millisecond
	convoyIDs = 3
)

// A convoy carries a relay's quiet lanes together, with one write to the store and
// one Kafka transaction for each trip. It has no producer of its own: it borrows
// those of its first lanes, so an id always goes where its lane goes.
type convoy struct {
	poll    *poller
	running *sync.WaitGroup

	// impossible is set once a producer turns out to serve its own lane only.
	impossible atomic.Bool

	mu      sync.Mutex
	joining []*rider
	change  context.CancelFunc // makes run look at joining; nil while it is not running

	// These belong to run.
	riders []*rider // in order of their fitness to drive
	relief int      // how many riders take turns with the first to drive
	more   bool     // the last trip found rows
	pace   pacer
}

// A rider is a worker whose lane belongs to the convoy until off is closed.
type rider struct {
	*worker
	off chan struct{}

	backlog bool
	err     error
}

func byLane(a, b *rider) int { return cmp.Compare(a.lane.Lane, b.lane.Lane) }

// ride returns when the lane has a backlog, has failed or is to be handed over,
// or when the convoy cannot go on. It reports whether the lane is to run alone.
func (c *convoy) ride(w *worker) (alone bool, err error) {
	r := &rider{worker: w, off: make(chan struct{})}
	c.mu.Lock()
	if c.joining = append(c.joining, r); c.change == nil {
		c.change = func() {}
		c.running.Go(c.run)
	}
	c.change()
	c.mu.Unlock()
	<-r.off
	return r.err == nil && w.stop.Err() == nil && (r.backlog || w.mayHaveRows()), r.err
}

// run lasts for as long as there are riders.
func (c *convoy) run() {
	for {
		unchanged, change := context.WithCancel(context.Background())
		if !c.board(change) {
			change()
			return
		}
		c.travel(unchanged, change)
		change()
	}
}

// board lets riders on and off, and reports whether there are any.
func (c *convoy) board(change context.CancelFunc) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.riders, c.joining, c.change = append(c.riders, c.joining...), nil, change
	c.dropOff(func(r *rider) bool { return r.stop.Err() != nil || c.impossible.Load() })
	slices.SortFunc(c.riders, func(a, b *rider) int { return cmp.Or(cmp.Compare(a.failedDrives, b.failedDrives), byLane(a, b)) })
	if len(c.riders) == 0 {
		c.change, c.more = nil, false
	}
	return len(c.riders) > 0
}

// dropOff reports whether any rider got off.
func (c *convoy) dropOff(leaves func(*rider) bool) bool {
	before := len(c.riders)
	c.riders = slices.DeleteFunc(c.riders, func(r *rider) bool {
		if !leaves(r) {
			return false
		}
		close(r.off)
		return true
	})
	return len(c.riders) < before
}

// travel makes trips until a lane wants to get on or off.
func (c *convoy) travel(unchanged context.Context, change context.CancelFunc) {
	riders := slices.SortedFunc(slices.Values(c.riders), byLane)
	workers, lanes := make([]*worker, len(riders)), make([]*laneSender, len(riders))
	ctx, abandon := context.WithCancel(riders[0].ctx)
	defer abandon()
	for i, r := range riders {
		workers[i], lanes[i] = r.worker, &r.laneSender
		defer context.AfterFunc(r.stop, change)()
		defer context.AfterFunc(r.ctx, abandon)()
	}

	for unchanged.Err() == nil {
		if c.more = c.more || awaitRows(unchanged, c.poll, workers); !c.more {
			return
		}
		driver := c.nextDriver()
		ready, err := driver.takeProducer()
		// Making a producer may take long, and a lane that has gone since would fail the trip.
		if ready && (c.impossible.Load() || unchanged.Err() != nil) {
			driver.guard.leave(driver.producer.Writer())
			return
		}
		if !ready {
			// The other lanes' ids may work, or fail for reasons of their own.
			driver.err, c.more = err, false
			driver.failedDrives++
			c.dropOff(func(r *rider) bool { return err != nil || r == driver })
			return
		}
		c.trip(ctx, driver, riders, lanes)
		if c.dropOff(func(r *rider) bool { return r.backlog || r.err != nil }) {
			return
		}
		if c.more && c.pace.pause > 0 {
			backoff.Sleep(unchanged, c.pace.pause)
		}
	}
}

// nextDriver returns the rider whose id has rested the longest.
func (c *convoy) nextDriver() *rider {
	if !slices.ContainsFunc(c.riders, func(r *rider) bool { return r.producer != nil }) {
		c.relief = 0
	}
	return slices.MinFunc(c.riders[:min(1+c.relief, len(c.riders))], func(a, b *rider) int { return a.sentAt.Compare(b.sentAt) })
}

func (c *convoy) trip(ctx context.Context, driver *rider, riders []*rider, lanes []*laneSender) {
	sent, start := driver.sentAt, time.Now()
	transactional := driver.producer.Writer() != ""
	legs := driver.drive(ctx, lanes)
	if !driver.sentAt.Equal(sent) && start.Sub(sent) < idRest && transactional {
		c.relief = min(c.relief+1, convoyIDs-1)
	}
	// The id may be at fault, and the trip's lanes are about to fence it. One that
	// was fenced drives on, or a clone that shares it would go unnoticed.
	if driver.producer == nil && !slices.ContainsFunc(legs, func(l leg) bool { return errors.Is(l.err, ErrFenced) }) {
		driver.failedDrives++
	}
	c.more = false
	rows := 0
	for i, r := range riders {
		rows += len(legs[i].rows)
		r.backlog, r.err, c.more = legs[i].backlog, legs[i].err, c.more || legs[i].found
		if r.err == nil {
			r.recovered()
		}
		if r != driver && time.Since(r.sentAt) > idleProducer {
			r.closeProducer()
		}
	}
	c.pace.travelled(time.Now(), rows, driver.claiming)
}
