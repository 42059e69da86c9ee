package redis_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	driver "github.com/redis/go-redis/v9"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/internal/storetest"
	"github.com/ferry-outbox/ferry-go/stores/redis"
)

// noLuaNumbers is a hook that makes a script fail if it gives a command a Lua
// number, which each version of Redis spells in its own way.
type noLuaNumbers struct{}

const refuseNumbers = `
local server = redis
local redis = setmetatable({ call = function(command, ...)
  for _, arg in ipairs({ ... }) do
    if type(arg) == 'number' then error(command .. ' was given the Lua number ' .. arg) end
  end
  return server.call(command, ...)
end }, { __index = server })
`

func (noLuaNumbers) DialHook(next driver.DialHook) driver.DialHook { return next }

func (noLuaNumbers) ProcessPipelineHook(next driver.ProcessPipelineHook) driver.ProcessPipelineHook {
	return next
}

func (noLuaNumbers) ProcessHook(next driver.ProcessHook) driver.ProcessHook {
	return func(ctx context.Context, cmd driver.Cmder) error {
		switch args := cmd.Args(); cmd.Name() {
		case "evalsha":
			return driver.ErrNoScript
		case "eval":
			args[1] = strings.Replace(args[1].(string), "\n", refuseNumbers, 1) // after the line of flags
		}
		return next(ctx, cmd)
	}
}

func laneKey(store *redis.Store, part string) string {
	return fmt.Sprintf("ferry:{%s}:%[1]s:0:%s", store.Meta().Name, part)
}

func letterPositions(t *testing.T, store *redis.Store, lane int) (positions []uint64) {
	t.Helper()
	letters, err := store.Letters(t.Context(), ferry.LetterQuery{Lane: lane, Limit: 1000})
	testkit.Must(t, err)
	for _, letter := range letters {
		positions = append(positions, letter.Pos)
	}
	return positions
}

// Redis 7.2.4 spells multiples of 100,000,000 with an exponent, and Lua itself
// rounds numbers of more than 14 digits.
func TestEveryPositionIsExact(t *testing.T) {
	ctx, admin, db := t.Context(), single(t), single(t)
	db.AddHook(noLuaNumbers{})
	testkit.WantError(t, db.Eval(ctx, "\nreturn redis.call('ECHO', 1)", nil).Err(), nil, "the Lua number 1")

	for _, round := range []uint64{1e8, 11e8, 1 << 32, 1e14, 1e15, 1<<53 - 10} {
		// In turn, the round position is that of a row ahead of a letter, of a
		// dead letter, of a held one, and of the last row delivered.
		for head := round - 4; head < round; head++ {
			store := create(t, db, newName(t, admin), redis.Config{Lanes: 1})
			testkit.Must(t, db.HSet(ctx, laneKey(store, "state"), "head", head).Err())
			storetest.Add(t, store, "ahead", "dead", "held")
			storetest.Bury(t, store, storetest.Claim(t, store, ferry.Claim{MaxRows: 2}).Rows[1])
			storetest.WantNext(t, store, "ahead")
			if batch, err := store.Load(ctx, 0); err != nil || !slices.Equal(batch.Positions, []uint64{head + 1}) {
				t.Fatalf("after %d, the open batch is %v (%v)", head, batch.Positions, err)
			}
			storetest.WantNext(t, store)
			if got := letterPositions(t, store, 0); !slices.Equal(got, []uint64{head + 2, head + 3}) {
				t.Fatalf("after %d, the letters are at %v", head, got)
			}
			_, err := ferry.Redrive(ctx, store, ferry.Selection{All: true})
			testkit.Must(t, err)
			storetest.Add(t, store, "last")
			testkit.Status(t, store)
			if rows := storetest.Claim(t, store, ferry.Claim{MaxRows: math.MaxInt}).Rows; len(rows) != 3 || rows[2].Pos != head+4 {
				t.Fatalf("after %d, the batch is %+v", head, rows)
			}
			storetest.WantNext(t, store)
			storetest.WantNext(t, store)
			if keys := keysOf(t, admin, store.Meta().Name); len(keys) != 2 {
				t.Fatalf("after %d, the keys are %q, want only meta and state", head, keys)
			}
		}
	}

	name := newName(t, admin)
	store, inbox := create(t, db, name, redis.Config{}), createInbox(t, db, name)
	_, leaseErr := store.Lease(ctx, ferry.Lease{Relay: "r", TTL: 1e11})
	wantOnce(t, inbox, "id", increment(), true)
	_, purgeErr := inbox.Purge(ctx, 0)
	testkit.Must(t, errors.Join(leaseErr, purgeErr, redis.ResetID(ctx, db, name, redis.Config{})))
}

// exponents.tsv is what the first release stored on Redis 7.2.4. It has:
//
//   - in lane 0, the dead letter s1 at 1e+8, and the held s2;
//   - in lane 1, an open batch of f1, at 1.1e+9, and f2, around the dead letter d1;
//   - in lane 2, the head 2e+8, and an open batch of o2.
func TestPositionsWithExponentsAreDelivered(t *testing.T) {
	db := single(t)
	for _, migrated := range []bool{false, true} {
		for _, landed := range []bool{false, true} {
			t.Run(fmt.Sprintf("Migrated=%t,Landed=%t", migrated, landed), func(t *testing.T) {
				cfg := redis.Config{HashTag: loadFixture(t, db, "exponents")}
				if migrated {
					testkit.Must(t, redis.Migrate(t.Context(), db, "orders", cfg))
				}
				store, err := redis.Open(t.Context(), db, "orders", cfg)
				testkit.Must(t, err)
				if got := letterPositions(t, store, 0); !slices.Equal(got, []uint64{1e8, 1e8 + 1}) {
					t.Fatalf("the letters are at %v", got)
				}
				_, err = ferry.Redrive(t.Context(), store, ferry.Selection{Topic: "stuck"})
				testkit.Must(t, err)

				sink, flowing, other := new(testkit.Publisher), []string{"f1", "f2"}, []string{"o2"}
				if landed {
					sink.Receipts, flowing, other = map[string]string{"frozen-1": "token-4", "frozen-2": "token-6"}, nil, nil
				}
				testkit.Drain(t, store, sink, ferry.RelayConfig{})
				sink.Want(t, "stuck", "s1", "s2")
				sink.Want(t, "flowing", flowing...)
				sink.Want(t, "other", other...)
			})
		}
	}
}

func TestRowWithAnExponentCanBeBuriedAndDiscarded(t *testing.T) {
	db := single(t)
	tag := loadFixture(t, db, "exponents")
	store, err := redis.Open(t.Context(), db, "orders", redis.Config{HashTag: tag})
	testkit.Must(t, err)
	storetest.Bury(t, store, ferry.Row{Lane: 1, Pos: 11e8})
	if n, err := store.Resolve(t.Context(), ferry.Resolution{Lane: 1, Positions: []uint64{11e8, 11e8 + 1}, Discard: true}); n != 2 || err != nil {
		t.Fatalf("discarded %d letters (%v), want 2", n, err)
	}
	if left := slices.DeleteFunc(keysOf(t, db, tag), func(key string) bool { return !strings.Contains(key, ":1:") }); len(left) != 2 {
		t.Errorf("the lane has the keys %q, want only queue and state", left)
	}
}

// A copy that is made key by key can have a lane's letters without the head
// that goes with them.
func TestLaneWhosePositionsWentBackWaitsForResetID(t *testing.T) {
	ctx, db := t.Context(), single(t)
	store, _ := newOutbox(t, db)
	storetest.Add(t, store, "a", "b")
	storetest.WantNext(t, store, "a", "b")
	storetest.Add(t, store, "dead")
	storetest.Bury(t, store, storetest.WantNext(t, store, "dead")[0])
	testkit.Must(t, db.HSet(ctx, laneKey(store, "state"), "head", 0).Err())
	storetest.Add(t, store, "behind")

	_, err := store.Load(ctx, 0)
	testkit.WantError(t, err, nil, "set back", "--new-id")
	storetest.WantFinding(t, store, "positions", ferry.SeverityProblem, "set back")

	testkit.Must(t, redis.ResetID(ctx, db, store.Meta().Name, redis.Config{}))
	store = create(t, db, store.Meta().Name, redis.Config{})
	storetest.WantFinding(t, store, "positions", ferry.SeverityOK, "")
	storetest.WantNext(t, store)
	_, err = ferry.Redrive(ctx, store, ferry.Selection{All: true})
	testkit.Must(t, err)
	storetest.WantNext(t, store, "dead", "behind")
}
