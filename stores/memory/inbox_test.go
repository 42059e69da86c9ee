package memory_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferry-outbox/ferry-go/conformance"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/memory"
)

func TestInboxConformance(t *testing.T) {
	conformance.RunInbox(t, conformance.InboxHarness{New: func(t *testing.T) conformance.Inbox {
		store := newStore(t, 1)
		inbox := memory.NewInbox(store)
		return conformance.Inbox{
			Store: store,
			Purge: inbox.Purge,
			Once: func(ctx context.Context, id string, handler func(context.Context, ferry.Appender) error) (bool, error) {
				return inbox.Once(ctx, id, func(ctx context.Context, tx *memory.Tx) error { return handler(ctx, store.Tx(tx)) })
			},
		}
	}})
}

func TestRecordWaitsForTheTransactionThatHoldsItsID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newStore(t, 1)
		inbox := memory.NewInbox(store)
		for id, commits := range map[string]bool{"kept": true, "undone": false} {
			first := store.Begin()
			for _, want := range []bool{true, false} {
				if isNew, err := inbox.Record(t.Context(), first, id); isNew != want || err != nil {
					t.Fatalf("%s: got %t and %v, want %t", id, isNew, err, want)
				}
			}
			hasty, cancel := context.WithTimeout(t.Context(), time.Hour)
			testkit.WantError(t, errOf(inbox.Record(hasty, store.Begin(), id)), context.DeadlineExceeded)
			cancel()
			testkit.Must(t, errOf(inbox.Purge(t.Context(), 0))) // which spares an id that is held

			go func() {
				time.Sleep(time.Hour)
				if commits {
					_ = first.Commit()
				}
				first.Rollback()
			}()
			if isNew, err := inbox.Record(t.Context(), store.Begin(), id); isNew == commits || err != nil {
				t.Errorf("%s: the second got %t and %v", id, isNew, err)
			}
		}
	})
}

func TestInboxRefusesMisuse(t *testing.T) {
	ctx, store := t.Context(), newStore(t, 1)
	inbox := memory.NewInbox(store)
	testkit.WantError(t, errOf(inbox.Record(ctx, nil, "id")), ferry.ErrInvalid, "Begin")
	testkit.WantError(t, errOf(inbox.Record(ctx, newStore(t, 1).Begin(), "id")), ferry.ErrInvalid, "Begin")
	testkit.WantError(t, errOf(inbox.Record(ctx, store.Begin(), "")), ferry.ErrInvalid, "1024 bytes")
	testkit.WantError(t, errOf(inbox.Purge(ctx, -1)), ferry.ErrInvalid, "negative")
	ended := store.Begin()
	ended.Rollback()
	testkit.WantError(t, errOf(inbox.Record(ctx, ended, "id")), nil, "already ended")
	testkit.WantError(t, errOf(inbox.Once(ctx, "id", func(_ context.Context, tx *memory.Tx) error { tx.Rollback(); return nil })), nil, "already ended")
}
