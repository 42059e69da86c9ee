package redis

import (
	"context"
	"crypto/rand"
	"fmt"

	"github.com/ferry-outbox/ferry-go/ferry"
)

// Letters implements [ferry.Store].
func (s *Store) Letters(ctx context.Context, q ferry.LetterQuery) ([]ferry.Letter, error) {
	letters, err := s.letters(ctx, q)
	return letters, wrapError("list the letters of", s.meta.Name, err)
}

// letters takes several calls for a page of large letters, so that none blocks
// the server for long.
func (s *Store) letters(ctx context.Context, q ferry.LetterQuery) ([]ferry.Letter, error) {
	var letters []ferry.Letter
	for {
		r, err := s.runOnLane(ctx, lettersScript, q.Lane, q.After, max(q.Limit-len(letters), 0), q.Brief, briefKey)
		if err != nil {
			return nil, err
		}
		stoppedEarly := r.number() == 1
		for r.more() {
			q.After = uint64(r.number())
			cause, err := decodeCause(r.text())
			if err != nil {
				return nil, fmt.Errorf("the cause at position %d: %w", q.After, err)
			}
			row := decodeRecord(r.text(), q.Brief)
			row.Lane, row.Pos = q.Lane, q.After
			letters = append(letters, ferry.Letter{Row: row, Cause: cause})
		}
		if r.err != nil || !stoppedEarly {
			return letters, r.err
		}
	}
}

// Resolve implements [ferry.Store].
func (s *Store) Resolve(ctx context.Context, res ferry.Resolution) (int, error) {
	args := []any{rand.Text(), res.Discard}
	for _, pos := range res.Positions {
		args = append(args, pos)
	}
	r, err := s.runOnLane(ctx, resolveScript, res.Lane, args...)
	if err != nil {
		return 0, wrapError("resolve letters of", s.meta.Name, err)
	}
	s.signal.Fire()
	found := int(r.number())
	return found, wrapError("resolve letters of", s.meta.Name, r.err)
}
