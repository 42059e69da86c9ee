package redis

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/ferry-outbox/ferry-go/ferry"
)

// Letters implements [ferry.Store].
func (s *Store) Letters(ctx context.Context, q ferry.LetterQuery) ([]ferry.Letter, error) {
	letters, err := s.letters(ctx, q)
	return letters, failed("list the letters of", s.meta.Name, err)
}

// letters takes several calls for a page of large letters, so that none blocks
// the server for long.
func (s *Store) letters(ctx context.Context, q ferry.LetterQuery) ([]ferry.Letter, error) {
	var letters []ferry.Letter
	for {
		r, err := s.onLane(ctx, lettersScript, q.Lane, q.After, max(q.Limit-len(letters), 0), q.Brief)
		if err != nil {
			return nil, err
		}
		stoppedEarly := r.number() == 1
		for r.more() {
			q.After = uint64(r.number())
			cause, causeErr := decodeCause(r.text())
			row, rowErr := decodeRecord(r.text(), q.Brief)
			if err := errors.Join(causeErr, rowErr); err != nil {
				return nil, fmt.Errorf("position %d: %w", q.After, err)
			}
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
	r, err := s.onLane(ctx, resolveScript, res.Lane, args...)
	if err != nil {
		return 0, failed("resolve letters of", s.meta.Name, err)
	}
	s.announce()
	found := int(r.number())
	return found, failed("resolve letters of", s.meta.Name, r.err)
}
