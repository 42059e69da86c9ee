package redis_test

import (
	"context"
	"io"
	"strings"
	"testing"

	driver "github.com/redis/go-redis/v9"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/internal/storetest"
	"github.com/ferry-outbox/ferry-go/stores/redis"
)

// lossily runs a test with a client whose replies can be lost.
func lossily(t *testing.T, test func(*testing.T, driver.UniversalClient, *storetest.Network)) {
	t.Run("Single", func(t *testing.T) {
		network := new(storetest.Network)
		test(t, connect(t, testkit.RedisURL(t), func(o *driver.Options) { o.Dialer = network.DialContext }), network)
	})
	t.Run("Cluster", func(t *testing.T) {
		network := new(storetest.Network)
		opts := &driver.ClusterOptions{Addrs: testkit.RedisClusterAddrs(t), Dialer: network.DialContext}
		test(t, closing(t, driver.NewClusterClient(opts)), network)
	})
}

func TestLostReplyDoesNotRepeatAnEnqueue(t *testing.T) {
	lossily(t, func(t *testing.T, db driver.UniversalClient, network *storetest.Network) {
		store, key := newOutbox(t, db)
		network.LoseReply(t, "rpush", func() { testkit.WantError(t, commitDeposit(t, db, store, key, "a"), io.EOF, "") })
		network.LoseReply(t, "rpush", func() {
			testkit.WantError(t, store.NoTx().Append(t.Context(), storetest.Rows("b")), io.EOF)
		})
		wantValue(t, db, key, "1")
		storetest.WantNext(t, store, "a", "b")
	})
}

func TestResentScriptsChangeNothing(t *testing.T) {
	lossily(t, func(t *testing.T, db driver.UniversalClient, network *storetest.Network) {
		ctx := t.Context()
		store, _ := newOutbox(t, db)
		storetest.Add(t, store, "a", "b", "c")
		storetest.Claim(t, store, ferry.Claim{MaxRows: 1})

		claim := storetest.Following(t, store, ferry.Claim{Landed: true, MaxRows: 1})
		network.LoseReply(t, claim.Token, func() {
			_, err := store.Claim(ctx, claim)
			testkit.WantError(t, err, ferry.ErrConflict)
		})
		b := storetest.Claim(t, store, ferry.Claim{MaxRows: 1}).Rows[0]
		storetest.Bury(t, store, b)

		_, err := store.Resolve(ctx, ferry.Resolution{}) // loads the script
		testkit.Must(t, err)
		network.LoseReply(t, ":causes", func() {
			if found, err := store.Resolve(ctx, ferry.Resolution{Positions: []uint64{b.Pos}}); found != 1 || err != nil {
				t.Errorf("redrove %d letters (%v), want 1", found, err)
			}
		})
		storetest.WantNext(t, store, "b", "c")
	})
}

// sendTwice is a hook that sends each of a lane's scripts twice, and calls a function in between.
type sendTwice func()

func (sendTwice) DialHook(next driver.DialHook) driver.DialHook { return next }

func (sendTwice) ProcessPipelineHook(next driver.ProcessPipelineHook) driver.ProcessPipelineHook {
	return next
}

func (fn sendTwice) ProcessHook(next driver.ProcessHook) driver.ProcessHook {
	return func(ctx context.Context, cmd driver.Cmder) error {
		if err := next(ctx, cmd); err != nil || !strings.Contains(cmd.String(), ":causes") {
			return err
		}
		fn()
		return next(ctx, cmd)
	}
}

func TestResolveResentAfterOthersKeepsItsResult(t *testing.T) {
	ctx, db := t.Context(), single(t)
	other, _ := newOutbox(t, single(t))
	store := create(t, db, other.Meta().Name, redis.Config{})
	storetest.Add(t, other, "a")
	row := storetest.WantNext(t, other, "a")[0]
	storetest.Bury(t, other, row)

	resent := false
	db.AddHook(sendTwice(func() {
		for range 50 {
			_, err := other.Resolve(ctx, ferry.Resolution{Positions: []uint64{row.Pos}})
			testkit.Must(t, err)
		}
		resent = true
	}))
	if found, err := store.Resolve(ctx, ferry.Resolution{Positions: []uint64{row.Pos}}); found != 1 || err != nil || !resent {
		t.Errorf("redrove %d letters (%v), want 1; resent: %t", found, err, resent)
	}
}

func TestLostReplyDoesNotRepeatAHandler(t *testing.T) {
	lossily(t, func(t *testing.T, db driver.UniversalClient, network *storetest.Network) {
		store, key := newOutbox(t, db)
		inbox := createInbox(t, db, store.Meta().Name)
		network.LoseReply(t, "incr", func() {
			_, err := inbox.Once(t.Context(), "id", increment(key))
			testkit.WantError(t, err, io.EOF)
		})
		wantOnce(t, inbox, "id", increment(key), false)
		wantValue(t, db, key, "1")
	})
}

// A new connection would have no watch, and so nothing to stop the second effect.
func TestHandlerCannotCommitAfterLosingItsConnection(t *testing.T) {
	lossily(t, func(t *testing.T, db driver.UniversalClient, network *storetest.Network) {
		store, key := newOutbox(t, db)
		inbox := createInbox(t, db, store.Meta().Name)
		ran, err := inbox.Once(t.Context(), "id", func(ctx context.Context, tx *driver.Tx, pipe driver.Pipeliner) error {
			network.LoseReply(t, key, func() { tx.Get(ctx, key) })
			wantOnce(t, inbox, "id", increment(key), true)
			return pipe.Incr(ctx, key).Err()
		})
		if ran || err == nil {
			t.Errorf("got %t and %v, want an error", ran, err)
		}
		wantValue(t, db, key, "1")
	})
}
