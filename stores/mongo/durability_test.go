package mongo_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	driver "go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/internal/storetest"
	"github.com/ferry-outbox/ferry-go/stores/mongo"
)

func weakClient(w int) *options.ClientOptions {
	return options.Client().SetWriteConcern(&writeconcern.WriteConcern{W: w}).SetReadPreference(readpref.Secondary())
}

// The server has no secondary, so a read that followed the client would fail.
func TestEveryWriteWaitsForAMajorityWhateverTheClientSays(t *testing.T) {
	t.Parallel()
	var log commandLog
	exercise(t, connect(t, testkit.MongoURL(t), weakClient(1), log.option()).Database(newDatabase(t).Name()))
	seen := map[string]bool{}
	commands, names := log.take()
	for i, name := range names {
		isWrite := slices.Contains([]string{"create", "createIndexes", "insert", "update", "delete", "findAndModify"}, name)
		if name == "commitTransaction" || isWrite && commands[i].Lookup("autocommit").IsZero() {
			if seen[name] = true; commands[i].Lookup("writeConcern", "w").String() != `"majority"` {
				t.Errorf("sent %v", commands[i])
			}
		}
	}
	if len(seen) < 5 {
		t.Errorf("saw only %v", seen)
	}
}

// everyWrite returns the calls that report a durable write.
func everyWrite(t *testing.T, db *driver.Database, store *mongo.Store) map[string]func(context.Context) error {
	inbox := createInbox(t, db, "orders")
	wantOnce(t, db, inbox, "seen", true)
	storetest.WantNext(t, store)
	once := func(id string) func(context.Context) error {
		return func(ctx context.Context) error {
			_, err := inbox.Once(ctx, id, func(context.Context, *driver.Session) error { return nil })
			return err
		}
	}
	return map[string]func(context.Context) error{
		"Append one": func(ctx context.Context) error { return store.NoTx().Append(ctx, storetest.Rows("a")) },
		"Append two": func(ctx context.Context) error { return store.NoTx().Append(ctx, storetest.Rows("b", "c")) },
		"Claim": func(ctx context.Context) error {
			_, err := store.Claim(ctx, storetest.Following(t, store, ferry.Claim{MaxRows: 1}))
			return err
		},
		"ClaimAll": func(ctx context.Context) error {
			_, err := store.ClaimAll(ctx, []ferry.Claim{storetest.Following(t, store, ferry.Claim{Add: storetest.Rows("d")})})
			return err
		},
		"Resolve": func(ctx context.Context) error {
			_, err := store.Resolve(ctx, ferry.Resolution{Positions: []uint64{1}})
			return err
		},
		"Purge": func(ctx context.Context) error {
			_, err := inbox.Purge(ctx, time.Hour)
			return err
		},
		"Once": once("new"), "Once again": once("seen"),
		"Migrate":      func(ctx context.Context) error { return mongo.Migrate(ctx, db, "orders", someValidator) },
		"MigrateInbox": func(ctx context.Context) error { return mongo.MigrateInbox(ctx, db, "orders", mongo.InboxConfig{}) },
		"ResetID":      func(ctx context.Context) error { return mongo.ResetID(ctx, db, "orders", mongo.Config{}) },
	}
}

// The server applies each write, and then says that it is not replicated.
func testWriteConcernError(t *testing.T, db *driver.Database, store *mongo.Store) {
	writes, admin := everyWrite(t, db, store), db.Client().Database("admin")
	run(t, admin, `{"configureFailPoint": "failCommand", "mode": "alwaysOn", "data": {"failCommands": ["insert", "update", "delete", "createIndexes", "commitTransaction"],
		"writeConcernError": {"code": 100, "errmsg": "not replicated"}}}`)
	defer run(t, admin, `{"configureFailPoint": "failCommand", "mode": "off"}`)
	for name, write := range writes {
		t.Run(name, func(t *testing.T) { testkit.WantError(t, write(t.Context()), nil, "not replicated") })
	}
}

// A commit waits like this while the replica set has no majority.
func testStalledCommit(t *testing.T, db *driver.Database, store *mongo.Store) {
	writes, admin := everyWrite(t, db, store), db.Client().Database("admin")
	before := run(t, admin, `{"configureFailPoint": "hangBeforeCommitingTxn", "mode": "alwaysOn"}`).Lookup("count").AsInt64()
	defer run(t, admin, `{"configureFailPoint": "hangBeforeCommitingTxn", "mode": "off"}`)
	var calls []*testkit.Task
	for _, name := range []string{"Append two", "Once", "Claim"} {
		calls = append(calls, testkit.Go(t, writes[name]))
	}
	run(t, admin, fmt.Sprintf(`{"waitForFailPoint": "hangBeforeCommitingTxn", "timesEntered": %d, "maxTimeMS": 90000}`, before+3))
	for _, call := range calls {
		call.Cancel()
	}
	for _, call := range calls {
		testkit.WantError(t, call.Wait(), context.Canceled)
	}
}

// A firstCommitLost is a dialer, and its connection, on which the first commit gets no answer.
type firstCommitLost struct {
	net.Conn
	commits *atomic.Int64
}

func (c firstCommitLost) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	return firstCommitLost{conn, c.commits}, err
}

func (c firstCommitLost) Write(b []byte) (int, error) {
	if bytes.Contains(b, []byte("commitTransaction")) && c.commits.Add(1) == 1 {
		return len(b), nil
	}
	return c.Conn.Write(b)
}

func TestCommitEndsWithTheClientsTimeout(t *testing.T) {
	t.Parallel()
	db, _ := newOutbox(t)
	testkit.Stretch(t, time.Second, func(limit time.Duration) error {
		var commits atomic.Int64
		hasty := connect(t, testkit.MongoURL(t), options.Client().SetTimeout(limit).SetDialer(firstCommitLost{commits: &commits})).Database(db.Name())
		store, err := mongo.Open(t.Context(), hasty, "orders", mongo.Config{})
		if err == nil {
			err = store.NoTx().Append(t.Context(), storetest.Rows("a", "b"))
		}
		if err != nil && commits.Load() == 0 {
			return err
		}
		if !driver.IsTimeout(err) || commits.Load() != 1 {
			t.Errorf("the enqueue returned %v after %d commits, want a timeout after one", err, commits.Load())
		}
		return nil
	})
}

func TestLongReplicaSet(t *testing.T) {
	testkit.Long(t)
	set := testkit.StartMongo(t, 3)
	direct := func(node *testkit.Server) *driver.Client {
		return connect(t, "mongodb://"+node.Addr+"/?directConnection=true")
	}

	t.Run("NothingIsReportedDoneWithoutAMajority", func(t *testing.T) {
		db := connect(t, set.URL, weakClient(1)).Database("lagging")
		writes := everyWrite(t, db, create(t, db, "orders", mongo.Config{Lanes: 1}))
		primary := set.Primary()
		for _, node := range set.Nodes {
			if admin := direct(node).Database("admin"); node != primary {
				run(t, admin, `{"fsync": 1, "lock": true}`)
				defer run(t, admin, `{"fsyncUnlock": 1}`)
			}
		}
		_, err := db.Collection("other").InsertOne(t.Context(), bson.M{})
		testkit.Must(t, err) // w: 1 does not wait
		for name, write := range writes {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			err := testkit.Go(t, func(context.Context) error { return write(ctx) }).Wait()
			// The server may give up first, and IsTimeout misses that in a bulk write's concern.
			const maxTimeMSExpired = 50
			refusal, _ := errors.AsType[driver.ServerError](err)
			expired := refusal != nil && refusal.HasErrorCode(maxTimeMSExpired)
			if err == nil || !expired && !driver.IsTimeout(err) && ctx.Err() == nil {
				t.Errorf("%s returned %v, want a timeout", name, err)
			}
			cancel()
		}
	})

	t.Run("RelayFollowsThePrimary", func(t *testing.T) {
		store := create(t, connect(t, set.URL).Database("shop"), "orders", mongo.Config{Lanes: 1})
		tied, err := mongo.Open(t.Context(), direct(set.Primary()).Database("shop"), "orders", mongo.Config{})
		testkit.Must(t, err)
		sink := new(testkit.Publisher)
		testkit.Run(t, testkit.NewRelay(t, store, sink, ferry.RelayConfig{}))
		storetest.Add(t, store, "a")
		sink.Await(t, storetest.Topic, "a")
		set.StepDown() // the old primary keeps its connections
		storetest.Add(t, store, "b")
		sink.Await(t, storetest.Topic, "a", "b")
		storetest.WantFinding(t, tied, "server", ferry.SeverityProblem, "not the primary")
	})
}

func TestLongLeaseDoesNotQueueBehindSlowCommits(t *testing.T) {
	testkit.Long(t)
	server := testkit.StartMongo(t, 1)
	store := create(t, connect(t, server.URL, options.Client().SetMaxPoolSize(10)).Database("shop"), "orders", mongo.Config{Lanes: 256})
	rows := storetest.Rows(numbered(512)...)
	for i := range rows {
		rows[i].Lane = i % 256
	}
	testkit.Must(t, store.NoTx().Append(t.Context(), rows))
	run(t, connect(t, server.URL).Database("admin"), `{"configureFailPoint": "failCommand", "mode": "alwaysOn",
		"data": {"failCommands": ["commitTransaction"], "blockConnection": true, "blockTimeMS": 150}}`)
	sink := new(testkit.Publisher)
	testkit.Drain(t, store, sink, ferry.RelayConfig{BatchSize: 1, Lease: 3 * time.Second})
	if opens, sent := len(sink.Opens()), len(sink.Messages(storetest.Topic)); opens != 256 || sent != len(rows) {
		t.Errorf("the relay took a lane %d times and sent %d events, want 256 and %d", opens, sent, len(rows))
	}
}
