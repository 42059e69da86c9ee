package memory_test

import (
	"context"
	"errors"
	"math"
	"testing"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/memory"
)

func newStore(t *testing.T, lanes int) *memory.Store {
	t.Helper()
	store, err := memory.New("test", memory.Config{Lanes: lanes})
	testkit.Must(t, err)
	return store
}

func wantPending(t *testing.T, store ferry.Store, want int) {
	t.Helper()
	status, err := ferry.ReadStatus(t.Context(), store)
	if testkit.Must(t, err); status.Pending != want {
		t.Errorf("%d rows are pending, want %d", status.Pending, want)
	}
}

func errOf[T any](_ T, err error) error { return err }

var oneRow = []ferry.Row{{ID: "a", Value: []byte("value")}}

func TestBadArgumentsAreRefused(t *testing.T) {
	ctx, store := t.Context(), newStore(t, 2)
	for what, err := range map[string]error{
		"an empty name":            errOf(memory.New("", memory.Config{})),
		"negative lanes":           errOf(memory.New("test", memory.Config{Lanes: -1})),
		"a nil transaction":        store.Tx(nil).Append(ctx, oneRow),
		"another's transaction":    store.Tx(newStore(t, 2).Begin()).Append(ctx, oneRow),
		"a row of no lane":         store.NoTx().Append(ctx, []ferry.Row{{Lane: 0}, {Lane: 2}}),
		"a load of no lane":        errOf(store.Load(ctx, -1)),
		"a claim of no lane":       errOf(store.Claim(ctx, ferry.Claim{Lane: 2})),
		"the letters of no lane":   errOf(store.Letters(ctx, ferry.LetterQuery{Lane: 2, Limit: 1})),
		"a resolution for no lane": errOf(store.Resolve(ctx, ferry.Resolution{Lane: 2})),
	} {
		if !errors.Is(err, ferry.ErrInvalid) {
			t.Errorf("%s: got %v, want ErrInvalid", what, err)
		}
	}
	wantPending(t, store, 0)
}

func TestNoTxCommitsAtOnceUnlessCancelled(t *testing.T) {
	store := newStore(t, 1)
	ctx, cancel := context.WithCancel(t.Context())
	testkit.Must(t, store.NoTx().Append(ctx, oneRow))
	cancel()
	if err := store.NoTx().Append(ctx, oneRow); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want context.Canceled", err)
	}
	wantPending(t, store, 1)
}

func TestTransactionEndsOnce(t *testing.T) {
	store := newStore(t, 1)
	committed, rolledBack := store.Begin(), store.Begin()
	testkit.Must(t, store.Tx(committed).Append(t.Context(), oneRow))
	testkit.Must(t, store.Tx(rolledBack).Append(t.Context(), oneRow))
	testkit.Must(t, committed.Commit())
	for _, tx := range []*memory.Tx{committed, rolledBack} {
		tx.Rollback()
		if store.Tx(tx).Append(t.Context(), oneRow) == nil || tx.Commit() == nil {
			t.Error("a transaction that had ended took a row or a commit")
		}
	}
	wantPending(t, store, 1)
}

func TestResultsAreCopies(t *testing.T) {
	ctx, store := t.Context(), newStore(t, 1)
	testkit.Must(t, store.NoTx().Append(ctx, oneRow))
	claimed, err := store.Claim(ctx, ferry.Claim{Token: "1", MaxRows: 1})
	testkit.Must(t, err)
	clear(claimed.Rows[0].Value)
	testkit.Must(t, errOf(store.Claim(ctx, ferry.Claim{Prev: "1", Token: "2", Bury: []ferry.Burial{{Pos: claimed.Rows[0].Pos}}})))
	for range 2 {
		letters, err := store.Letters(ctx, ferry.LetterQuery{Limit: 1})
		if testkit.Must(t, err); string(letters[0].Value) != "value" {
			t.Fatalf("the stored value became %q", letters[0].Value)
		}
		clear(letters[0].Value)
	}

	for _, q := range []ferry.LetterQuery{{After: math.MaxUint64, Limit: 1}, {Limit: -1}} {
		if letters, err := store.Letters(ctx, q); err != nil || len(letters) > 0 {
			t.Errorf("%+v: got %v and %v, want an empty page", q, letters, err)
		}
	}
}
