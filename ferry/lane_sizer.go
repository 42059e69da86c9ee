package ferry

// A batchSizer chooses how many rows a lane claims.
type batchSizer struct {
	fixed  int // the user's size, or zero
	recent int // rows that the last claim found

	// After Kafka has refused a batch, suspects is how many of its rows are
	// still unsent, and halved is the size of batches until they all are.
	suspects, halved int

	// once limits the next claim only.
	once int
}

func (s *batchSizer) next() int {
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

func (s *batchSizer) claimed(rows int) { s.recent, s.once = rows, 0 }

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
