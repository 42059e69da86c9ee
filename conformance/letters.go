package conformance

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ferry-outbox/ferry-go/ferry"
)

var letterChecks = []check{
	{"LettersKeepRowAndCause", "a buried row leaves the queue, and keeps its fields, its position and its cause", checkBury},
	{"LetterHoldsItsGroup", "a row is held if a letter of its group, with Holds set, has a lower position", checkHold},
	{"LetterHoldsNothingElse", "rows of other groups, earlier rows, and rows behind a letter without Holds are not held", checkNoHold},
	{"HoldLastsAsLongAsItsLetters", "a group is held until its last earlier letter with Holds set is gone", checkHoldEnds},
	{"HoldReachesTheFirstRows", "Claim holds rows among the first MaxRows, whatever MaxBytes, and no others", checkHoldWindow},
	{"HoldStopsOnlyAtItsByteLimit", "a Claim may stop holding rows once they add up to 8 MiB, and then takes none behind them", checkHoldBytes},
	{"BurialIsAtomic", "a Claim that is cut short leaves each row in the queue or in the letters", checkBuryAtomic},
	{"LettersComeInPages", "Letters returns full pages after a position, in order of position", checkPages},
	{"RedriveKeepsThePosition", "redriven letters return to their old positions, ahead of newer rows", checkRedrive},
	{"DiscardDeletesOnlyLetters", "Resolve takes the letters that it finds and counts them; others are no error", checkDiscard},
	{"ResolveIsAtomic", "a Resolve that is cut short has taken all of its letters or none", checkResolveAtomic},
	{"ResolveIsSerialisedWithClaims", "a Claim sees a redrive whole or not at all, and each letter is resolved once", checkResolveRace},
}

func checkBury(t *trial) {
	l := t.outbox(1).lane(0)
	batch := l.seed(append(awkwardRows(), row("z1"))...)
	bury := burials(skippedCause, batch[:len(batch)-1]...)
	for i := range bury {
		bury[i].Kind = []ferry.LetterKind{ferry.KindTooLarge, ferry.KindInvalid, ferry.KindWaiting}[i%3]
		bury[i].Reason = []string{awkwardText, "", "404", "plain"}[i%4]
		bury[i].At = epoch.Add(-time.Duration(i) * time.Millisecond)
		bury[i].Holds = i%2 == 0 && batch[i].Group != 0
	}
	got := l.claim(ferry.Claim{Bury: slices.Clone(bury), MaxRows: manyRows})
	t.wantRows(mClaim, "the batch of a claim that buries", got.Rows, "z1")
	if got.Held != 0 {
		t.blame(mClaim, "Held is %d after a claim that only buried", got.Held)
	}

	letters := l.reopen().letters(0)
	t.wantIntact(mClaim+" or "+mLetters, "the letters", rowsOf(letters), awkwardRows())
	for i, letter := range letters {
		t.wantCause(mClaim+" or "+mLetters, letter, bury[i].Cause)
		if letter.Pos != bury[i].Pos {
			t.blame(mClaim, "the row at %d became a letter at %d", bury[i].Pos, letter.Pos)
		}
	}
	l.land(0)
	l.resolve(ferry.Resolution{Positions: positions(rowsOf(letters)...)})
	t.wantIntact(mResolve, "the redriven letters", l.open(manyRows), awkwardRows())
}

func (l *lane) wantClaim(what string, c ferry.Claim, held int, batch ...string) []ferry.Row {
	got := l.claim(c)
	l.t.wantRows(mClaim, what, got.Rows, batch...)
	if got.Held != held {
		l.t.blame(mClaim, "%s: Held is %d, want %d", what, got.Held, held)
	}
	l.wantBatch(mClaim, what, ferry.Batch{Token: l.token, Positions: positions(got.Rows...)})
	return got.Rows
}

func checkHold(t *trial) {
	l := t.outbox(1).lane(0)
	batch := l.seed(rows("a1", "b1", "a2", "-1")...)
	l.wantClaim("the claim that buries a1", ferry.Claim{Bury: burials(deadCause, batch[0]), MaxRows: manyRows}, 1, "b1", "-1")

	l.put(rows("a3", "b2", "a4")...)
	l.outbox = l.reopen()
	later := ferry.Cause{Kind: ferry.KindHeld, Reason: awkwardText, At: epoch, Holds: true}
	l.wantClaim("a later claim", ferry.Claim{Landed: true, Hold: later, MaxRows: manyRows}, 2, "b2")
	l.put(row("a5"))
	l.wantClaim("a claim that finds only held rows", ferry.Claim{Landed: true, MaxRows: manyRows}, 1)

	letters := l.letters(0)
	t.wantIntact(mClaim, "the letters", rowsOf(letters), rows("a1", "a2", "a3", "a4", "a5"))
	for i, cause := range []ferry.Cause{deadCause, heldCause, later, later, heldCause} {
		t.wantCause(mClaim, letters[i], cause)
	}
	if letters[1].Pos != batch[2].Pos {
		t.blame(mClaim, "the row at %d was held at %d", batch[2].Pos, letters[1].Pos)
	}
}

func checkNoHold(t *trial) {
	l := t.outbox(1).lane(0)
	batch := l.seed(rows("a1", "a2", "b1", "-1", "b2", "-2", "c1")...)
	bury := append(burials(deadCause, batch[1]), burials(skippedCause, batch[2], batch[3])...)
	l.wantClaim("the claim that buries a2 with Holds, and b1 and -1 without",
		ferry.Claim{Bury: bury, MaxRows: manyRows}, 0, "a1", "b2", "-2", "c1")
	l.wantClaim("the next claim", ferry.Claim{MaxRows: manyRows}, 0, "a1", "b2", "-2", "c1")
}

func checkHoldEnds(t *trial) {
	l := t.outbox(1).lane(0)
	all := ferry.Claim{MaxRows: manyRows}
	batch := l.seed(rows("a1", "a2", "a3", "a4")...)
	l.wantClaim("the claim that buries a1 and a3", ferry.Claim{Bury: burials(deadCause, batch[0], batch[2]), MaxRows: manyRows}, 2)

	l.resolve(ferry.Resolution{Positions: positions(batch[1])})
	l.wantClaim("after a2 was redriven behind a1", all, 1)
	l.resolve(ferry.Resolution{Positions: positions(batch[0], batch[1])})
	l.put(row("a5"))
	l.wantClaim("after a1 and a2 were redriven ahead of a3", all, 1, "a1", "a2")
	l.resolve(ferry.Resolution{Positions: positions(batch[2]), Discard: true})
	l.put(row("a6"))
	l.wantClaim("with only held letters left", ferry.Claim{Landed: true, MaxRows: manyRows}, 1)

	letters := l.wantLetters(mClaim, "the letters", "a4", "a5", "a6")
	l.resolve(ferry.Resolution{Positions: positions(rowsOf(letters)...), Discard: true})
	l.put(row("a7"))
	l.wantClaim("after every letter was discarded", all, 0, "a7")
}

func checkHoldWindow(t *trial) {
	l := t.outbox(1).lane(0)
	batch := l.seed(rows("a1", "a2", "b1", "a3", "b2", "a4", "a5")...)
	l.wantClaim("a claim that only buries", ferry.Claim{Bury: burials(deadCause, batch[0])}, 0)
	l.wantClaim("MaxRows 2 of a2 b1 a3 b2 a4 a5", ferry.Claim{MaxRows: 2}, 1, "b1")
	l.wantClaim("MaxRows 4 and MaxBytes 1 of b1 a3 b2 a4 a5", ferry.Claim{MaxRows: 4, MaxBytes: 1}, 2, "b1")
	l.wantLetters(mClaim, "the letters", "a1", "a2", "a3", "a4")

	l.put(row("b3"))
	l.open(2)
	l.wantClaim("room for one row of a5 b3", ferry.Claim{Landed: true, MaxRows: 2, MaxBytes: 1}, 1, "b3")
}

func checkHoldBytes(t *trial) {
	l := t.outbox(1).lane(0)
	batch := l.seed(row("a1"))
	l.claim(ferry.Claim{Bury: burials(deadCause, batch[0])})
	queue := rows("a2", "b1", "a3", "a4", "b2", "a5", "b3")
	for _, i := range []int{0, 2, 3} {
		queue[i].Value = make([]byte, 3<<20)
	}
	l.put(queue...)
	got := l.claim(ferry.Claim{MaxRows: manyRows})
	if got.Held == 4 {
		t.test.Log("Claim held more than 8 MiB of rows in one write, which may be too much for the server; see Claim.Pick")
		t.wantRows(mClaim, "the batch", got.Rows, "b1", "b2", "b3")
	} else {
		t.wantRows(mClaim, fmt.Sprintf("the batch of a claim that held %d rows", got.Held), got.Rows, "b1", "b2")
		l.wantLetters(mClaim, "the letters", "a1", "a2", "a3", "a4")
		l.wantClaim("the next claim", ferry.Claim{Landed: true, MaxRows: manyRows}, 1, "b3")
	}
	l.wantLetters(mClaim, "the letters", "a1", "a2", "a3", "a4", "a5")
}

func checkBuryAtomic(t *trial) {
	l := t.outbox(1).lane(0)
	t.interrupt(func(ctx context.Context) {
		batch := l.seed(rows("a1", "a2", "b1")...)
		queue, letters := []string{"a1", "a2", "b1"}, []string{}
		if l.cutClaim(ctx, ferry.Claim{Bury: burials(deadCause, batch[0]), MaxRows: manyRows}) {
			queue, letters = []string{"b1"}, []string{"a1", "a2"}
		}
		l.wantLetters(mClaim, "the letters after a claim was cut short", letters...)
		t.wantRows(mClaim, "the queue after a claim was cut short", l.open(manyRows), queue...)
		l.land(0)
		l.resolve(ferry.Resolution{Positions: positions(batch...), Discard: true})
	})
}

func checkPages(t *trial) {
	l := t.outbox(1).lane(0)
	all := series("a", 1003)
	batch := l.seed(rows(all...)...)
	l.bury(skippedCause, batch[500:]...) // the order of burial must not matter
	l.bury(skippedCause, l.open(500)...)

	for _, c := range []struct{ from, limit int }{{0, 1000}, {1000, 1000}, {0, 1}, {8, 5}, {498, 4}, {1002, 1}, {1003, 9}} {
		q := ferry.LetterQuery{Limit: c.limit}
		if c.from > 0 {
			q.After = batch[c.from-1].Pos
		}
		want := all[c.from:min(c.from+c.limit, len(all))]
		t.wantIntact(mLetters, fmt.Sprintf("the page %+v", q), rowsOf(l.page(q)), rows(want...))
	}

	brief := l.page(ferry.LetterQuery{After: batch[0].Pos, Limit: 2, Brief: true})
	for i := range brief {
		t.wantCause(mLetters, brief[i], skippedCause)
		full := batch[min(i+1, 2)]
		if brief[i].Omitted != 0 && brief[i].Size() != full.Size() {
			t.blame(mLetters, "the brief letter %s has Size %d with Omitted, want %d", full.ID, brief[i].Size(), full.Size())
		}
		if brief[i].Key != nil && !sameBytes(brief[i].Key, full.Key) {
			t.blame(mLetters, "the brief letter %s has Key %s, want all of it or none", full.ID, showBytes(brief[i].Key))
		}
		brief[i].Omitted = 0
		brief[i].Key, brief[i].Value, brief[i].Headers = full.Key, full.Value, full.Headers
	}
	t.wantIntact(mLetters, "a brief page", rowsOf(brief), batch[1:3])

	if n := l.resolve(ferry.Resolution{Positions: positions(batch[:1000]...)}); n != 1000 {
		t.blame(mResolve, "found %d of 1,000 letters", n)
	}
	next := l.page(ferry.LetterQuery{After: batch[999].Pos, Limit: 9})
	t.wantRows(mLetters, "the page after a letter that is gone", rowsOf(next), all[1000:]...)
}

func checkRedrive(t *trial) {
	l := t.outbox(1).lane(0)
	batch := l.seed(rows("a1", "b1", "a2", "c1")...)
	l.claim(ferry.Claim{Bury: burials(deadCause, batch[0]), MaxRows: 2})
	l.put(row("a3"))
	open := l.load(0)

	if n := l.reopen().resolve(ferry.Resolution{Positions: positions(batch[0], batch[2])}); n != 2 {
		t.blame(mResolve, "found %d of 2 letters", n)
	}
	l.wantBatch(mResolve, "after a redrive", open)
	l.wantLetters(mResolve, "the letters after a redrive")
	got := l.open(manyRows)
	t.wantRows(mResolve, "the queue after a redrive", got, "a1", "b1", "a2", "c1", "a3")
	if !slices.Equal(positions(got[:4]...), positions(batch...)) {
		t.blame(mResolve, "rows moved from %v to %v", positions(batch...), positions(got[:4]...))
	}

	l.bury(skippedCause, got[0])
	t.wantCause(mClaim, l.wantLetters(mClaim, "the letters after a second burial", "a1")[0], skippedCause)
}

func checkDiscard(t *trial) {
	l := t.outbox(1).lane(0)
	batch := l.seed(rows("a1", "b1", "c1", "d1", "e1")...)
	l.claim(ferry.Claim{Bury: burials(deadCause, batch[:3]...), MaxRows: 1})
	named := append(positions(batch[0], batch[2], batch[3], batch[4]), batch[4].Pos+1)
	for _, c := range []struct {
		what    string
		discard bool
		want    int
	}{{"a discard", true, 2}, {"the same discard again", true, 0}, {"a redrive of the same positions", false, 0}} {
		if n := l.resolve(ferry.Resolution{Positions: named, Discard: c.discard}); n != c.want {
			t.blame(mResolve, "%s found %d letters, want %d", c.what, n, c.want)
		}
	}
	if n := l.resolve(ferry.Resolution{Discard: true}); n != 0 {
		t.blame(mResolve, "a discard without positions found %d letters", n)
	}
	l.wantLetters(mResolve, "the letters after a discard", "b1")
	t.wantRows(mResolve, "the queue after a discard", l.open(manyRows), "d1", "e1")
}

func checkResolveAtomic(t *trial) {
	l := t.outbox(1).lane(0)
	t.interrupt(func(ctx context.Context) {
		batch := l.seed(rows("a1", "a2", "a3")...)
		l.bury(deadCause, batch...)
		redrive := ferry.Resolution{Positions: positions(batch...)}
		_, err := l.Store.Resolve(ctx, redrive)
		if n := l.resolve(redrive); n != 0 && (n != len(batch) || err == nil) {
			t.blame(mResolve, "a redrive of %d letters returned %v, and left %d", len(batch), err, n)
		}
		t.wantRows(mResolve, "the queue after a redrive was cut short and made again", l.open(manyRows), ids(batch)...)
		l.land(0)
	})
}

func checkResolveRace(t *trial) {
	l := t.outbox(1).lane(0)
	operator := l.reopen()
	for range 10 {
		batch := l.seed(rows("a1", "a2")...)
		l.bury(deadCause, batch...)
		l.put(row("a3"))
		var found [2]int
		var got ferry.Claimed
		t.together(3, func(i int) {
			if i < len(found) {
				found[i] = operator.resolve(ferry.Resolution{Positions: positions(batch...)})
			} else {
				got = l.claim(ferry.Claim{MaxRows: manyRows})
			}
		})
		if slices.Sort(found[:]); found != [2]int{0, 2} {
			t.blame(mResolve, "two redrives of the same 2 letters found %d and %d", found[0], found[1])
		}
		const blamed = mResolve + " or " + mClaim
		if got.Held == 0 {
			t.wantRows(blamed, "the batch of a claim beside a redrive", got.Rows, "a1", "a2", "a3")
		} else {
			t.wantRows(blamed, "the batch of a claim that held a3", got.Rows)
			l.resolve(ferry.Resolution{Positions: positions(l.wantLetters(blamed, "the letters", "a3")[0].Row)})
		}
		t.wantRows(blamed, "the queue after the race", l.open(manyRows), "a1", "a2", "a3")
		l.land(0)
	}
}
