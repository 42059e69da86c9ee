package mongo_test

import (
	"context"
	"slices"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	driver "go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/internal/storetest"
	"github.com/ferry-outbox/ferry-go/stores/mongo"
)

func TestChangeStreamWakesAnotherProcess(t *testing.T) {
	t.Parallel()
	db, writer := newOutbox(t)
	var log commandLog
	watcher := reopen(t, db, log.option())
	wakes := storetest.Watch(t, watcher)
	storetest.WantWake(t, wakes, func() { storetest.Add(t, writer, "a") })

	for _, beBusy := range []func(){
		func() { storetest.Add(t, writer, make([]string, 1000)...) },
		func() { storetest.Claim(t, watcher, ferry.Claim{MaxRows: 1000}) },
	} {
		log.take()
		storetest.WantWake(t, wakes, beBusy)
		testkit.Eventually(t, "the stream is closed, and opened again", func() bool {
			_, names := log.take()
			return slices.Contains(names, "aggregate")
		})
	}
}

func TestDiagnoseFindsDamageToTheCollections(t *testing.T) {
	t.Parallel()
	db, store := newOutbox(t)
	storetest.Add(t, store, "a")
	for _, name := range []string{"format", "server", "durability", "write concern", "indexes", "positions", "wake-ups", "clone"} {
		storetest.WantFinding(t, store, name, ferry.SeverityOK, "")
	}
	run(t, db, `{"update": "`+events+`", "updates": [{"q": {}, "u": {"$set": {"pos": {"$timestamp": {"t": 4000000000, "i": 1}}}}}]}`)
	storetest.WantFinding(t, store, "positions", ferry.SeverityProblem, "would pass them")

	run(t, db, `{"dropIndexes": "`+events+`", "index": "ferry_holds"}`)
	storetest.WantFinding(t, store, "indexes", ferry.SeverityProblem, "ferry_holds")
	ttl := driver.IndexModel{Keys: bson.M{"time": 1}, Options: options.Index().SetExpireAfterSeconds(60)}
	testkit.Must(t, mongo.Migrate(t.Context(), db, "orders", mongo.Config{Indexes: []driver.IndexModel{ttl}}))
	storetest.WantFinding(t, store, "indexes", ferry.SeverityProblem, "TTL")

	testkit.Must(t, db.Drop(t.Context()))
	storetest.WantFinding(t, store, "format", ferry.SeverityProblem, "not in this database")
	_, err := store.Lease(t.Context(), ferry.Lease{})
	testkit.WantError(t, err, ferry.ErrNotMigrated)
}

// These tests change the server, and take turns on one of their own.
func TestOnAPrivateServer(t *testing.T) {
	t.Parallel()
	server := testkit.StartMongo(t, 1)
	on := func(name string, test func(*testing.T, *driver.Database, *mongo.Store)) {
		t.Run(name, func(t *testing.T) {
			db := connect(t, server.URL).Database(testkit.Name(t))
			test(t, db, create(t, db, "orders", mongo.Config{Lanes: 1}))
		})
	}
	on("PollingCoversALostChangeStream", testLostStream)
	on("InterruptedClaimGoesOn", testInterruptedClaim)
	on("ClaimsGoOnAfterACommitTimesOut", testSlowCommit)
	on("WorkDoesNotGrowWithTheBacklog", testBoundedWork)
	on("RedriveIsLinear", testLinearRedrive)
	on("WriteConcernErrorIsAFailure", testWriteConcernError)
	on("StalledCommitEndsWithItsContext", testStalledCommit)
	on("DiagnoseFindsRiskySettings", testRiskySettings)
}

// A failingWatch passes on the first error of Watch.
type failingWatch struct {
	*mongo.Store
	failed chan error
}

func (w failingWatch) Watch(ctx context.Context, wake func()) error {
	w.failed <- w.Store.Watch(ctx, wake)
	<-ctx.Done()
	return ctx.Err()
}

func testLostStream(t *testing.T, db *driver.Database, store *mongo.Store) {
	admin := db.Client().Database("admin")
	run(t, admin, `{"configureFailPoint": "failCommand", "mode": "alwaysOn", "data": {"failCommands": ["getMore"], "errorCode": 286}}`)
	defer run(t, admin, `{"configureFailPoint": "failCommand", "mode": "off"}`)

	relayed := failingWatch{store, make(chan error, 1)}
	sink := new(testkit.Publisher)
	testkit.Run(t, testkit.NewRelay(t, relayed, sink, ferry.RelayConfig{}))
	testkit.WantError(t, testkit.Receive(t, "the result", relayed.failed), nil, "ChangeStreamHistoryLost")
	storetest.Add(t, store, "a")
	sink.Await(t, storetest.Topic, "a")
	storetest.Add(t, store, "b")
	sink.Await(t, storetest.Topic, "a", "b")
}

// An operation that is running when its session is killed fails with a code
// that the driver does not count as transient.
func testInterruptedClaim(t *testing.T, db *driver.Database, store *mongo.Store) {
	admin := db.Client().Database("admin")
	for i := range 4 {
		command, code := []string{"update", "commitTransaction"}[i%2], []string{"11601", "251"}[i/2]
		storetest.WantNext(t, store)
		storetest.Add(t, store, command)
		before := run(t, admin, `{"configureFailPoint": "failCommand", "mode": {"times": 1}, "data": {"failCommands": ["`+command+`"], "errorLabels": [], "errorCode": `+code+`}}`)
		storetest.WantNext(t, store, command)
		if after := run(t, admin, `{"configureFailPoint": "failCommand", "mode": "off"}`); after.Lookup("count").Equal(before.Lookup("count")) {
			t.Errorf("%s was not interrupted", command)
		}
	}
}

func testSlowCommit(t *testing.T, db *driver.Database, store *mongo.Store) {
	storetest.Add(t, store, "a", "b")
	storetest.Claim(t, store, ferry.Claim{MaxRows: 1})
	run(t, db.Client().Database("admin"), `{"configureFailPoint": "failCommand", "mode": {"times": 1}, "data": {"failCommands": ["commitTransaction"], "errorCode": 50}}`)
	_, err := store.Claim(t.Context(), storetest.Following(t, store, ferry.Claim{Landed: true, MaxRows: 1}))
	testkit.WantError(t, err, nil, "MaxTimeMSExpired")
	storetest.WantNext(t, store, "b")
}

func testBoundedWork(t *testing.T, db *driver.Database, store *mongo.Store) {
	// 2,000 letters hold one key. Behind them, half the backlog is on that key.
	rows := storetest.Rows(make([]string, 6000)...)
	for i := 2000; i < len(rows); i += 2 {
		rows[i].Group = int64(i)
	}
	testkit.Must(t, store.NoTx().Append(t.Context(), rows))
	storetest.Bury(t, store, storetest.Claim(t, store, ferry.Claim{MaxRows: 1}).Rows[0])
	storetest.Claim(t, store, ferry.Claim{MaxRows: 2100})

	run(t, db, `{"profile": 2}`)
	if claimed := storetest.Claim(t, store, ferry.Claim{Landed: true, MaxRows: 100}); claimed.Held != 50 || len(claimed.Rows) != 50 {
		t.Fatalf("claimed %d rows and held %d, want 50 of each", len(claimed.Rows), claimed.Held)
	}
	_, err := store.Ready(t.Context())
	testkit.Must(t, err)
	run(t, db, `{"profile": 0}`)

	profile := db.Collection("system.profile")
	wantCount(t, profile, `{"ns": "`+db.Name()+"."+events+`", "planSummary": {"$exists": true}}`, 6)
	var unbounded int64
	if version := run(t, db, `{"buildInfo": 1}`).Lookup("version").StringValue(); version[:2] == "6." {
		unbounded = 1 // the search for the holding letter, a limit that the manual states
	}
	wantCount(t, profile, `{"$or": [{"keysExamined": {"$gt": 200}}, {"docsExamined": {"$gt": 200}}]}`, unbounded)
}

func testRiskySettings(t *testing.T, db *driver.Database, store *mongo.Store) {
	admin := db.Client().Database("admin")
	run(t, admin, `{"setDefaultRWConcern": 1, "defaultWriteConcern": {"w": 1}}`)
	storetest.WantFinding(t, store, "write concern", ferry.SeverityWarning, "not majority")

	var config bson.M
	testkit.Must(t, run(t, admin, `{"replSetGetConfig": 1}`).Lookup("config").Unmarshal(&config))
	config["writeConcernMajorityJournalDefault"] = false
	delete(config, "term")
	config["version"] = config["version"].(int32) + 1
	testkit.Must(t, admin.RunCommand(t.Context(), bson.D{{Key: "replSetReconfig", Value: config}}).Err())
	storetest.Add(t, store, "a") // until a write, majority reads wait for the new configuration
	storetest.WantFinding(t, store, "durability", ferry.SeverityProblem, "journal")
}
