package postgres

import (
	"context"
	"sync/atomic"
	"time"
)

// A lane's floor is a position at or below which it has no events and will get
// none. Claims and polls start there, and so skip the deleted rows that an old
// snapshot keeps in the index.
//
// The horizon is the position up to which every writer's transaction has ended.
// A claim raises its lane's floor, but never past the horizon. Floors are ignored
// once the sequence is restarted or restored, which the SQL calls a new era.
//
// The SQL in internal/schema moves both; this file decides when.
const (
	// Updating the horizon (outbox_survey) reads pg_locks, which costs too much for
	// every claim. It is done after this much time, or this many claimed rows.
	horizonInterval = time.Second
	horizonRows     = 2048

	// Checking for events below the floors (outbox_audit) has to read the deleted
	// rows, so it is rare and has a timeout.
	floorCheckInterval = 30 * time.Second
	floorCheckTimeout  = time.Second
)

// A schedule is due at first, and then whenever an interval has passed.
type schedule struct{ last atomic.Pointer[time.Time] }

func (s *schedule) due(interval time.Duration) bool {
	last := s.last.Load()
	return (last == nil || time.Since(*last) >= interval) && s.last.CompareAndSwap(last, new(time.Now()))
}

// countClaimed makes a horizon update due after every horizonRows rows.
func (s *Store) countClaimed(rows int) {
	total := s.claimedRows.Add(int64(rows))
	if total/horizonRows != (total-int64(rows))/horizonRows {
		s.horizonUpdates.last.Store(nil)
	}
}

// checkUp runs when a relay saves its lease, and so before its first claim. It
// returns only what should stop the relay. Its other findings come out of the
// calls that they concern, where the relay reports them and tries again.
func (s *Store) checkUp(ctx context.Context, lease time.Duration) error {
	if err := s.inspectIfDue(ctx); isMoved(err) {
		return err
	}
	if s.inspected.fault() != nil || !s.floorChecks.due(s.share.pace(floorCheckInterval)) {
		return nil
	}
	p, err := readPositions(ctx, s.q)
	if behind := p.check(p.Highest); behind != nil {
		s.floorChecks.last.Store(nil)
		return behind
	}
	if err == nil {
		err = s.checkFloors(ctx, lease)
	}
	if err != nil {
		s.floorChecks.last.Store(nil)
		s.floorCheckFailure.Store(&err)
	} else {
		s.floorCheckFailure.Store(nil)
	}
	return nil
}

// checkFloors resets the floors if an event lies below one. It takes at most a
// quarter of the lease, and to run out of time is no failure.
func (s *Store) checkFloors(ctx context.Context, lease time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, min(lease/4, floorCheckTimeout))
	defer cancel()
	if err := s.q.CheckFloors(ctx); ctx.Err() == nil && sqlState(err) != cancelled {
		return err
	}
	return nil
}
