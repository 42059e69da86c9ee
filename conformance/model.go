package conformance

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/anishathalye/porcupine"

	"github.com/ferry-outbox/ferry-go/ferry"
)

// laneModel is the contract for one lane, with calls made one at a time.
// It does not use [ferry.Claim.Pick], so that it checks that too.
var laneModel = porcupine.Model{
	Init: func() any { return laneState{} },
	Step: func(state, input, _ any) (bool, any) {
		next, ok := input.(step).apply(state.(laneState))
		return ok, next
	},
	Equal: func(a, b any) bool {
		x, y := a.(laneState), b.(laneState)
		return x.token == y.token && slices.Equal(x.entries, y.entries)
	},
}

// A step is a call together with its result.
type step interface {
	fmt.Stringer
	method() string

	// apply returns the state after the call, and whether its result fits.
	// It leaves the given state unchanged.
	apply(laneState) (laneState, bool)
}

type laneState struct {
	token   string
	entries []entry // in order of position
}

// An entry is a row of the queue, or a letter.
type entry struct {
	pos                 uint64
	group               int64
	size                int
	open, letter, holds bool
}

func (s laneState) where(keep func(entry) bool) (all []uint64) {
	for _, e := range s.entries {
		if keep(e) {
			all = append(all, e.pos)
		}
	}
	return all
}

func (s laneState) String() string {
	return fmt.Sprintf("token %q, queue %v, open batch %v, letters %v, of which %v hold", s.token,
		s.where(func(e entry) bool { return !e.letter }), s.where(func(e entry) bool { return e.open }),
		s.where(func(e entry) bool { return e.letter }), s.where(func(e entry) bool { return e.holds }))
}

type commitStep struct {
	rows     []ferry.Row
	appended int64 // the history's time just before Append
}

func (c *commitStep) method() string { return mAppend }
func (c *commitStep) String() string { return fmt.Sprint("a commit of ", positions(c.rows...)) }

func (c *commitStep) apply(s laneState) (laneState, bool) {
	s.entries = slices.Clone(s.entries)
	for _, r := range c.rows {
		s.entries = append(s.entries, entry{pos: r.Pos, group: r.Group, size: r.Size()})
	}
	slices.SortFunc(s.entries, func(a, b entry) int { return cmp.Compare(a.pos, b.pos) })
	return s, true
}

type claimStep struct {
	ferry.Claim
	ferry.Claimed
	conflict bool
}

func (c claimStep) method() string { return mClaim }

func (c claimStep) String() string {
	result := fmt.Sprintf("the batch %v and Held %d", positions(c.Rows...), c.Held)
	if c.conflict {
		result = "ErrConflict"
	}
	return fmt.Sprintf("a claim (Prev %q, Landed %t, Bury %v, MaxRows %d, MaxBytes %d) that returned %s",
		c.Prev, c.Landed, c.Bury, c.MaxRows, c.MaxBytes, result)
}

func (c claimStep) apply(s laneState) (laneState, bool) {
	if stale := s.token != c.Prev; stale || c.conflict {
		return s, stale == c.conflict
	}
	next := laneState{token: c.Token}
	holding := map[int64]bool{}
	var batch []uint64
	var read, size, held int
	for _, e := range s.entries {
		if e.open && c.Landed {
			continue
		}
		e.open = false
		if i := slices.IndexFunc(c.Bury, func(b ferry.Burial) bool { return b.Pos == e.pos }); i >= 0 {
			e.letter, e.holds = true, c.Bury[i].Holds
		}
		if !e.letter && read < c.MaxRows {
			read++
			if holding[e.group] {
				e.letter, e.holds = true, c.Hold.Holds
				held++
			} else if size += e.size; size <= c.MaxBytes || len(batch) == 0 {
				e.open, batch = true, append(batch, e.pos)
			}
		}
		holding[e.group] = holding[e.group] || e.holds
		next.entries = append(next.entries, e)
	}
	return next, held == c.Held && slices.Equal(batch, positions(c.Rows...))
}

type resolveStep struct {
	ferry.Resolution
	found int
}

func (r resolveStep) method() string { return mResolve }

func (r resolveStep) String() string {
	return fmt.Sprintf("a resolution %+v that found %d", r.Resolution, r.found)
}

func (r resolveStep) apply(s laneState) (laneState, bool) {
	next, found := laneState{token: s.token}, 0
	for _, e := range s.entries {
		if e.letter && slices.Contains(r.Positions, e.pos) {
			if found++; r.Discard {
				continue
			}
			e.letter, e.holds = false, false
		}
		next.entries = append(next.entries, e)
	}
	return next, found == r.found
}

type lettersStep []ferry.Letter

func (l lettersStep) method() string { return mLetters }
func (l lettersStep) String() string { return fmt.Sprint("the letters ", positions(rowsOf(l)...)) }

func (l lettersStep) apply(s laneState) (laneState, bool) {
	return s, slices.Equal(positions(rowsOf(l)...), s.where(func(e entry) bool { return e.letter }))
}
