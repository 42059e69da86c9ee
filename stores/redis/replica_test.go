package redis_test

import (
	"context"
	"net"
	"slices"
	"sync/atomic"
	"testing"

	driver "github.com/redis/go-redis/v9"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/internal/storetest"
	"github.com/ferry-outbox/ferry-go/stores/redis"
)

// A switchover is two servers behind one address, as a DNS name gives.
type switchover struct {
	former, next *testkit.Database
	moved        atomic.Bool
}

func (s *switchover) connect(t *testing.T) *driver.Client {
	return connect(t, s.former.URL, func(o *driver.Options) {
		o.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
			if s.moved.Load() {
				addr = s.next.Addr
			}
			return new(net.Dialer).DialContext(ctx, network, addr)
		}
	})
}

// move copies the data to the next server, and moves the address. The former
// keeps its connections, as a replica that never hears from its master.
func (s *switchover) move(t *testing.T) {
	ctx, former, next := t.Context(), connect(t, s.former.URL), connect(t, s.next.URL)
	testkit.Must(t, next.ACLSetUser(ctx, "default", "-psync", "-sync").Err())
	host, port, err := net.SplitHostPort(s.next.Addr)
	testkit.Must(t, err)
	testkit.Must(t, former.Do(ctx, "replicaof", host, port).Err())
	for _, key := range former.Keys(ctx, "*").Val() {
		testkit.Must(t, next.Restore(ctx, key, 0, former.Dump(ctx, key).Val()).Err())
	}
	s.moved.Store(true)
}

func newSwitchover(t *testing.T) *switchover {
	return &switchover{former: testkit.StartRedis(t), next: testkit.StartRedis(t)}
}

// Each use has a client of its own, so that no other's error can move it.
func TestEveryCallLeavesAMasterThatTurnedReplica(t *testing.T) {
	t.Parallel()
	ctx, servers := t.Context(), newSwitchover(t)
	type outbox struct {
		db    *driver.Client
		store *redis.Store // of db
		inbox *redis.Inbox // of db
		fresh *redis.Store // of a client that has only known the next server
	}
	succeeds := func(t *testing.T, call func() error) {
		testkit.Eventually(t, "the call succeeds", func() bool { return call() == nil })
	}
	uses := map[string]func(*testing.T, outbox){
		"Tx": func(t *testing.T, o outbox) {
			succeeds(t, func() error { return commitDeposit(t, o.db, o.store, "balance", "a") })
			storetest.WantNext(t, o.fresh, "a")
		},
		"TxInWatch": func(t *testing.T, o outbox) {
			succeeds(t, func() error {
				return o.db.Watch(ctx, func(tx *driver.Tx) error { return commitDeposit(t, tx, o.store, "balance", "a") }, "balance")
			})
			storetest.WantNext(t, o.fresh, "a")
		},
		"NoTx": func(t *testing.T, o outbox) {
			succeeds(t, func() error { return o.store.NoTx().Append(ctx, storetest.Rows("a")) })
			storetest.WantNext(t, o.fresh, "a")
		},
		"Once": func(t *testing.T, o outbox) {
			succeeds(t, func() error {
				_, err := o.inbox.Once(ctx, "id", increment("handled"))
				return err
			})
			wantValue(t, connect(t, servers.next.URL), "handled", "1")
		},
		"Ready": func(t *testing.T, o outbox) {
			storetest.Add(t, o.fresh, "a")
			if ready, err := o.store.Ready(ctx); len(ready) != 1 || err != nil {
				t.Errorf("the ready lanes are %v (%v), want one", ready, err)
			}
		},
		"Stats": func(t *testing.T, o outbox) {
			storetest.Add(t, o.fresh, "a")
			if stats, err := o.store.Stats(ctx); err != nil || stats[0].Pending != 1 {
				t.Errorf("the stats are %+v (%v), want one pending", stats, err)
			}
		},
		"Letters": func(t *testing.T, o outbox) {
			storetest.Add(t, o.fresh, "a")
			storetest.Bury(t, o.fresh, storetest.WantNext(t, o.fresh, "a")[0])
			if got := letterPositions(t, o.store, 0); len(got) != 1 {
				t.Errorf("the letters are at %v, want one", got)
			}
		},
		"LargeBatch": func(t *testing.T, o outbox) {
			ids := slices.Repeat([]string{"a"}, 200)
			storetest.Add(t, o.fresh, ids...)
			storetest.WantNext(t, o.store, ids...)
		},
	}
	outboxes := map[string]outbox{}
	for use := range uses {
		db, name := servers.connect(t), testkit.Name(t)
		outboxes[use] = outbox{db: db, store: create(t, db, name, redis.Config{Lanes: 1}), inbox: createInbox(t, db, name)}
		// Leave two connections in the main pool, and one in that of pipelines.
		testkit.Must(t, db.Watch(ctx, func(*driver.Tx) error { return db.Ping(ctx).Err() }, "balance"))
		_, err := db.Pipelined(ctx, func(pipe driver.Pipeliner) error { return pipe.Ping(ctx).Err() })
		testkit.Must(t, err)
	}
	servers.move(t)
	for use, test := range uses {
		t.Run(use, func(t *testing.T) {
			t.Parallel()
			o := outboxes[use]
			o.fresh = create(t, connect(t, servers.next.URL), o.store.Meta().Name, redis.Config{})
			test(t, o)
		})
	}
}

func TestLongWakeUpsFollowAMovedAddress(t *testing.T) {
	testkit.Long(t)
	t.Parallel()
	servers := newSwitchover(t)
	store, sink := create(t, servers.connect(t), "orders", redis.Config{}), new(testkit.Publisher)
	listens := func(server *testkit.Database) {
		const channel = "ferry:{orders}:orders:wake"
		db := connect(t, server.URL)
		testkit.Eventually(t, "the relay listens", func() bool { return db.PubSubShardNumSub(t.Context(), channel).Val()[channel] == 1 })
	}
	testkit.Run(t, testkit.NewRelay(t, store, sink, ferry.RelayConfig{}))
	listens(servers.former)
	servers.move(t)
	listens(servers.next)
	storetest.Add(t, create(t, servers.connect(t), "orders", redis.Config{}), "a")
	sink.Await(t, storetest.Topic, "a")
}
