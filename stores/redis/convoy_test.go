package redis_test

import (
	"slices"
	"strings"
	"testing"

	driver "github.com/redis/go-redis/v9"

	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/internal/storetest"
	"github.com/ferry-outbox/ferry-go/stores/redis"
)

// namesOf is commandsOf without the arguments.
func namesOf(t *testing.T, db *driver.Client, fn func()) (names []string) {
	t.Helper()
	for _, args := range commandsOf(t, db, fn) {
		if args[0] != "slowlog" {
			names = append(names, args[0])
		}
	}
	return names
}

func TestConvoyScriptDoesLittleAndEndsSoon(t *testing.T) {
	_, db, _ := private(t, logEverything...)
	store := create(t, db, "convoy", redis.Config{Lanes: 2})
	claims := storetest.Convoy(t, store, 1000)
	idle := func() { storetest.WantConvoy(t, store, claims, "-,-") }
	idle() // loads the script
	if names := namesOf(t, db, idle); !slices.Equal(names, []string{"EXISTS", "HMGET", "EXISTS", "HMGET", "evalsha"}) {
		t.Errorf("a convoy of empty lanes ran %q", names)
	}

	storetest.Add(t, store, "dead")
	storetest.Bury(t, store, storetest.WantNext(t, store, "dead")[0])
	storetest.Add(t, store, make([]string, 1000)...)
	storetest.AddTo(t, store, 1, "a")
	claims = storetest.Convoy(t, store, 1000)
	names := namesOf(t, db, func() { storetest.WantConvoy(t, store, claims, ",a") })
	if scripts := strings.Count(strings.Join(names, " "), "evalsha"); scripts != 2 {
		t.Errorf("the convoy took %d scripts, want the second lane in one of its own", scripts)
	}
}

func TestConvoyOfEveryLaneFetchesItsLargeBatches(t *testing.T) {
	everywhere(t, func(t *testing.T, db driver.UniversalClient) {
		store, many := create(t, db, newName(t, db), redis.Config{Lanes: 256}), slices.Repeat([]string{"a"}, 150)
		storetest.AddTo(t, store, 0, many...)
		storetest.AddTo(t, store, 255, "b")
		storetest.WantConvoy(t, store, storetest.Convoy(t, store, 1000), strings.Join(many, " ")+strings.Repeat(",-", 254)+",b")
	})
}

func TestConvoyChecksItsRightsBeforeItWrites(t *testing.T) {
	_, db, store := private(t)
	storetest.Add(t, store, "a", "b")
	storetest.WantConvoy(t, store, storetest.Convoy(t, store, 1), "a")
	claims := storetest.Convoy(t, store, 1)
	testkit.Must(t, db.ACLSetUser(t.Context(), "default", "-hset").Err())
	_, err := store.ClaimAll(t.Context(), claims)
	testkit.WantError(t, err, nil, "may not run HSET")
	testkit.Must(t, db.ACLSetUser(t.Context(), "default", "+hset").Err())
	storetest.WantConvoy(t, store, claims, "b")
}
