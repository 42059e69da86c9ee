package postgres

import (
	"context"
	"sync/atomic"
	"time"
)

// Each lane has a floor, under which it has no events and will get none. Claims
// and polls start there, so they do not step over the deleted rows that an old
// snapshot keeps in the index. The database moves the floors; this file says when.
const (
	// A survey lets the floors rise. It reads pg_locks, which is too dear for
	// every claim. The count bounds how far a busy relay's floors lag behind.
	surveyInterval = time.Second
	surveyRows     = 2048

	// An audit looks under the floors, so it does step over deleted rows, and
	// is given up if that takes long.
	auditInterval = 30 * time.Second
	auditTimeout  = time.Second
)

// A schedule is due at first, and then whenever an interval has passed.
type schedule struct{ last atomic.Pointer[time.Time] }

func (s *schedule) due(interval time.Duration) bool {
	last := s.last.Load()
	return (last == nil || time.Since(*last) >= interval) && s.last.CompareAndSwap(last, new(time.Now()))
}

// countClaimed brings the next survey forward after every surveyRows.
func (s *Store) countClaimed(rows int) {
	total := s.claimed.Add(int64(rows))
	if total/surveyRows != (total-int64(rows))/surveyRows {
		s.surveys.last.Store(nil)
	}
}

// audit rides on a relay's heartbeat, and takes little of its lease.
func (s *Store) audit(ctx context.Context, lease time.Duration) {
	if !s.audits.due(auditInterval) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, min(lease/4, auditTimeout))
	defer cancel()
	_ = s.q.Audit(ctx) // a later one makes up for it
}
