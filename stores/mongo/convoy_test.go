package mongo_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/event"
	driver "go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/internal/storetest"
	"github.com/ferry-outbox/ferry-go/stores/mongo"
)

// newConvoy returns an outbox of four lanes, of which all but the second have an open batch.
func newConvoy(t *testing.T, opts ...*options.ClientOptions) (*driver.Database, *mongo.Store) {
	t.Parallel()
	db := newDatabase(t, opts...)
	store := create(t, db, "orders", mongo.Config{Lanes: 4})
	for _, lane := range []int{0, 2, 3} {
		storetest.AddTo(t, store, lane, "a")
	}
	storetest.WantConvoy(t, store, storetest.Convoy(t, store, 10), "a,-,a,a")
	return db, store
}

func TestSteadyConvoyTakesTheRoundTripsOfOneClaim(t *testing.T) {
	var log commandLog
	db, store := newConvoy(t, log.option())
	trip := func(want string, wantNames ...string) []bson.Raw {
		t.Helper()
		claims := storetest.Convoy(t, store, 10)
		log.take()
		storetest.WantConvoy(t, store, claims, want)
		commands, names := log.take()
		if !slices.Equal(names, wantNames) {
			t.Fatalf("the convoy sent %q, want %q", names, wantNames)
		}
		return commands
	}
	storetest.AddTo(t, store, 3, "b", "c")
	storetest.AddTo(t, store, 0, "d")
	find := trip("d,-,,b c", "delete", "find", "update", "commitTransaction")[1]
	trip(",-,-,", "delete", "find", "update", "commitTransaction")
	trip("-,-,-,-", "find", "abortTransaction")

	plan := run(t, db, `{"explain": {"find": "`+events+`", "filter": `+find.Lookup("filter").String()+`, "sort": `+find.Lookup("sort").String()+
		`, "hint": `+find.Lookup("hint").String()+`}}`).Lookup("queryPlanner", "winningPlan").String()
	if !strings.Contains(plan, `"IXSCAN"`) || strings.Contains(plan, `"SORT"`) {
		t.Errorf("the index does not give the convoy its order: %s", plan)
	}
}

func TestConvoyReadsOnPastAFullBatch(t *testing.T) {
	_, store := newConvoy(t)
	storetest.AddTo(t, store, 0, "b", "c", "d", "e")
	storetest.AddTo(t, store, 1, "f", "g")
	storetest.AddTo(t, store, 2, "h", "i")
	storetest.AddTo(t, store, 3, "j")
	storetest.WantConvoy(t, store, storetest.Convoy(t, store, 3), "b c d,f g,h i,j")
}

func TestLargeConvoyTakesSeveralTransactions(t *testing.T) {
	var log commandLog
	_, store := newConvoy(t, log.option())
	claims := storetest.Convoy(t, store, 0)
	for lane := range claims {
		claims[lane].Add = storetest.Rows("large")
		claims[lane].Add[0].Lane, claims[lane].Add[0].Value = lane, make([]byte, 5<<20)
		claims[lane].MaxBytes = 1 << 20
	}
	log.take()
	storetest.WantConvoy(t, store, claims, ",,,")
	if _, names := log.take(); strings.Count(strings.Join(names, " "), "commitTransaction") != 2 {
		t.Errorf("a convoy that adds 20 MiB sent %q", names)
	}
	storetest.WantConvoy(t, store, storetest.Convoy(t, store, 10), "large,large,large,large")
}

func TestFrozenConvoyBlocksNoneOfItsLanes(t *testing.T) {
	var armed atomic.Bool
	frozen, thawed := make(chan struct{}), make(chan struct{})
	thaw := sync.OnceFunc(func() { close(thawed) })
	defer thaw()
	db, first := newConvoy(t, onCommand(func(e *event.CommandStartedEvent) {
		if e.CommandName == "commitTransaction" && armed.CompareAndSwap(true, false) {
			close(frozen)
			<-thawed
		}
	}))
	stale, results := storetest.Convoy(t, first, 10), []ferry.ClaimResult(nil)
	armed.Store(true)
	call := testkit.Go(t, func(ctx context.Context) (err error) {
		results, err = first.ClaimAll(ctx, stale)
		return err
	})
	testkit.Receive(t, "the convoy is frozen", frozen)

	ctx, cancel := context.WithTimeout(t.Context(), 45*time.Second) // the server would wait 60
	defer cancel()
	var log commandLog
	successor := reopen(t, db, log.option())
	_, err := successor.Claim(ctx, storetest.Following(t, successor, ferry.Claim{Lane: 3, Landed: true}))
	testkit.Must(t, err)
	if _, names := log.take(); !slices.Contains(names, "killSessions") {
		t.Errorf("the frozen convoy was not in the way: %q", names)
	}
	thaw()
	testkit.Must(t, call.Wait())
	testkit.Must(t, results[0].Err)
	testkit.WantError(t, results[3].Err, ferry.ErrConflict, "lane 3")
}

func TestConvoyGivesUpOnALaneThatStaysLocked(t *testing.T) {
	db, store := newConvoy(t)
	holder := newSession(t, db)
	testkit.Must(t, holder.StartTransaction())
	_, err := db.Collection("ferry.orders.state").UpdateByID(driver.NewSessionContext(t.Context(), holder), "lane/2", bson.M{"$inc": bson.M{"revision": 1}})
	testkit.Must(t, err)
	_, err = store.ClaimAll(t.Context(), storetest.Convoy(t, store, 10))
	testkit.WantError(t, err, nil, "WriteConflict")
	storetest.WantNext(t, store)
}
