package mongo_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	driver "go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/internal/storetest"
)

func TestEnqueueOutsideATransactionMustBeAskedFor(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	db, store := newOutbox(t)
	session := newSession(t, db)
	refused := func(session *driver.Session) {
		t.Helper()
		testkit.WantError(t, store.Tx(session).Append(ctx, storetest.Rows("refused")), ferry.ErrInvalid, "NoTx")
	}
	refused(nil)
	refused(session)

	// Tx follows its session and NoTx none, whatever their contexts carry.
	testkit.Must(t, session.StartTransaction())
	testkit.Must(t, store.Tx(session).Append(ctx, storetest.Rows("aborted")))
	testkit.Must(t, store.NoTx().Append(driver.NewSessionContext(ctx, session), storetest.Rows("a")))
	testkit.Must(t, store.NoTx().Append(driver.NewSessionContext(ctx, session), storetest.Rows("b", "c")))
	testkit.Must(t, session.AbortTransaction(ctx))
	refused(session)
	storetest.WantNext(t, store, "a", "b", "c")
}

func TestRetriedCallbackEnqueuesOnce(t *testing.T) {
	t.Parallel()
	db, store := newOutbox(t)
	testkit.Must(t, deposit(t.Context(), db))
	session, runs := newSession(t, db), 0
	_, err := session.WithTransaction(t.Context(), func(ctx context.Context) (any, error) {
		testkit.Must(t, db.Collection("accounts").FindOne(ctx, bson.M{}).Err())
		switch runs++; runs {
		case 1: // the business write conflicts, after the enqueue
			testkit.Must(t, deposit(t.Context(), db))
		case 2: // the enqueue itself fails
			kill := bson.D{{Key: "killSessions", Value: bson.A{session.ID()}}}
			testkit.Must(t, db.Client().Database("admin").RunCommand(t.Context(), kill).Err())
		}
		if err := store.Tx(session).Append(ctx, storetest.Rows(fmt.Sprint("run", runs))); err != nil {
			return nil, err
		}
		return nil, deposit(ctx, db)
	})
	testkit.Must(t, err)
	wantBalance(t, db, 3)
	storetest.WantNext(t, store, "run3")
}

// MongoDB fails the second of two open transactions that write one document.
func TestWritersShareNoDocument(t *testing.T) {
	t.Parallel()
	db, store := newOutbox(t)
	var sessions []*driver.Session
	var ids []string
	for i := range 64 {
		sessions, ids = append(sessions, newSession(t, db)), append(ids, strconv.Itoa(i))
		testkit.Must(t, sessions[i].StartTransaction())
		testkit.Must(t, store.Tx(sessions[i]).Append(t.Context(), storetest.Rows(ids[i])))
	}
	storetest.WantNext(t, store)
	for _, session := range sessions {
		testkit.Must(t, session.CommitTransaction(t.Context()))
	}
	storetest.WantNext(t, store, ids...)
}

func TestEventNearTheDocumentLimitIsRefused(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	db, store := newOutbox(t)
	route := ferry.Route[string]{Topic: "t", MaxBytes: 8 << 20}
	plain := ferry.New(store, codec.JSON[string](), route)
	route.Fields = func(s string) (ferry.Fields, error) { return ferry.Fields{JSON: []byte(`{"copy":"` + s + `"}`)}, nil }
	typed := ferry.New(store, codec.JSON[string](), route)
	text := strings.Repeat("x", 8<<20-100)

	session := newSession(t, db)
	testkit.Must(t, session.StartTransaction())
	testkit.WantError(t, plain.Enqueue(ctx, store.Tx(session), text+text), ferry.ErrTooLarge, "limit")
	testkit.WantError(t, typed.Enqueue(ctx, store.Tx(session), "small", text), ferry.ErrTooLarge, "with its fields")
	testkit.Must(t, typed.EnqueueEvents(ctx, store.Tx(session), ferry.Event[string]{ID: "largest", Value: text[:7<<20+500<<10]}))
	testkit.Must(t, session.CommitTransaction(ctx))

	storetest.Bury(t, store, storetest.WantNext(t, store, "largest")[0])
	wantCount(t, db.Collection(events), `{"state": "dead"}`, 1)
}

func TestClientSettingsDoNotReachTheOutbox(t *testing.T) {
	t.Parallel()
	_, store := newOutbox(t, options.Client().SetReadPreference(readpref.Secondary()).
		SetBSONOptions(&options.BSONOptions{OmitEmpty: true, UseJSONStructTags: true, IntMinSize: true, UseLocalTimeZone: true}))
	storetest.Add(t, store, "a")
	sink := new(testkit.Publisher)
	testkit.Drain(t, store, sink, ferry.RelayConfig{})
	sink.Await(t, storetest.Topic, "a")
}
