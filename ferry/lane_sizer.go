package ferry

import "time"

// A batchSizer chooses how many rows a lane claims.
type batchSizer struct {
	fixed  int // the user's size, or zero
	recent int // rows that the last claim found

	// After Kafka has refused a batch, suspects is how many of its rows are
	// still unsent, and halved is the size of batches until they all are.
	suspects, halved int

	// once limits the next claim only.
	once int

	// ceiling, unless it is zero, limits batches after a step has failed that
	// a smaller one might get through.
	ceiling int
	failed  failedStep

	failedClaims int // in a row
}

// A failedStep is a claim or a send of that many rows.
type failedStep struct {
	rows       int
	start, end time.Time
}

func (s *batchSizer) next() int {
	if s.ceiling > 0 {
		return min(s.ceiling, s.wanted())
	}
	return s.wanted()
}

func (s *batchSizer) wanted() int {
	switch {
	case s.once > 0:
		return s.once
	case s.suspects > 0:
		return s.halved
	case s.fixed > 0:
		return s.fixed
	}
	return min(max(2*s.recent, firstBatchSize), grownBatchSize)
}

func (s *batchSizer) claimed(rows int) { s.recent, s.once, s.failedClaims = rows, 0, 0 }

func (s *batchSizer) shrink(f failedStep) { s.ceiling, s.failed = max(1, f.rows/4), f }

// worked follows a claim and a send. If they were much quicker than the step that
// failed, it doubles the ceiling, but not to that step's size within a minute.
// After ten minutes it doubles the ceiling however slow they were.
func (s *batchSizer) worked(start, end time.Time) {
	failedAfter, since := s.failed.end.Sub(s.failed.start), end.Sub(s.failed.end)
	// A failure that came at once says nothing about what is too slow.
	quick := failedAfter < time.Second || end.Sub(start) <= failedAfter/4
	if (quick && (2*s.ceiling < s.failed.rows || since > time.Minute)) || since > 10*time.Minute {
		if s.ceiling *= 2; s.ceiling > maxBatchSize {
			s.ceiling = 0
		}
	}
}

// outage follows a server that could not be reached, which explains the last
// failures better than their size does.
func (s *batchSizer) outage() { s.ceiling, s.failedClaims = 0, 0 }

func (s *batchSizer) sent(rows int) { s.suspects = max(0, s.suspects-rows) }

// screened makes the next batch just the rows that passed. Were it topped up
// with new rows, a steady stream of bad ones could spoil every batch.
func (s *batchSizer) screened(passed int) { s.once = passed }

// poisoned halves the batch, until the event at fault fails alone.
func (s *batchSizer) poisoned(rows int) {
	s.suspects, s.halved = rows, rows/2
	if rows == 1 {
		s.suspects = 0
	}
}
