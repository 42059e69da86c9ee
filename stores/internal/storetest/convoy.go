package storetest

import (
	"strings"
	"testing"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

// AddTo is [Add] for any lane.
func AddTo(t testing.TB, s Store, lane int, ids ...string) {
	t.Helper()
	rows := Rows(ids...)
	for i := range rows {
		rows[i].Lane = lane
	}
	testkit.Must(t, s.NoTx().Append(t.Context(), rows))
}

// Convoy returns, for every lane, a claim that settles its open batch as landed
// and opens the next.
func Convoy(t testing.TB, s ferry.Store, maxRows int) []ferry.Claim {
	t.Helper()
	claims := make([]ferry.Claim, s.Meta().Lanes)
	for lane := range claims {
		claims[lane] = Following(t, s, ferry.Claim{Lane: lane, Landed: true, MaxRows: maxRows})
		claims[lane].Token = claims[0].Token
	}
	return claims
}

// WantConvoy makes the claims, and ends the test unless the lanes' batches have
// the ids in want, as in "a b,,-". A lane with "-" must be skipped.
func WantConvoy(t testing.TB, s ferry.ConvoyStore, claims []ferry.Claim, want string) []ferry.ClaimResult {
	t.Helper()
	results, err := s.ClaimAll(t.Context(), claims)
	testkit.Must(t, err)
	var lanes []string
	for _, r := range results {
		testkit.Must(t, r.Err)
		var ids []string
		for _, row := range r.Rows {
			ids = append(ids, row.ID)
		}
		if r.Skipped {
			ids = append(ids, "-")
		}
		lanes = append(lanes, strings.Join(ids, " "))
	}
	if got := strings.Join(lanes, ","); got != want {
		t.Fatalf("the convoy claimed %q, want %q", got, want)
	}
	return results
}
