package redis

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/ferry-outbox/ferry-go/ferry"
)

// Claim implements [ferry.Store] in one script, whose work depends on the size
// of a batch and not on the backlog. A large batch takes a second round trip.
func (s *Store) Claim(ctx context.Context, c ferry.Claim) (ferry.Claimed, error) {
	claimed, err := s.claim(ctx, c)
	if err != nil {
		return ferry.Claimed{}, s.claimError(c.Lane, err)
	}
	return claimed, nil
}

func (s *Store) claimError(lane int, err error) error {
	return wrapError(fmt.Sprintf("claim lane %d of", lane), s.meta.Name, err)
}

func (s *Store) claim(ctx context.Context, c ferry.Claim) (ferry.Claimed, error) {
	r, err := s.runOnLane(ctx, claimScript, c.Lane, claimArgs(c)...)
	if err != nil {
		return ferry.Claimed{}, err
	}
	return s.readClaimed(ctx, c, r)
}

// claimArgs returns the arguments of lua/claim.lua.
func claimArgs(c ferry.Claim) []any {
	args := []any{c.Prev, c.Token, c.Writer, c.Landed, encodeCause(c.Hold), min(c.MaxRows, math.MaxInt32), c.MaxBytes, smallPayload, len(c.Bury)}
	for _, b := range c.Bury {
		args = append(args, b.Pos, encodeCause(b.Cause))
	}
	for _, row := range c.Add {
		args = append(args, encodeRecord(row))
	}
	return args
}

// readClaimed reads the reply of lua/claim.lua, and fetches the batch if that lacks it.
func (s *Store) readClaimed(ctx context.Context, c ferry.Claim, r *reply) (claimed ferry.Claimed, err error) {
	if !r.more() {
		return claimed, ferry.ErrConflict
	}

	claimed.Held = int(r.number())
	head, inList := uint64(r.number()), int(r.number())
	inFront := make([]uint64, r.number())
	for i := range inFront {
		inFront[i] = uint64(r.number())
	}
	positions := appendListPositions(inFront, head, inList)
	var records []string
	for r.more() {
		records = append(records, r.text())
	}
	if r.err != nil {
		return claimed, r.err
	}
	if len(records) < len(positions) {
		if records, err = s.fetchBatch(ctx, c, inList); err != nil {
			return claimed, err
		}
	}
	claimed.Rows = make([]ferry.Row, len(positions))
	for i, pos := range positions {
		row := decodeRecord(records[i], false)
		row.Lane, row.Pos = c.Lane, pos
		claimed.Rows[i] = row
	}
	return claimed, nil
}

// fetchBatch reads the batch that c opened. That is the first n records of the
// list for as long as the lane has c's token, so it reads the token before and
// after. It cannot use MULTI, which fails on a server that is out of memory.
func (s *Store) fetchBatch(ctx context.Context, c ferry.Claim, n int) ([]string, error) {
	master, err := s.master(ctx)
	if err != nil {
		return nil, err
	}
	keys, pipe := s.lanes[c.Lane], master.Pipeline()
	masterScript.Eval(ctx, pipe, keys[:1]) // go-redis heeds READONLY only from a pipeline's first command
	before := pipe.HGet(ctx, keys[stateKey], "token")
	records := pipe.LRange(ctx, keys[queueKey], 0, int64(n-1))
	after := pipe.HGet(ctx, keys[stateKey], "token")
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	if before.Val() != c.Token || after.Val() != c.Token || len(records.Val()) != n {
		return nil, errors.New("the lane changed before its new batch was read")
	}
	return records.Val(), nil
}

// appendListPositions appends the positions of the first n records in a lane's
// list. head is the position before the first of them.
func appendListPositions(positions []uint64, head uint64, n int) []uint64 {
	for range n {
		head++
		positions = append(positions, head)
	}
	return positions
}

// errSetBack stops a lane whose new events would pass its letters, or overwrite them.
var errSetBack = errors.New("positions were set back")

// Load implements [ferry.Store].
func (s *Store) Load(ctx context.Context, lane int) (ferry.Batch, error) {
	batch, err := s.load(ctx, lane)
	return batch, wrapError("load a batch of", s.meta.Name, err)
}

func (s *Store) load(ctx context.Context, lane int) (ferry.Batch, error) {
	r, err := s.runOnLane(ctx, loadScript, lane)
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
	head, inList, lastMoved := uint64(r.number()), int(r.number()), uint64(r.number())
	if lastMoved > head {
		return ferry.Batch{}, fmt.Errorf("%w: lane %d is at %d and already has an event at %d; run ferry migrate --new-id", errSetBack, lane, head, lastMoved)
	}
	batch.Positions = appendListPositions(batch.Positions, head, inList)
	return batch, r.err
}
