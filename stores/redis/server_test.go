package redis_test

import (
	"strings"
	"testing"
	"time"

	driver "github.com/redis/go-redis/v9"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/internal/testkit/servers"
	"github.com/ferry-outbox/ferry-go/stores/internal/storetest"
	"github.com/ferry-outbox/ferry-go/stores/redis"
)

func TestAppendWakesAnotherProcess(t *testing.T) {
	everywhere(t, func(t *testing.T, db driver.UniversalClient) {
		writer, key := newOutbox(t, db)
		wakes := storetest.Watch(t, create(t, db, writer.Meta().Name, redis.Config{}))
		storetest.WantWake(t, wakes, func() { testkit.Must(t, commitDeposit(t, db, writer, key, "a")) })
	})
}

func TestKilledServerKeepsWhatItAcknowledged(t *testing.T) {
	server, db, store := private(t)
	storetest.Add(t, store, "a", "b", "c")
	storetest.Claim(t, store, ferry.Claim{MaxRows: 1})
	storetest.Claim(t, store, ferry.Claim{Landed: true, MaxRows: 1})
	server.Kill()
	server.Start()
	testkit.Must(t, commitDeposit(t, db, store, "balance", "d"))
	storetest.WantNext(t, store, "c", "d")
}

func TestRelayFollowsASentinelFailover(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	replica, site := testkit.StartRedis(t), privateSite(t)
	process, err := site.RedisSentinel(ctx)
	testkit.Must(t, err)
	watcher := driver.NewSentinelClient(&driver.Options{Addr: process.Addr})
	defer watcher.Close()
	db := closing(t, driver.NewFailoverClient(&driver.FailoverOptions{MasterName: servers.SentinelMaster, SentinelAddrs: []string{process.Addr}}))
	store := create(t, db, "orders", redis.Config{Lanes: 1})

	master, err := watcher.GetMasterAddrByName(ctx, servers.SentinelMaster).Result()
	testkit.Must(t, err)
	follower := connect(t, replica.URL)
	testkit.Must(t, db.ConfigSet(ctx, "repl-diskless-sync-delay", "0").Err())
	testkit.Must(t, follower.Do(ctx, "replicaof", master[0], master[1]).Err())

	storetest.Add(t, store, "a", "b")
	storetest.Bury(t, store, storetest.WantNext(t, store, "a", "b")[1])
	sink := new(testkit.Publisher)
	testkit.Run(t, testkit.NewRelay(t, store, sink, ferry.RelayConfig{}))
	sink.Await(t, storetest.Topic, "a")
	awaitSettled(t, store)
	testkit.Must(t, db.Set(ctx, "settled", 1, 0).Err())
	testkit.Eventually(t, "the replica has caught up", func() bool { return follower.Get(ctx, "settled").Err() == nil })
	storetest.WantFinding(t, store, "replication", ferry.SeverityWarning, "asynchronously")
	onReplica, err := redis.Open(ctx, follower, "orders", redis.Config{})
	testkit.Must(t, err)
	storetest.WantFinding(t, onReplica, "replication", ferry.SeverityProblem, "is a replica")

	// Sentinel looks for replicas every ten seconds, and when it starts to watch.
	testkit.Must(t, watcher.Remove(ctx, servers.SentinelMaster).Err())
	testkit.Must(t, watcher.Monitor(ctx, servers.SentinelMaster, master[0], master[1], "1").Err())
	testkit.Eventually(t, "Sentinel starts a failover", func() bool { return watcher.Failover(ctx, servers.SentinelMaster).Err() == nil })
	testkit.Eventually(t, "the client has moved", func() bool {
		return strings.HasSuffix(replica.Addr, ":"+db.ConfigGet(ctx, "port").Val()["port"])
	})
	testkit.Must(t, commitDeposit(t, db, store, "balance", "c"))
	_, err = ferry.Redrive(ctx, store, ferry.Selection{All: true})
	testkit.Must(t, err)
	sink.Await(t, storetest.Topic, "a", "b", "c")
	wantValue(t, follower, "balance", "1")
}

func TestDiagnosePassesADurableServer(t *testing.T) {
	everywhere(t, func(t *testing.T, db driver.UniversalClient) {
		store, _ := newOutbox(t, db)
		for _, name := range []string{"format", "revision", "rights", "positions", "durability", "replication", "eviction", "memory", "expiry", "wake-ups", "clone"} {
			storetest.WantFinding(t, store, name, ferry.SeverityOK, "")
		}
	})
}

func TestDiagnoseFindsRiskySettings(t *testing.T) {
	ctx := t.Context()
	_, db, store := private(t)
	for _, tc := range []struct {
		setting, value string
		severity       ferry.Severity
		mention        string
	}{
		{"no-appendfsync-on-rewrite", "yes", ferry.SeverityProblem, "rewrite"},
		{"appendfsync", "everysec", ferry.SeverityProblem, "everysec"},
		{"appendfsync", "no", ferry.SeverityProblem, `"no"`},
		{"appendonly", "no", ferry.SeverityProblem, "no append-only file"},
	} {
		testkit.Must(t, db.ConfigSet(ctx, tc.setting, tc.value).Err())
		storetest.WantFinding(t, store, "durability", tc.severity, tc.mention)
	}

	storetest.Add(t, store, "a")
	testkit.Must(t, db.Expire(ctx, "ferry:{orders}:orders:0:queue", time.Hour).Err())
	storetest.WantFinding(t, store, "expiry", ferry.SeverityProblem, "0:queue")

	testkit.Must(t, db.FlushAll(ctx).Err())
	storetest.WantFinding(t, store, "format", ferry.SeverityProblem, "no key")
	_, err := store.Lease(ctx, ferry.Lease{})
	testkit.WantError(t, err, ferry.ErrNotMigrated, "no key")
}
