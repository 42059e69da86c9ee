package redis_test

import (
	"context"
	"errors"
	"testing"

	driver "github.com/redis/go-redis/v9"

	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/internal/storetest"
	"github.com/ferry-outbox/ferry-go/stores/redis"
)

func closing[C driver.UniversalClient](t *testing.T, db C) C {
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func connect(t *testing.T, url string, changes ...func(*driver.Options)) *driver.Client {
	t.Helper()
	opts, err := driver.ParseURL(url)
	testkit.Must(t, err)
	for _, change := range changes {
		change(opts)
	}
	return closing(t, driver.NewClient(opts))
}

func single(t *testing.T) driver.UniversalClient { return connect(t, testkit.RedisURL(t)) }

func cluster(t *testing.T) driver.UniversalClient {
	return closing(t, driver.NewClusterClient(&driver.ClusterOptions{Addrs: testkit.RedisClusterAddrs(t)}))
}

func sentinel(t *testing.T) driver.UniversalClient {
	master, sentinels := testkit.RedisSentinel(t)
	return closing(t, driver.NewFailoverClient(&driver.FailoverOptions{MasterName: master, SentinelAddrs: sentinels}))
}

// newName returns a name, and deletes the keys that have it as their hash tag
// when the test ends.
func newName(t *testing.T, db driver.UniversalClient) string {
	name := testkit.Name(t)
	t.Cleanup(func() {
		ctx := context.Background()
		if keys := keysOf(t, db, name); len(keys) > 0 {
			testkit.Must(t, db.Unlink(ctx, keys...).Err())
		}
	})
	return name
}

func keysOf(t *testing.T, db driver.UniversalClient, tag string) []string {
	t.Helper()
	keys, err := db.Eval(context.Background(), `return redis.call('KEYS', '*' .. KEYS[1] .. '*')`, []string{"{" + tag + "}"}).StringSlice()
	testkit.Must(t, err)
	return keys
}

func create(t *testing.T, db driver.UniversalClient, name string, cfg redis.Config) *redis.Store {
	t.Helper()
	testkit.Must(t, redis.Migrate(t.Context(), db, name, cfg))
	store, err := redis.Open(t.Context(), db, name, cfg)
	testkit.Must(t, err)
	return store
}

func createInbox(t *testing.T, db driver.UniversalClient, name string) *redis.Inbox {
	t.Helper()
	testkit.Must(t, redis.MigrateInbox(t.Context(), db, name, redis.InboxConfig{}))
	inbox, err := redis.OpenInbox(t.Context(), db, name, redis.InboxConfig{})
	testkit.Must(t, err)
	return inbox
}

// newOutbox returns an outbox of one lane, and a key in its hash slot.
func newOutbox(t *testing.T, db driver.UniversalClient) (store *redis.Store, key string) {
	t.Helper()
	name := newName(t, db)
	return create(t, db, name, redis.Config{Lanes: 1}), "{" + name + "}:balance"
}

// private returns a client of a server that the test may change, and an outbox
// of one lane on it.
func private(t *testing.T, args ...string) (*testkit.Database, *driver.Client, *redis.Store) {
	t.Helper()
	server := testkit.StartRedis(t, args...)
	db := connect(t, server.URL)
	return server, db, create(t, db, "orders", redis.Config{Lanes: 1})
}

// everywhere runs a test on each kind of deployment.
func everywhere(t *testing.T, test func(*testing.T, driver.UniversalClient)) {
	t.Run("Single", func(t *testing.T) { test(t, single(t)) })
	t.Run("Sentinel", func(t *testing.T) { test(t, sentinel(t)) })
	t.Run("Cluster", func(t *testing.T) { test(t, cluster(t)) })
}

// deposit queues a business write and its event.
func deposit(ctx context.Context, store *redis.Store, pipe driver.Pipeliner, key, id string) error {
	pipe.Incr(ctx, key)
	return store.Tx(pipe).Append(ctx, storetest.Rows(id))
}

// commitDeposit runs deposit in a transaction.
func commitDeposit(t *testing.T, db driver.Cmdable, store *redis.Store, key, id string) error {
	_, err := db.TxPipelined(t.Context(), func(pipe driver.Pipeliner) error { return deposit(t.Context(), store, pipe, key, id) })
	return err
}

// wantValue takes a missing key for the empty string.
func wantValue(t *testing.T, db driver.Cmdable, key, want string) {
	t.Helper()
	if got, err := db.Get(t.Context(), key).Result(); got != want || err != nil && !errors.Is(err, driver.Nil) {
		t.Fatalf("%s is %q (%v), want %q", key, got, err, want)
	}
}
