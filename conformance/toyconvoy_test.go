package conformance

import (
	"context"
	"slices"

	"github.com/ferry-outbox/ferry-go/ferry"
)

const (
	sharesLimits      flaw = "ClaimAll gives every lane the first one's limits"
	sharesHold        flaw = "ClaimAll gives every lane the first one's Hold"
	conflictFailsAll  flaw = "a conflict fails the whole of ClaimAll"
	conflictIsSkipped flaw = "ClaimAll reports a conflict as skipped"
	skipsAdd          flaw = "ClaimAll skips an empty lane that has rows to add"
	skipsSettling     flaw = "ClaimAll skips a lane whose rows are all in its open batch"
	skipSwapsToken    flaw = "ClaimAll swaps the token of a lane that it calls skipped"
	comparesFirst     flaw = "ClaimAll compares the tokens before it locks the lanes"
	addsFirst         flaw = "ClaimAll adds rows in a write of its own"
)

var convoyFlaws = []flaw{
	flawless, sharesLimits, sharesHold, conflictFailsAll, conflictIsSkipped, skipsAdd, skipsSettling, skipSwapsToken, comparesFirst, addsFirst,
}

// A convoyToy is a toy that is a [ferry.ConvoyStore].
type convoyToy struct{ *toy }

// asStore gives a toy ClaimAll, unless its flaw lies elsewhere.
func (s *toy) asStore() ferry.Store {
	if slices.Contains(convoyFlaws, s.flaw) {
		return &convoyToy{s}
	}
	return s
}

func (s *convoyToy) Self() ferry.Store { return s }

func (s *convoyToy) ClaimAll(ctx context.Context, claims []ferry.Claim) ([]ferry.ClaimResult, error) {
	results := make([]ferry.ClaimResult, len(claims))
	for i, c := range claims {
		r := &results[i]
		if r.Skipped = s.skips(c); r.Skipped && s.flaw != skipSwapsToken {
			continue
		}
		if s.flaw == addsFirst {
			unlock := s.lock()
			s.settle(ferry.Claim{Add: c.Add}, nil)
			unlock()
			if c.Add = nil; ctx.Err() != nil {
				return nil, ctx.Err()
			}
		}
		r.Claimed, r.Err = s.Claim(ctx, s.distort(c, claims[0]))
		switch {
		case r.Err != nil && s.flaw == conflictFailsAll:
			return nil, r.Err
		case r.Err != nil && s.flaw == conflictIsSkipped:
			*r = ferry.ClaimResult{Skipped: true}
		}
	}
	return results, nil
}

func (s *convoyToy) skips(c ferry.Claim) bool {
	defer s.lock()()
	overlooked := 0
	if s.flaw == skipsSettling {
		overlooked = len(s.open[c.Lane].Positions)
	}
	return len(s.queue(c.Lane, 0, overlooked+1)) <= overlooked && (len(c.Add) == 0 || s.flaw == skipsAdd)
}

func (s *convoyToy) distort(c, first ferry.Claim) ferry.Claim {
	defer s.lock()()
	switch {
	case s.flaw == sharesLimits:
		c.MaxRows, c.MaxBytes = first.MaxRows, first.MaxBytes
	case s.flaw == sharesHold:
		c.Hold = first.Hold
	case s.flaw == comparesFirst && s.open[c.Lane].Token == c.Prev:
		s.letOthersIn()
		c.Prev = s.open[c.Lane].Token
	}
	return c
}
