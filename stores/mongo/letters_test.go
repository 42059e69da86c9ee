package mongo_test

import (
	"bytes"
	"context"
	"slices"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	driver "go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/internal/storetest"
	"github.com/ferry-outbox/ferry-go/stores/mongo"
)

// behindALetter makes a dead letter, and appends n events of some size on its
// key. It returns the ids of all.
func behindALetter(t *testing.T, store *mongo.Store, n, size int) []string {
	t.Helper()
	ids := numbered(n + 1)
	storetest.Add(t, store, ids[0])
	storetest.Bury(t, store, storetest.WantNext(t, store, ids[0])[0])
	value := make([]byte, size)
	for chunk := range slices.Chunk(ids[1:], min(2000, 4<<20/size)) {
		rows := storetest.Rows(chunk...)
		for i := range rows {
			rows[i].Value = value
		}
		testkit.Must(t, store.NoTx().Append(t.Context(), rows))
	}
	return ids
}

// countingResolves keeps the result of each Resolve.
type countingResolves struct {
	*mongo.Store
	t     *testing.T
	steps *testkit.Log[int]
}

func (c countingResolves) Resolve(ctx context.Context, r ferry.Resolution) (int, error) {
	n, err := c.Store.Resolve(ctx, r)
	if err != nil {
		c.t.Errorf("a step of %d letters failed: %v", len(r.Positions), err)
	}
	c.steps.Add(n)
	return n, err
}

// holdAndRedrive checks that no write moves more than most of n events.
func holdAndRedrive(t *testing.T, store *mongo.Store, n, size, most int) {
	t.Helper()
	ids := behindALetter(t, store, n, size)
	for held := 0; held < n; {
		claimed := storetest.Claim(t, store, ferry.Claim{MaxRows: 1000})
		if held += claimed.Held; claimed.Held == 0 || claimed.Held > most || len(claimed.Rows) > 0 {
			t.Fatalf("a claim held %d events and took %d, want 1 to %d and none", claimed.Held, len(claimed.Rows), most)
		}
	}
	counting := countingResolves{store, t, new(testkit.Log[int])}
	_, err := ferry.Redrive(t.Context(), counting, ferry.Selection{All: true})
	testkit.Must(t, err)
	if steps := counting.steps.All(); slices.Max(steps) > most {
		t.Errorf("the redrive's steps were %v, want at most %d each", steps, most)
	}
	sink := new(testkit.Publisher)
	testkit.Drain(t, store, sink, ferry.RelayConfig{})
	sink.Want(t, storetest.Topic, ids...)
}

func TestLargeEventsAreHeldAndRedrivenInSteps(t *testing.T) {
	t.Parallel()
	_, store := newOutbox(t)
	holdAndRedrive(t, store, 20, 500_000, 17)
}

func TestLongLargeEventsAreRedrivenWithASmallCache(t *testing.T) {
	testkit.Long(t)
	db := connect(t, testkit.StartMongo(t, 1).URL).Database("shop")
	run(t, db.Client().Database("admin"), `{"setParameter": 1, "wiredTigerEngineRuntimeConfig": "cache_size=256M"}`)
	holdAndRedrive(t, create(t, db, "orders", mongo.Config{Lanes: 1}), 700, 500_000, 17)
}

func TestBriefLettersTellTheirSizeAndShortKeys(t *testing.T) {
	t.Parallel()
	_, store := newOutbox(t)
	rows := storetest.Rows("short", "long", "tombstone")
	rows[0].Key, rows[1].Key, rows[2].Value = make([]byte, 256), make([]byte, 257), nil
	testkit.Must(t, store.NoTx().Append(t.Context(), rows))
	storetest.Bury(t, store, storetest.Claim(t, store, ferry.Claim{MaxRows: 1}).Rows[0])
	storetest.WantNext(t, store)
	letters, err := store.Letters(t.Context(), ferry.LetterQuery{Limit: 10, Brief: true})
	testkit.Must(t, err)
	for i, key := range [][]byte{rows[0].Key, nil, rows[2].Key} {
		if l := letters[i]; l.Size() != rows[i].Size() || !bytes.Equal(l.Key, key) || l.Value != nil {
			t.Errorf("%s has the size %d and a key of %d bytes, want %d and %d", l.ID, l.Size(), len(l.Key), rows[i].Size(), len(key))
		}
	}
}

// keysExamined returns how many index entries and documents the server has read.
func keysExamined(t *testing.T, db *driver.Database) int64 {
	var status struct {
		Metrics struct {
			QueryExecutor struct{ Scanned, ScannedObjects int64 }
		}
	}
	testkit.Must(t, bson.Unmarshal(run(t, db, `{"serverStatus": 1}`), &status))
	return status.Metrics.QueryExecutor.Scanned + status.Metrics.QueryExecutor.ScannedObjects
}

// wantLinearRedrive needs a server that nothing else uses.
func wantLinearRedrive(t *testing.T, db *driver.Database, store *mongo.Store, n int) {
	t.Helper()
	before := keysExamined(t, db)
	holdAndRedrive(t, store, n, 10, 1000)
	if each := (keysExamined(t, db) - before) / int64(n); each < 2 || each > 20 {
		t.Errorf("the server read %d index entries and documents for each of %d events, want 2 to 20", each, n)
	}
}

func testLinearRedrive(t *testing.T, db *driver.Database, store *mongo.Store) {
	wantLinearRedrive(t, db, store, 3000)
}

func TestLongRedriveOfManyHeldEventsIsLinear(t *testing.T) {
	testkit.Long(t)
	db := connect(t, testkit.StartMongo(t, 1).URL).Database("shop")
	wantLinearRedrive(t, db, create(t, db, "orders", mongo.Config{Lanes: 1}), 100_000)
}
