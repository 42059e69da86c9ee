package redis_test

import (
	"context"
	"testing"

	driver "github.com/redis/go-redis/v9"

	"github.com/ferry-outbox/ferry-go/internal/testenv"
	"github.com/ferry-outbox/ferry-go/stores/redis"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func closing[C driver.UniversalClient](t *testing.T, db C) C {
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func connect(t *testing.T, url string, changes ...func(*driver.Options)) *driver.Client {
	t.Helper()
	opts, err := driver.ParseURL(url)
	check(t, err)
	for _, change := range changes {
		change(opts)
	}
	return closing(t, driver.NewClient(opts))
}

func single(t *testing.T) driver.UniversalClient { return connect(t, testenv.RedisURL(t)) }

func cluster(t *testing.T) driver.UniversalClient {
	return closing(t, driver.NewClusterClient(&driver.ClusterOptions{Addrs: testenv.RedisClusterAddrs(t)}))
}

func sentinel(t *testing.T) driver.UniversalClient {
	master, sentinels := testenv.RedisSentinel(t)
	return closing(t, driver.NewFailoverClient(&driver.FailoverOptions{MasterName: master, SentinelAddrs: sentinels}))
}

// newName returns a name, and deletes the keys that have it as their hash tag
// when the test ends.
func newName(t *testing.T, db driver.UniversalClient) string {
	name := testenv.Name(t)
	t.Cleanup(func() {
		ctx := context.Background()
		if keys := keysOf(t, db, name); len(keys) > 0 {
			check(t, db.Unlink(ctx, keys...).Err())
		}
	})
	return name
}

func keysOf(t *testing.T, db driver.UniversalClient, tag string) []string {
	t.Helper()
	keys, err := db.Eval(context.Background(), `return redis.call('KEYS', '*' .. KEYS[1] .. '*')`, []string{"{" + tag + "}"}).StringSlice()
	check(t, err)
	return keys
}

func create(t *testing.T, db driver.UniversalClient, name string, cfg redis.Config) *redis.Store {
	t.Helper()
	check(t, redis.Migrate(t.Context(), db, name, cfg))
	store, err := redis.Open(t.Context(), db, name, cfg)
	check(t, err)
	return store
}

func createInbox(t *testing.T, db driver.UniversalClient, name string) *redis.Inbox {
	t.Helper()
	check(t, redis.MigrateInbox(t.Context(), db, name, redis.InboxConfig{}))
	inbox, err := redis.OpenInbox(t.Context(), db, name, redis.InboxConfig{})
	check(t, err)
	return inbox
}
