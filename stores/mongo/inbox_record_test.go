package mongo_test

import (
	"context"
	"testing"

	driver "go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/mongo"
)

func wantRecord(t *testing.T, inbox *mongo.Inbox, session *driver.Session, id string, want bool) {
	t.Helper()
	if isNew, err := inbox.Record(t.Context(), session, id); isNew != want || err != nil {
		t.Fatalf("recording %q gave %t and %v, want %t", id, isNew, err, want)
	}
}

func TestRecordEndsWithTheCallersTransaction(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	inbox, session := createInbox(t, db, "orders"), newSession(t, db)
	wantOnce(t, db, inbox, "first", true)
	for _, end := range []func(context.Context) error{session.AbortTransaction, session.CommitTransaction} {
		testkit.Must(t, session.StartTransaction())
		wantRecord(t, inbox, session, "first", false)
		wantRecord(t, inbox, session, "id", true)
		wantRecord(t, inbox, session, "id", false)
		_, err := inbox.Record(t.Context(), session, "")
		testkit.WantError(t, err, ferry.ErrInvalid, "1024 bytes")
		testkit.Must(t, deposit(driver.NewSessionContext(t.Context(), session), db))
		testkit.Must(t, end(t.Context()))
	}
	wantOnce(t, db, inbox, "id", false)
	wantBalance(t, db, 2)

	for _, idle := range []*driver.Session{nil, session} {
		_, err := inbox.Record(t.Context(), idle, "outside")
		testkit.WantError(t, err, ferry.ErrInvalid, "no transaction")
	}
	wantOnce(t, db, inbox, "outside", true)
}

func TestLoserOfARaceForAnIDIsTriedAgain(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	inbox := createInbox(t, db, "orders")
	for _, commits := range []bool{true, false} {
		id, first, second, conflicts := testkit.Name(t), newSession(t, db), newSession(t, db), 0
		testkit.Must(t, first.StartTransaction())
		wantRecord(t, inbox, first, id, true)
		isNew, err := second.WithTransaction(t.Context(), func(ctx context.Context) (any, error) {
			isNew, err := inbox.Record(ctx, second, id)
			if err != nil {
				if conflicts++; conflicts == 1 && commits {
					testkit.Must(t, first.CommitTransaction(t.Context()))
				} else if conflicts == 1 {
					testkit.Must(t, first.AbortTransaction(t.Context()))
				}
			}
			return isNew, err
		})
		if isNew != !commits || err != nil || conflicts == 0 {
			t.Errorf("the first commits: %t; the second got %v and %v after %d conflicts", commits, isNew, err, conflicts)
		}
	}
}
