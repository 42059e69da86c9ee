package conformance

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/ferry-outbox/ferry-go/ferry"
)

// A ledger follows the calls that relays make to a store. It blames the call
// that breaks the contract, and not the loss or the repeat that comes of it.
// Rows are told apart by their ids.
type ledger struct {
	t *trial

	mu      sync.Mutex
	given   map[string]ferry.Row // by id
	removed map[string]bool      // by id
	batches map[batchKey]*batchRecord
}

type batchKey struct {
	lane  int
	token string
}

type batchRecord struct {
	writer string
	rows   []ferry.Row

	opened   bool // its claim was seen to succeed
	landed   bool // it was settled as landed, or may have been
	replaced bool // a claim that settles it was seen to succeed
}

func newLedger(t *trial, lanes int) *ledger {
	l := &ledger{t: t, given: map[string]ferry.Row{}, removed: map[string]bool{}, batches: map[batchKey]*batchRecord{}}
	for lane := range lanes {
		l.batches[batchKey{lane, ""}] = &batchRecord{opened: true}
	}
	return l
}

// batch needs l.mu.
func (l *ledger) batch(lane int, token string) *batchRecord {
	key := batchKey{lane, token}
	if l.batches[key] == nil {
		l.batches[key] = &batchRecord{}
	}
	return l.batches[key]
}

func (l *ledger) give(rows []ferry.Row) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range rows {
		l.given[r.ID] = r
	}
}

// A recorder is an appender that tells a ledger of its rows.
type recorder struct {
	ferry.Appender
	ledger *ledger
}

func (r recorder) Append(ctx context.Context, rows []ferry.Row) error {
	r.ledger.give(rows)
	return r.Appender.Append(ctx, rows)
}

func (l *ledger) claim(ctx context.Context, store ferry.Store, c ferry.Claim) (ferry.Claimed, error) {
	l.give(c.Add)
	l.mu.Lock()
	prev, next := l.batch(c.Lane, c.Prev), l.batch(c.Lane, c.Token)
	if next.writer = c.Writer; c.Landed && !prev.replaced {
		prev.landed = true // the claim may take effect and still fail
	}
	l.mu.Unlock()

	claimed, err := store.Claim(ctx, c)
	if err != nil {
		return claimed, err
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if prev.replaced {
		l.t.accuse(mClaim, "a second claim of lane %d with the Prev %q succeeded, want ErrConflict", c.Lane, c.Prev)
	}
	prev.replaced, prev.landed = true, c.Landed
	next.opened, next.rows = true, slices.Clone(claimed.Rows)
	if c.Landed {
		for _, r := range prev.rows {
			l.removed[r.ID] = true
		}
	}
	for _, r := range claimed.Rows {
		if l.removed[r.ID] && !next.replaced {
			l.t.accuse(mClaim, "event %q was claimed again after its batch was settled as landed", r.ID)
		} else if diff := rowDiff(r, l.given[r.ID]); diff != "" {
			l.t.accuse(mStorage, "event %q was claimed with %s", r.ID, diff)
		}
	}
	return claimed, nil
}

func (l *ledger) load(ctx context.Context, store ferry.Store, lane int) (ferry.Batch, error) {
	l.mu.Lock()
	past := map[string]bool{}
	for key, b := range l.batches {
		if key.lane == lane {
			past[key.token] = b.replaced
		}
	}
	l.mu.Unlock()

	got, err := store.Load(ctx, lane)
	if err != nil {
		return got, err
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	switch b := l.batches[batchKey{lane, got.Token}]; {
	case b == nil || past[got.Token]:
		l.t.accuse(mLoad, "lane %d has the batch %+v, which its latest claim did not open", lane, got)
	case got.Writer != b.writer:
		l.t.accuse(mLoad, "the open batch of lane %d has the Writer %q, want %q", lane, got.Writer, b.writer)
	case b.opened && !slices.Equal(got.Positions, positions(b.rows...)):
		l.t.accuse(mLoad, "the open batch of lane %d has the Positions %v, want %v", lane, got.Positions, positions(b.rows...))
	}
	return got, nil
}

// landed returns the batches that relays settled as landed.
func (l *ledger) landed() (all [][]ferry.Row) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, b := range l.batches {
		if b.landed {
			all = append(all, b.rows)
		}
	}
	return all
}

// outstanding describes the first of the events that has not landed, and says
// whom to blame if it never does. Both are empty if all have landed.
func (l *ledger) outstanding(events []string) (method, detail string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	landed := map[string]bool{} // with an entry for each claimed event
	for _, b := range l.batches {
		for _, r := range b.rows {
			landed[r.ID] = landed[r.ID] || b.landed
		}
	}
	for _, id := range events {
		switch done, claimed := landed[id]; {
		case !claimed:
			return mClaim + " or " + mReady, fmt.Sprintf("event %q was committed, and is in no batch", id)
		case !done:
			return mClaim + " or " + mRelay, fmt.Sprintf("event %q was claimed, and never settled as landed", id)
		}
	}
	return "", ""
}
