package redis

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/ferry-outbox/ferry-go/ferry"
)

// Claim implements [ferry.Store] in one script, whose work depends on the size
// of a batch and not on the backlog.
func (s *Store) Claim(ctx context.Context, c ferry.Claim) (ferry.Claimed, error) {
	claimed, err := s.claim(ctx, c)
	if err != nil {
		return ferry.Claimed{}, failed(fmt.Sprintf("claim lane %d of", c.Lane), s.meta.Name, err)
	}
	return claimed, nil
}

func (s *Store) claim(ctx context.Context, c ferry.Claim) (claimed ferry.Claimed, err error) {
	args := []any{c.Prev, c.Token, c.Writer, c.Landed, encodeCause(c.Hold), c.MaxRows, c.MaxBytes, len(c.Bury)}
	for _, b := range c.Bury {
		args = append(args, b.Pos, encodeCause(b.Cause))
	}
	for _, row := range c.Add {
		args = append(args, encodeRecord(row))
	}
	r, err := s.onLane(ctx, claimScript, c.Lane, args...)
	if err != nil {
		return claimed, err
	}
	if !r.more() {
		return claimed, ferry.ErrConflict
	}

	claimed.Held = int(r.number())
	head := uint64(r.number())
	loose := make([]uint64, r.number())
	for i := range loose {
		loose[i] = uint64(r.number())
	}
	positions := withRun(loose, head, len(r.values)-len(loose))
	claimed.Rows = make([]ferry.Row, len(positions))
	for i, pos := range positions {
		row := decodeRecord(r.text(), false)
		row.Lane, row.Pos = c.Lane, pos
		claimed.Rows[i] = row
	}
	return claimed, r.err
}

// withRun adds the positions of the first n records in a lane's list.
func withRun(positions []uint64, head uint64, n int) []uint64 {
	for range n {
		head++
		positions = append(positions, head)
	}
	return positions
}

// Load implements [ferry.Store].
func (s *Store) Load(ctx context.Context, lane int) (ferry.Batch, error) {
	batch, err := s.load(ctx, lane)
	return batch, failed("load a batch of", s.meta.Name, err)
}

func (s *Store) load(ctx context.Context, lane int) (ferry.Batch, error) {
	r, err := s.onLane(ctx, loadScript, lane)
	if err != nil {
		return ferry.Batch{}, err
	}
	batch := ferry.Batch{Token: r.text(), Writer: r.text()}
	for text := range strings.FieldsSeq(r.text()) {
		pos, err := strconv.ParseUint(text, 10, 64)
		if err != nil {
			return ferry.Batch{}, err
		}
		batch.Positions = append(batch.Positions, pos)
	}
	batch.Positions = withRun(batch.Positions, uint64(r.number()), int(r.number()))
	return batch, r.err
}
