package mongo_test

import (
	"testing"

	driver "go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/internal/storetest"
	"github.com/ferry-outbox/ferry-go/stores/mongo"
)

func rename(t *testing.T, db *driver.Database, from, to string) {
	t.Helper()
	run(t, db.Client().Database("admin"), `{"renameCollection": "`+db.Name()+"."+from+`", "to": "`+db.Name()+"."+to+`", "dropTarget": true}`)
}

func TestRenamedCollectionIsFound(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	db, store := newOutbox(t)
	inbox, p := createInbox(t, db, "orders"), bind(db)
	storetest.Add(t, store, "a")
	wantOnce(t, db, inbox, "seen", true)
	rename(t, db, events, "moved_events")
	rename(t, db, inboxIDs, "moved_ids")
	for range 2 {
		_, err := p.Open(ctx, "orders", 0)
		testkit.WantError(t, err, ferry.ErrInvalid, `renamed to "moved_events"`)
		testkit.WantError(t, p.Migrate(ctx, "orders", 0), ferry.ErrInvalid, `renamed to "moved_events"`)
		testkit.WantError(t, p.OpenInbox(ctx, "orders"), ferry.ErrInvalid, `renamed to "moved_ids"`)
		testkit.WantError(t, p.MigrateInbox(ctx, "orders"), ferry.ErrInvalid, `renamed to "moved_ids"`)
		storetest.WantFinding(t, store, "collection", ferry.SeverityProblem, "moved_events")
		storetest.Add(t, store, "stray") // the server makes another collection
	}
	rename(t, db, "moved_events", events)
	rename(t, db, "moved_ids", inboxIDs)
	storetest.WantNext(t, reopen(t, db), "a")
	wantOnce(t, db, createInbox(t, db, "orders"), "seen", false)
}

// mongorestore makes such a copy with --nsFrom and --nsTo.
func TestOriginalBesideACopyIsNotTakenForARenamedCollection(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	db, store := newOutbox(t)
	storetest.Add(t, store, "a")
	wantOnce(t, db, createInbox(t, db, "orders"), "seen", true)
	for _, part := range []string{"events", "state", "inbox", "inbox_state"} {
		run(t, db, `{"aggregate": "ferry.orders.`+part+`", "pipeline": [{"$out": "ferry.copy.`+part+`"}], "cursor": {}}`)
	}
	storetest.WantNext(t, create(t, db, "copy", mongo.Config{}), "a")
	wantOnce(t, db, createInbox(t, db, "copy"), "seen", false)

	// A name of Ferry's kind does not make a collection another outbox's.
	from := events
	for _, to := range []string{"ferry.orders.old", "ferry.old.events"} {
		rename(t, db, from, to)
		testkit.WantError(t, mongo.Migrate(ctx, db, "orders", mongo.Config{}), ferry.ErrInvalid, `renamed to "`+to)
		from = to
	}
}

func TestDroppedCollectionIsNotTakenForAnEmptyOne(t *testing.T) {
	t.Parallel()
	db, store := newOutbox(t)
	testkit.Must(t, db.Collection(events).Drop(t.Context()))
	_, err := mongo.Open(t.Context(), db, "orders", mongo.Config{})
	testkit.WantError(t, err, ferry.ErrNotMigrated, db.Name(), events)
	storetest.WantFinding(t, store, "collection", ferry.SeverityProblem, "no collection")

	create(t, db, "orders", mongo.Config{})
	rename(t, db, events, "moved")
	storetest.WantFinding(t, store, "collection", ferry.SeverityProblem, `renamed to "moved"`)
}

func TestEventsWithoutTheirStateAreNotMigratedOver(t *testing.T) {
	t.Parallel()
	db := newDatabase(t)
	ctx, p, store := t.Context(), bind(db), create(t, db, "orders", mongo.Config{Lanes: 16})
	rows := storetest.Rows("dead", "behind", "far")
	rows[2].Lane = 12
	testkit.Must(t, store.NoTx().Append(ctx, rows))
	storetest.Bury(t, store, storetest.Claim(t, store, ferry.Claim{MaxRows: 1}).Rows[0])
	testkit.Must(t, db.Collection(state).Drop(ctx))

	_, err := p.Open(ctx, "orders", 0)
	for _, err := range []error{p.Migrate(ctx, "orders", 0), p.ResetID(ctx, "orders", 0), err} {
		testkit.WantError(t, err, ferry.ErrNotMigrated, "has its events", state, "--new-id --lanes")
	}
	testkit.WantError(t, p.ResetID(ctx, "orders", 8), ferry.ErrInvalid, "lane 12")
	testkit.Must(t, p.ResetID(ctx, "orders", 16))
	sink := new(testkit.Publisher)
	testkit.Drain(t, reopen(t, db), sink, ferry.RelayConfig{})
	sink.Want(t, storetest.Topic, "far")
	wantCount(t, db.Collection(events), `{"id": "behind", "state": "held"}`, 1)
}

func TestDiagnoseFindsEventsThatNoRelayWouldSend(t *testing.T) {
	t.Parallel()
	db, store := newOutbox(t)
	storetest.Add(t, store, "a")
	storetest.WantFinding(t, store, "collection", ferry.SeverityOK, "")
	run(t, db, `{"update": "`+events+`", "updates": [{"q": {}, "u": {"$set": {"lane": 1}}}]}`)
	storetest.WantFinding(t, store, "collection", ferry.SeverityProblem, "lane 1")
	run(t, db, `{"collMod": "`+events+`", "expireAfterSeconds": 3600}`)
	storetest.WantFinding(t, store, "collection", ferry.SeverityProblem, "TTL")
}

func TestSessionThatCannotCarryTheEventIsRefused(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	db, store := newOutbox(t)
	committed, ended, killed, foreign := newSession(t, db), newSession(t, db), newSession(t, db), newSession(t, newDatabase(t))
	sessions := []*driver.Session{committed, ended, killed, foreign}
	for _, session := range sessions {
		testkit.Must(t, session.StartTransaction())
	}
	testkit.Must(t, committed.CommitTransaction(ctx))
	ended.EndSession(ctx)
	testkit.Must(t, store.Tx(killed).Append(ctx, storetest.Rows("aborted")))
	run(t, db.Client().Database("admin"), `{"killSessions": [`+killed.ID().String()+`]}`)

	for i, mention := range []string{"no transaction", "ended session", "NoSuchTransaction", "not created by this client"} {
		testkit.WantError(t, store.Tx(sessions[i]).Append(ctx, storetest.Rows("refused")), nil, mention)
	}
	storetest.WantNext(t, store)
}
