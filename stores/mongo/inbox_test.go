package mongo_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	driver "go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/internal/storetest"
	"github.com/ferry-outbox/ferry-go/stores/mongo"
)

// wantOnce delivers id to a handler that makes a deposit.
func wantOnce(t *testing.T, db *driver.Database, inbox *mongo.Inbox, id string, want bool) {
	t.Helper()
	ran, err := inbox.Once(t.Context(), id, func(ctx context.Context, _ *driver.Session) error { return deposit(ctx, db) })
	if ran != want || err != nil {
		t.Fatalf("delivering %q gave %t and %v, want %t", id, ran, err, want)
	}
}

func TestHandlerRunsAgainAfterAConflict(t *testing.T) {
	t.Parallel()
	db, store := newOutbox(t)
	inbox, runs := createInbox(t, db, "orders"), 0
	wantOnce(t, db, inbox, "$first", true)
	ran, err := inbox.Once(t.Context(), "id", func(ctx context.Context, session *driver.Session) error {
		if runs++; runs == 1 {
			wantOnce(t, db, inbox, "rival", true)
		}
		testkit.Must(t, store.Tx(session).Append(ctx, storetest.Rows(fmt.Sprint("run", runs))))
		return deposit(ctx, db)
	})
	if !ran || err != nil {
		t.Fatalf("got %t and %v", ran, err)
	}
	wantBalance(t, db, 3)
	storetest.WantNext(t, store, "run2")
}

func TestInboxRefusesMisuse(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	inbox := createInbox(t, db, "orders")
	abort := func(ctx context.Context, session *driver.Session) error { return session.AbortTransaction(ctx) }
	for id, mention := range map[string]string{"": "1024 bytes", "\xff": "UTF-8", "id": "ended the transaction"} {
		_, err := inbox.Once(t.Context(), id, abort)
		testkit.WantError(t, err, ferry.ErrInvalid, mention)
	}
	_, err := inbox.Purge(t.Context(), -time.Second)
	testkit.WantError(t, err, ferry.ErrInvalid, "negative")
	wantOnce(t, db, inbox, "id", true)
	wantOnce(t, db, inbox, strings.Repeat("x", 1024), true)
}
