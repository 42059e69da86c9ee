package redis_test

import (
	"strings"
	"testing"

	driver "github.com/redis/go-redis/v9"

	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/internal/storetest"
	"github.com/ferry-outbox/ferry-go/stores/redis"
)

func wakeEach(t *testing.T, relays, writers driver.UniversalClient) {
	var watched, written []storetest.Store
	for range 5 {
		name := newName(t, writers)
		written = append(written, create(t, writers, name, redis.Config{}))
		watched = append(watched, create(t, relays, name, redis.Config{}))
	}
	storetest.WakesOnlyItsOwn(t, watched, func(i int) { storetest.Add(t, written[i], "a") })
}

func TestOutboxesShareOneSubscription(t *testing.T) {
	t.Parallel()
	name := testkit.Name(t)
	db := connect(t, testkit.RedisURL(t), func(o *driver.Options) { o.ClientName = name })
	wakeEach(t, db, single(t))
	testkit.Eventually(t, "one connection subscribes", func() bool {
		return strings.Count(db.Do(t.Context(), "CLIENT", "LIST", "TYPE", "pubsub").String(), "name="+name+" ") == 1
	})
}

func TestOutboxesInDifferentSlotsAreWoken(t *testing.T) {
	t.Parallel()
	wakeEach(t, cluster(t), cluster(t))
}
