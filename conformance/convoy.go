package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ferry-outbox/ferry-go/ferry"
)

var convoyChecks = []check{
	{"ConvoyEqualsItsClaims", "ClaimAll does for each lane what Claim would", checkConvoy},
	{"ConvoyConflictStaysInItsLane", "a conflict in ClaimAll changes nothing in its lane, and does not fail the others", checkConvoyConflict},
	{"ConvoySkipsOnlyEmptyLanes", "ClaimAll skips only a lane that has no rows and gets none, and leaves it as it was", checkConvoySkips},
	{"RacingConvoysHaveOneWinner", "of several calls of Claim and ClaimAll with the same Prev, exactly one succeeds in each lane", checkRacingConvoys},
	{"ConvoyIsAtomicInEachLane", "a ClaimAll that is cut short has taken all of a lane's steps or none", checkConvoyAtomic},
}

// tryClaimAll makes claims as a relay does: one by one, unless the store can do better.
func (o outbox) tryClaimAll(ctx context.Context, claims []ferry.Claim) ([]ferry.ClaimResult, error) {
	if store, ok := o.Store.(ferry.ConvoyStore); ok && store.Self() == o.Store {
		results, err := store.ClaimAll(ctx, slices.Clone(claims))
		if err == nil && len(results) != len(claims) {
			o.t.blame(mClaimAll, "got %d results for %d claims", len(results), len(claims))
		}
		if !errors.Is(err, errors.ErrUnsupported) {
			return results, err
		}
	}
	results := make([]ferry.ClaimResult, len(claims))
	for i, c := range claims {
		results[i].Claimed, results[i].Err = o.Store.Claim(ctx, c)
	}
	return results, nil
}

// A convoy is all the lanes of an outbox.
type convoy []*lane

func (o outbox) convoy() convoy {
	v := make(convoy, o.Store.Meta().Lanes)
	for n := range v {
		v[n] = o.lane(n)
	}
	return v
}

// next completes one claim for each lane.
func (v convoy) next(claims ...ferry.Claim) []ferry.Claim {
	all := make([]ferry.Claim, len(v))
	for n, l := range v {
		all[n] = l.next(claims[n%len(claims)])
	}
	return all
}

// claim makes the claims, and checks that each lane's open batch is what its
// result says. The lanes in stale must conflict.
func (v convoy) claim(what string, claims []ferry.Claim, stale ...int) []ferry.ClaimResult {
	t, want := v[0].t, make([]ferry.Batch, len(v))
	for n, l := range v {
		want[n] = l.load(n)
	}
	results := call(t, mClaimAll, v[0].tryClaimAll, claims)
	for n, r := range results {
		what := fmt.Sprintf("%s, lane %d", what, n)
		switch {
		case slices.Contains(stale, n):
			if !errors.Is(r.Err, ferry.ErrConflict) || r.Skipped {
				t.blame(mClaimAll, "%s: a stale claim has Err %v and Skipped %t, want ErrConflict", what, r.Err, r.Skipped)
			}
		case r.Err != nil:
			t.blame(mClaimAll, "%s: unexpected error: %v", what, r.Err)
		case !r.Skipped:
			want[n] = ferry.Batch{Token: claims[n].Token, Writer: claims[n].Writer, Positions: positions(r.Rows...)}
			v[n].token = claims[n].Token
		case len(r.Rows)+r.Held > 0:
			t.blame(mClaimAll, "%s: it was skipped, yet has %d rows and Held %d", what, len(r.Rows), r.Held)
		}
		v[n].wantBatch(mClaimAll, what, want[n])
	}
	return results
}

// checkConvoy takes two outboxes through the same steps, one with ClaimAll and
// one with Claim. The lanes take turns, so each differs from its neighbours.
func checkConvoy(t *trial) {
	steps := []func(lane int, open []ferry.Row) ferry.Claim{
		func(int, []ferry.Row) ferry.Claim { return ferry.Claim{Landed: true, MaxRows: 3, Writer: awkwardText} },
		func(_ int, open []ferry.Row) ferry.Claim {
			return ferry.Claim{Bury: burials(deadCause, open[:min(1, len(open))]...), MaxRows: 4, Writer: "007"}
		},
		func(lane int, _ []ferry.Row) ferry.Claim {
			added := awkwardRows()
			for i := range added {
				added[i].Lane = lane
			}
			return ferry.Claim{Landed: true, Add: added}
		},
		func(int, []ferry.Row) ferry.Claim { return ferry.Claim{MaxRows: 5, MaxBytes: 1} },
		func(int, []ferry.Row) ferry.Claim { return ferry.Claim{Landed: true, MaxRows: 12} },
	}
	const lanes = 3
	together, alone := t.outbox(lanes).convoy(), t.outbox(lanes).convoy()
	var (
		all              []ferry.Row
		open, openByLane [lanes][]ferry.Row
	)
	for n := range lanes {
		all = append(all, inLane(n, "a1", "b1", "a2", "c1", "-1", "a3", "b2", "c2")...)
	}
	together[0].put(all...)
	alone[0].put(all...)

	for round := range len(steps) + 2 {
		step := func(n int, open []ferry.Row) ferry.Claim {
			c := steps[(round+n)%len(steps)](n, open)
			c.Token, c.Hold = fmt.Sprint(round, n, awkwardText), heldCause
			c.Hold.Reason += c.Token
			return c
		}
		results := together.claim(fmt.Sprint("round ", round), together.next(step(0, open[0]), step(1, open[1]), step(2, open[2])))
		for n, got := range results {
			what, want := fmt.Sprintf("round %d, lane %d", round, n), alone[n].claim(step(n, openByLane[n]))
			if t.wantIntact(mClaimAll, what, got.Rows, want.Rows); got.Held != want.Held {
				t.blame(mClaimAll, "%s: Held is %d, and Claim says %d", what, got.Held, want.Held)
			}
			open[n], openByLane[n] = got.Rows, want.Rows
		}
	}
	for n, l := range together {
		got, want := l.letters(n), alone[n].letters(n)
		t.wantIntact(mClaimAll, fmt.Sprint("the letters of lane ", n), rowsOf(got), rowsOf(want))
		for i := range got {
			t.wantCause(mClaimAll, got[i], want[i].Cause)
		}
		t.wantIntact(mClaimAll, fmt.Sprint("the queue of lane ", n), l.open(manyRows), alone[n].open(manyRows))
	}
}

func checkConvoyConflict(t *trial) {
	v := t.outbox(4).convoy()
	var open [4][]ferry.Row
	for n, l := range v {
		open[n] = l.seed(inLane(n, "a1")...)
		l.put(inLane(n, "a2")...)
	}
	claims := v.next(ferry.Claim{Token: "shared", Landed: true, MaxRows: manyRows})
	claims[0].Prev = ""
	claims[2].Prev, claims[2].Landed = claims[1].Prev, false
	claims[2].Bury, claims[2].Add = burials(deadCause, open[2]...), inLane(2, "z1")
	results := v.claim("beside stale claims", claims, 0, 2)
	for _, n := range []int{1, 3} {
		t.wantRows(mClaimAll, "the batch beside stale claims", results[n].Rows, "a2")
	}
	v.claim("the same claims, sent again", claims, 0, 1, 2, 3)
	for n, l := range v {
		l.wantLetters(mClaimAll, "the letters after stale claims")
		t.wantRows(mClaimAll, fmt.Sprint("the queue of lane ", n), l.open(manyRows), []string{"a1", "a2"}[n%2:]...)
	}
}

func checkConvoySkips(t *trial) {
	v := t.outbox(6).convoy()
	land := ferry.Claim{Landed: true, MaxRows: manyRows, Writer: "w"}
	v.claim("in a new outbox", v.next(land))

	v[1].seed(inLane(1, "a1")...)
	v[3].put(inLane(3, "a1")...)
	dead := v[4].seed(inLane(4, "a1")...)
	v[4].bury(deadCause, dead...)
	v[4].put(inLane(4, "a2")...)
	buried := v[5].seed(inLane(5, "a1")...)
	results := v.claim("with little to do", v.next(land, land, ferry.Claim{Add: inLane(2, "z1")}, ferry.Claim{}, land,
		ferry.Claim{Bury: burials(skippedCause, buried...), MaxRows: manyRows}))
	for i, what := range []string{"a batch to settle", "a row to add", "a row, and MaxRows 0", "a row to hold", "a row to bury"} {
		if results[i+1].Skipped {
			t.blame(mClaimAll, "it skipped a lane with %s", what)
		}
	}

	v[0].put(inLane(0, "b1")...)
	v[4].resolve(ferry.Resolution{Lane: 4, Positions: positions(dead...)})
	want := [][]string{{"b1"}, nil, {"z1"}, {"a1"}, {"a1"}, nil}
	for n, r := range v.claim("after a commit and a redrive", v.next(land)) {
		t.wantRows(mClaimAll, fmt.Sprint("after a commit and a redrive, lane ", n), r.Rows, want[n]...)
	}
}

func checkRacingConvoys(t *trial) {
	const rounds, lanes, convoys = 6, 3, 2
	v := t.outbox(lanes).convoy()
	other, all := v[0].reopen(), series("a", rounds)
	for n, l := range v {
		l.put(inLane(n, all...)...)
	}
	for round := range rounds {
		var (
			claims  [convoys + 1][]ferry.Claim
			results [convoys + 1][]ferry.ClaimResult
		)
		t.together(len(claims), func(i int) {
			ctx, cancel := t.limited()
			defer cancel()
			claims[i] = v.next(ferry.Claim{Landed: true, MaxRows: 1})
			if i < convoys {
				// A store may give up on a convoy that meets a rival. It then has no results.
				results[i], _ = []outbox{v[0].outbox, other}[i].tryClaimAll(ctx, claims[i])
				return
			}
			t.pause(time.Duration(round) * time.Millisecond) // so that it meets the convoys at different steps
			results[i] = make([]ferry.ClaimResult, lanes)
			for n, c := range slices.Backward(claims[i]) {
				results[i][n].Claimed, results[i][n].Err = other.tryClaim(c)
			}
		})
		for n, l := range v {
			l.token = l.load(n).Token
			recorded := false
			for i := range claims {
				won := claims[i][n].Token == l.token
				if recorded = recorded || won; results[i] == nil {
					continue
				}
				r := results[i][n]
				if !won && !errors.Is(r.Err, ferry.ErrConflict) {
					t.blame(mClaimAll, "in lane %d, a claim that lost the race returned %v, want ErrConflict", n, r.Err)
				} else if won {
					t.must(mClaimAll, r.Err)
					t.wantRows(mClaimAll, "the winner's batch", r.Rows, all[round])
				}
			}
			if !recorded {
				t.blame(mClaimAll, "in lane %d, none of the racing claims took effect", n)
			}
		}
	}
}

func checkConvoyAtomic(t *trial) {
	v := t.outbox(2).convoy()
	t.interrupt(func(ctx context.Context) {
		claims := make([]ferry.Claim, len(v))
		for n, l := range v {
			l.claim(ferry.Claim{Add: inLane(n, "a1", "a2"), MaxRows: 1})
			claims[n] = l.next(ferry.Claim{Landed: true, Add: inLane(n, "z1"), MaxRows: 1})
		}
		results, cutErr := v[0].tryClaimAll(ctx, claims)
		for n, l := range v {
			err, want := cutErr, []string{"a1", "a2"}
			if err == nil {
				err = results[n].Err
			}
			if l.tookEffect(mClaimAll, claims[n], err) {
				want = []string{"a2", "z1"}
			}
			t.wantRows(mClaimAll, "the queue after a call that was cut short", l.open(manyRows), want...)
			l.land(0)
		}
	})
}
