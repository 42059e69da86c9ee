package ferry

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestPlanIsEvenAndMovesNoMoreThanItMust(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		lanes, r := 1+random.IntN(12), roster{}
		for i := range 1 + random.IntN(5) {
			state := leaseState{Lanes: map[int]string{}}
			for range random.IntN(lanes) {
				state.Lanes[random.IntN(lanes+1)] = ""
			}
			r[fmt.Sprint(i)] = state
		}

		plan, owners := r.plan(lanes), r.owners(lanes)
		share, gains, loses := map[string]int{}, map[string]bool{}, map[string]bool{}
		for relay := range r {
			share[relay] = 0
		}
		for lane, relay := range plan {
			if share[relay]++; relay != owners[lane] {
				gains[relay], loses[owners[lane]] = true, true
			}
		}
		shares := slices.Sorted(maps.Values(share))
		if len(shares) != len(r) || shares[len(shares)-1]-shares[0] > 1 {
			t.Fatalf("%v has the uneven plan %q", r, plan)
		}
		for relay := range gains {
			if loses[relay] {
				t.Fatalf("from %q to %q, relay %s both gains and loses", owners, plan, relay)
			}
		}
	}
}
