package redis_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	driver "github.com/redis/go-redis/v9"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/internal/storetest"
	"github.com/ferry-outbox/ferry-go/stores/redis"
)

func TestEnqueueJoinsMultiExec(t *testing.T) {
	everywhere(t, func(t *testing.T, db driver.UniversalClient) {
		store, key := newOutbox(t, db)
		pipe := db.TxPipeline()
		testkit.Must(t, deposit(t.Context(), store, pipe, key, "discarded"))
		storetest.WantNext(t, store)
		pipe.Discard()

		testkit.Must(t, commitDeposit(t, db, store, key, "a"))
		wantValue(t, db, key, "1")
		storetest.WantNext(t, store, "a")
	})
}

func TestEnqueueSharesTheFateOfWatch(t *testing.T) {
	everywhere(t, func(t *testing.T, db driver.UniversalClient) {
		ctx := t.Context()
		store, key := newOutbox(t, db)
		err := db.Watch(ctx, func(tx *driver.Tx) error {
			testkit.Must(t, db.Set(ctx, key, 10, 0).Err())
			return commitDeposit(t, tx, store, key, "lost-the-race")
		}, key)
		testkit.WantError(t, err, driver.TxFailedErr)

		// Neither other writers nor a relay disturb a watch.
		testkit.Must(t, db.Watch(ctx, func(tx *driver.Tx) error {
			storetest.Add(t, store, "other")
			storetest.WantNext(t, store, "other")
			return commitDeposit(t, tx, store, key, "a")
		}, key))
		wantValue(t, db, key, "11")
		storetest.WantNext(t, store, "a")
	})
}

func TestEnqueueOutsideMultiIsRefused(t *testing.T) {
	everywhere(t, func(t *testing.T, db driver.UniversalClient) {
		store, key := newOutbox(t, db)
		refused := func(pipe driver.Pipeliner) error {
			testkit.WantError(t, store.Tx(pipe).Append(t.Context(), storetest.Rows("a")), ferry.ErrInvalid, "TxPipeline")
			return nil
		}
		testkit.Must(t, refused(nil))
		testkit.Must(t, refused((*driver.Pipeline)(nil)))
		_, err := db.Pipelined(t.Context(), refused)
		testkit.Must(t, err)
		testkit.Must(t, db.Watch(t.Context(), func(tx *driver.Tx) error {
			_, err := tx.Pipelined(t.Context(), refused)
			return err
		}, key))
		storetest.WantNext(t, store)
	})
}

// A tracedPipeline stands for an application's wrapper.
type tracedPipeline struct{ driver.Pipeliner }

// The calls are direct, so that the compiler may inline them.
func TestOnlyTransactionsOfEachClientAreAccepted(t *testing.T) {
	ctx, client := t.Context(), connect(t, testkit.RedisURL(t))
	store, key := newOutbox(t, client)
	try := func(name string, plain, tx driver.Pipeliner) {
		t.Helper()
		if err := store.Tx(plain).Append(ctx, storetest.Rows("a")); !errors.Is(err, ferry.ErrInvalid) || plain.Len() != 0 {
			t.Errorf("the plain pipeline of %s got %d commands (%v)", name, plain.Len(), err)
		}
		if err := store.Tx(tx).Append(ctx, storetest.Rows("a")); err != nil || tx.Len() != 1 {
			t.Errorf("the transaction of %s got %d commands (%v)", name, tx.Len(), err)
		}
	}
	try("a client", client.Pipeline(), client.TxPipeline())
	try("a wrapper", tracedPipeline{client.Pipeline()}, tracedPipeline{client.TxPipeline()})
	testkit.Must(t, client.Watch(ctx, func(tx *driver.Tx) error {
		try("Watch", tx.Pipeline(), tx.TxPipeline())
		return nil
	}, key))
	conn := client.Conn()
	defer conn.Close()
	try("a connection", conn.Pipeline(), conn.TxPipeline())
	nodes := cluster(t).(*driver.ClusterClient)
	try("a cluster", nodes.Pipeline(), nodes.TxPipeline())
	for _, duplex := range []bool{false, true} {
		auto, err := connect(t, testkit.RedisURL(t)).AutoPipelineWithOptions(&driver.AutoPipelineOptions{FullDuplex: duplex})
		testkit.Must(t, err)
		try(fmt.Sprint("an AutoPipeliner with FullDuplex ", duplex), auto.Pipeline(), auto.TxPipeline())
	}
}

func TestFailedCommandDoesNotUndoTheEvent(t *testing.T) {
	db := single(t)
	store, key := newOutbox(t, db)
	testkit.Must(t, db.Set(t.Context(), key, "text", 0).Err())
	testkit.WantError(t, commitDeposit(t, db, store, key, "a"), nil, "not an integer")
	storetest.WantNext(t, store, "a")
}

func TestEnqueueNeedsNoScript(t *testing.T) {
	_, db, store := private(t)
	storetest.WantNext(t, store)
	testkit.Must(t, db.ScriptFlush(t.Context()).Err())
	testkit.Must(t, commitDeposit(t, db, store, "balance", "a"))
	wantValue(t, db, "balance", "1")
	storetest.WantNext(t, store, "a")
}

func TestClusterRefusesAKeyOfAnotherSlot(t *testing.T) {
	db := cluster(t)
	tag, other := newName(t, db), newName(t, db)
	for db.ClusterKeySlot(t.Context(), tag).Val() == db.ClusterKeySlot(t.Context(), other).Val() {
		other = newName(t, db)
	}
	store := create(t, db, "orders", redis.Config{Lanes: 1, HashTag: tag})
	near, far := "account:{"+tag+"}", "account:{"+other+"}"

	testkit.WantError(t, commitDeposit(t, db, store, far, "far"), driver.ErrCrossSlot, "same slot")
	err := db.Watch(t.Context(), func(tx *driver.Tx) error { return commitDeposit(t, tx, store, far, "watched") }, far)
	if !driver.IsExecAbortError(err) && !driver.HasErrorPrefix(err, "CROSSSLOT") {
		t.Fatalf("under Watch, got %v; want the server's refusal", err)
	}
	testkit.Must(t, commitDeposit(t, db, store, near, "near"))
	wantValue(t, db, far, "")
	wantValue(t, db, near, "1")
	storetest.WantNext(t, store, "near")
}

func TestFullServerRefusesEnqueuesAndStillDrains(t *testing.T) {
	ctx := t.Context()
	_, db, store := private(t)
	backlog := append([]string{"a", "b", "c"}, slices.Repeat([]string{"more"}, 200)...)
	storetest.Add(t, store, backlog...)
	testkit.Must(t, db.ConfigSet(ctx, "maxmemory", "1").Err())
	testkit.Must(t, db.ScriptFlush(ctx).Err())

	testkit.WantError(t, commitDeposit(t, db, store, "balance", "refused"), nil, "EXECABORT")
	testkit.WantError(t, store.NoTx().Append(ctx, storetest.Rows("refused")), nil, "OOM")
	wantValue(t, db, "balance", "")

	restarted, err := redis.Open(ctx, db, "orders", redis.Config{})
	testkit.Must(t, err)
	storetest.WantFinding(t, restarted, "memory", ferry.SeverityProblem, "enqueues fail")
	storetest.Bury(t, restarted, storetest.WantNext(t, restarted, backlog...)[1])
	sink := new(testkit.Publisher)
	testkit.Drain(t, restarted, sink, ferry.RelayConfig{})
	_, err = ferry.Redrive(ctx, restarted, ferry.Selection{All: true})
	testkit.Must(t, err)
	testkit.Drain(t, restarted, sink, ferry.RelayConfig{})
	sink.Await(t, storetest.Topic, backlog...)
}
