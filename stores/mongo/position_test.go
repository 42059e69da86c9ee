package mongo_test

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/event"
	driver "go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/internal/storetest"
	"github.com/ferry-outbox/ferry-go/stores/mongo"
)

func numbered(n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = strconv.Itoa(i)
	}
	return ids
}

// setPositions moves the events with those ids to the year 2096, as if they came from
// a server whose time is ahead. An event's id is its count within the second.
func setPositions(t *testing.T, db *driver.Database, ids []string) {
	t.Helper()
	cursor, err := db.Collection(events).Find(t.Context(), bson.M{"id": bson.M{"$in": ids}})
	testkit.Must(t, err)
	var docs []bson.M
	testkit.Must(t, cursor.All(t.Context(), &docs))
	var updates []driver.WriteModel
	for _, doc := range docs {
		n, err := strconv.Atoi(doc["id"].(string))
		testkit.Must(t, err)
		pos := bson.Timestamp{T: 4_000_000_000, I: uint32(n)}
		updates = append(updates, driver.NewUpdateOneModel().SetFilter(bson.M{"_id": doc["_id"]}).SetUpdate(bson.M{"$set": bson.M{"pos": pos}}))
	}
	_, err = db.Collection(events).BulkWrite(t.Context(), updates)
	testkit.Must(t, err)
}

func TestPositionsAheadOfTheClockStopARelayUntilTheIDIsReset(t *testing.T) {
	t.Parallel()
	db, store := newOutbox(t)
	ids := numbered(1300)
	storetest.Add(t, store, ids...)
	_, err := store.Lease(t.Context(), ferry.Lease{Relay: "original", TTL: time.Hour, State: []byte(`{"v":1,"lanes":{"0":""}}`)})
	testkit.Must(t, err)
	setPositions(t, db, ids[1:])
	open := storetest.Following(t, store, ferry.Claim{Writer: "writer", MaxRows: 3})
	_, err = store.Claim(t.Context(), open)
	testkit.Must(t, err)

	sink := &testkit.Publisher{Receipts: map[string]string{"writer": open.Token}}
	restored := reopen(t, db)
	testkit.WantError(t, testkit.Go(t, testkit.NewRelay(t, restored, sink, ferry.RelayConfig{}).Run).Wait(), ferry.ErrNotMigrated, "2096", "--new-id")
	if status := testkit.Status(t, restored); status.Pending != len(ids) {
		t.Errorf("%d events are pending, want %d", status.Pending, len(ids))
	}

	// The first attempt is cut short after one step.
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var commits atomic.Int64
	cut := connect(t, testkit.MongoURL(t), onCommand(func(e *event.CommandStartedEvent) {
		if e.CommandName == "commitTransaction" && commits.Add(1) == 1 {
			cancel()
		}
	}))
	testkit.WantError(t, mongo.ResetID(ctx, cut.Database(db.Name()), "orders", mongo.Config{}), context.Canceled)
	storetest.WantFinding(t, restored, "positions", ferry.SeverityProblem, "would pass them")
	testkit.Must(t, mongo.ResetID(t.Context(), db, "orders", mongo.Config{}))

	restored = reopen(t, db)
	storetest.WantFinding(t, restored, "positions", ferry.SeverityOK, "")
	storetest.Add(t, restored, "new")
	testkit.Drain(t, restored, sink, ferry.RelayConfig{})
	sink.Want(t, storetest.Topic, append(ids[3:], "new")...)
}

func TestLetterFromAheadOfTheClockHoldsNewEvents(t *testing.T) {
	t.Parallel()
	db, store := newOutbox(t)
	storetest.Add(t, store, "1")
	setPositions(t, db, []string{"1"})
	storetest.Bury(t, store, storetest.WantNext(t, store, "1")[0])
	testkit.Must(t, mongo.ResetID(t.Context(), db, "orders", mongo.Config{}))
	store = reopen(t, db)
	storetest.Add(t, store, "new")
	storetest.WantNext(t, store)
	_, err := ferry.Redrive(t.Context(), store, ferry.Selection{All: true})
	testkit.Must(t, err)
	storetest.WantNext(t, store, "1", "new")
}

func TestEventThatSharesAPositionIsNotDeletedUnsent(t *testing.T) {
	t.Parallel()
	db, store := newOutbox(t)
	storetest.Add(t, store, "1", "01")
	setPositions(t, db, []string{"1", "01"})
	storetest.Claim(t, store, ferry.Claim{MaxRows: 1})
	_, err := store.Claim(t.Context(), storetest.Following(t, store, ferry.Claim{Landed: true}))
	testkit.WantError(t, err, nil, "2 events have the 1 positions")
	wantCount(t, db.Collection(events), `{}`, 2)
}
