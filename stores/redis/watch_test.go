package redis_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"

	driver "github.com/redis/go-redis/v9"

	"github.com/ferry-outbox/ferry-go/ferry"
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

// A pipelineLog records the size of each pipeline.
type pipelineLog struct{ testkit.Log[int] }

func (*pipelineLog) DialHook(next driver.DialHook) driver.DialHook          { return next }
func (*pipelineLog) ProcessHook(next driver.ProcessHook) driver.ProcessHook { return next }
func (l *pipelineLog) ProcessPipelineHook(next driver.ProcessPipelineHook) driver.ProcessPipelineHook {
	return func(ctx context.Context, cmds []driver.Cmder) error {
		if cmds[0].Name() == "evalsha" {
			l.Add(len(cmds))
		}
		return next(ctx, cmds)
	}
}

func TestPollsShareAPipelineAndKeepTheirOwnAnswers(t *testing.T) {
	t.Parallel()
	db, pipelines := single(t), new(pipelineLog)
	db.AddHook(pipelines)
	var stores []*redis.Store
	for range 6 {
		stores = append(stores, create(t, db, newName(t, db), redis.Config{Lanes: 1}))
	}
	const full, damaged = 2, 4
	storetest.Add(t, stores[full], "a")
	name := stores[damaged].Meta().Name
	testkit.Must(t, db.Set(t.Context(), "ferry:{"+name+"}:"+name+":meta", "junk", 0).Err())
	testkit.Eventually(t, "several polls go in one pipeline", func() bool {
		var polls sync.WaitGroup
		for i, store := range stores {
			polls.Go(func() {
				if lanes, err := store.Ready(t.Context()); err != nil || (len(lanes) > 0) != (i == full) {
					t.Errorf("outbox %d has rows in %v: %v", i, lanes, err)
				}
				if _, err := store.Lease(t.Context(), ferry.Lease{}); (err != nil) != (i == damaged) {
					t.Errorf("the leases of outbox %d: %v", i, err)
				}
			})
		}
		polls.Wait()
		return slices.ContainsFunc(pipelines.All(), func(n int) bool { return n > 1 })
	})
}

func TestOutboxesInDifferentSlotsAreWoken(t *testing.T) {
	t.Parallel()
	wakeEach(t, cluster(t), cluster(t))
}
