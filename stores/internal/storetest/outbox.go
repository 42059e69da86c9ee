// Package storetest holds what the tests of Ferry's own stores share, beyond
// the public conformance suite.
package storetest

import (
	"crypto/rand"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

// A Store is what each of Ferry's stores is.
type Store interface {
	ferry.Store
	ferry.ConvoyStore
	ferry.Waker
	ferry.Diagnoser
	NoTx() ferry.Appender
}

// WantFinding ends the test unless a check has that severity and mentions some text.
func WantFinding(t testing.TB, s Store, check string, severity ferry.Severity, mention string) {
	t.Helper()
	findings, err := s.Diagnose(t.Context(), s.Meta())
	testkit.Must(t, err)
	if !slices.ContainsFunc(findings, func(f ferry.Finding) bool {
		return f.Check == check && f.Severity == severity && strings.Contains(f.Detail, mention) && (f.Remedy == "") == (severity == ferry.SeverityOK)
	}) {
		t.Fatalf("no finding %q of severity %s that mentions %q in %+v", check, severity, mention, findings)
	}
}

// Topic is the topic of [Rows].
const Topic = "t"

// Rows returns rows of one key in lane 0, which a relay can deliver.
func Rows(ids ...string) []ferry.Row {
	rows := make([]ferry.Row, len(ids))
	for i, id := range ids {
		rows[i] = ferry.Row{ID: id, Group: 1, Topic: Topic, Key: []byte("k"), Value: []byte(id), Headers: noHeaders, Time: time.UnixMilli(1e12).UTC()}
	}
	return rows
}

// noHeaders is an empty list in the first version of Ferry's encoding.
var noHeaders = []byte{1}

// Add commits the [Rows] with those ids.
func Add(t testing.TB, s Store, ids ...string) {
	t.Helper()
	testkit.Must(t, s.NoTx().Append(t.Context(), Rows(ids...)))
}

// Following completes c so that it follows its lane's latest claim.
func Following(t testing.TB, s ferry.Store, c ferry.Claim) ferry.Claim {
	t.Helper()
	batch, err := s.Load(t.Context(), c.Lane)
	testkit.Must(t, err)
	c.Prev, c.Token = batch.Token, rand.Text()
	c.Hold = ferry.Cause{Kind: ferry.KindHeld, Reason: "behind", At: time.UnixMilli(1e12).UTC(), Holds: true}
	if c.MaxBytes == 0 {
		c.MaxBytes = 1 << 30
	}
	return c
}

// Claim makes the claim that [Following] returns.
func Claim(t testing.TB, s ferry.Store, c ferry.Claim) ferry.Claimed {
	t.Helper()
	claimed, err := s.Claim(t.Context(), Following(t, s, c))
	testkit.Must(t, err)
	return claimed
}

// WantNext settles lane 0's open batch as landed, and ends the test unless the
// next has exactly those ids.
func WantNext(t testing.TB, s ferry.Store, ids ...string) []ferry.Row {
	t.Helper()
	rows := Claim(t, s, ferry.Claim{Landed: true, MaxRows: 1000}).Rows
	got := make([]string, len(rows))
	for i, row := range rows {
		got[i] = row.ID
	}
	if !slices.Equal(got, ids) {
		t.Fatalf("claimed %q, want %q", got, ids)
	}
	return rows
}

// Bury makes a row of the open batch a dead letter that holds its key.
func Bury(t testing.TB, s ferry.Store, row ferry.Row) {
	t.Helper()
	cause := ferry.Cause{Kind: ferry.KindTooLarge, Reason: "too large for its topic", At: row.Time, Holds: true}
	Claim(t, s, ferry.Claim{Lane: row.Lane, Bury: []ferry.Burial{{Pos: row.Pos, Cause: cause}}})
}
