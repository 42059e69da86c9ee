package postgres_test

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/internal/storetest"
	"github.com/ferry-outbox/ferry-go/stores/postgres"
)

func newConvoy(t *testing.T, tweaks ...func(*pgxpool.Config)) outbox {
	t.Parallel()
	return create(t, connect(t, testkit.PostgresURL(t), tweaks...), postgres.Config{Lanes: 3, NoNotify: true})
}

func (o outbox) expectConvoy(want string) {
	o.t.Helper()
	storetest.WantConvoy(o.t, o, storetest.Convoy(o.t, o, 10), want)
}

func (o outbox) lockLane(tx pgx.Tx, lane int) {
	o.t.Helper()
	_, err := tx.Exec(o.t.Context(), "SELECT FROM "+o.table("lanes")+" WHERE lane = $1 FOR UPDATE NOWAIT", lane)
	testkit.Must(o.t, err)
}

func TestConvoyIsOneRequestAndOneCommit(t *testing.T) {
	var w wire
	o := newConvoy(t, poolSize(1), w.attach)
	o.expectConvoy("-,-,-")
	storetest.AddTo(t, o, 0, "a")
	storetest.AddTo(t, o, 2, "b", "c")
	claims := storetest.Convoy(t, o, 10)
	if n := w.count(func() { storetest.WantConvoy(t, o, claims, "a,-,b c") }); n != 1 {
		t.Errorf("the convoy took %d requests", n)
	}
	if n := ask[int](t, o.db, "SELECT count(DISTINCT xmin::text) FROM "+o.table("lanes")+" WHERE turn > 0"); n != 1 {
		t.Errorf("%d transactions wrote the lanes", n)
	}
	o.expectConvoy(",-,")
	o.expectConvoy("-,-,-")
}

func TestConvoyPassesALockedLaneOrGivesUp(t *testing.T) {
	o := newConvoy(t)
	holder := begin(t, o.db)
	o.lockLane(holder, 1)
	storetest.AddTo(t, o, 0, "a")
	o.expectConvoy("a,-,-")

	storetest.AddTo(t, o, 0, "b")
	storetest.AddTo(t, o, 1, "c")
	_, err := o.ClaimAll(t.Context(), storetest.Convoy(t, o, 10))
	testkit.WantError(t, err, nil, "55P03")
	o.expect("b")
	testkit.Must(t, holder.Rollback(t.Context()))
	o.expectConvoy(",c,-")
}

func TestAuditLocksLanesInAConvoysOrder(t *testing.T) {
	o := newConvoy(t)
	o.press() // lane 0 is now last in the table
	o.exec(`INSERT INTO SCHEMA_.orders_events VALUES (1, 1, now(), 0, 'hidden', '', 't', NULL, NULL, '')`)
	o.expectConvoy("-,-,-")

	convoy := begin(t, o.db)
	o.lockLane(convoy, 0)
	audit := testkit.Go(t, func(ctx context.Context) error {
		_, err := o.db.Exec(ctx, "SELECT "+o.table("audit")+"()")
		return err
	})
	o.awaitWaiterBehind(convoy)
	o.lockLane(convoy, 1)
	testkit.Must(t, convoy.Commit(t.Context()))
	testkit.Must(t, audit.Wait())
	o.expectConvoy("hidden,-,-")
}

func TestConvoysRaiseFloorsAndHeedTheEra(t *testing.T) {
	o := newConvoy(t)
	o.expectConvoy("-,-,-") // this must leave the horizon's update due
	o.add(o.NoTx(), "a", "b")
	o.expectConvoy("a b,-,-")
	o.expectConvoy(",-,-")
	if floor := o.floor(); floor != 2 {
		t.Errorf("the floor is at %d after 2 events", floor)
	}
	o.exec("ALTER SEQUENCE SCHEMA_.orders_positions RESTART")
	o.add(o.NoTx(), "low")
	o.expectConvoy("low,-,-")
}

func TestFrozenConvoyHoldsNoLock(t *testing.T) {
	o := newConvoy(t)
	var w wire
	app := testkit.Name(t)
	stale := open(t, connect(t, testkit.PostgresURL(t), poolSize(1), w.attach, setting("application_name", app)), o.cfg)
	stale.expectConvoy("-,-,-")
	storetest.AddTo(t, o, 0, "a", "b")
	storetest.AddTo(t, o, 2, "c", "d")
	o.exec("UPDATE SCHEMA_.orders_events SET ferry_value = repeat('x', 8000000)::bytea") // more than the sockets can hold

	claims, f := storetest.Convoy(t, o, 10), w.freezeNext(0)
	thaw := sync.OnceFunc(func() { close(f.thaw) })
	defer thaw()
	call := testkit.Go(t, func(ctx context.Context) error {
		_, err := stale.ClaimAll(ctx, claims)
		return err
	})
	testkit.Eventually(t, "the server waits for the frozen relay", func() bool {
		return ask[bool](t, o.db, "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = $1 AND wait_event = 'ClientWrite')", app)
	})
	o.expectConvoy(",-,")
	thaw()
	testkit.Must(t, call.Wait())
}

func TestConvoyTakesNoHiddenLaneForAnEmptyOne(t *testing.T) {
	o := newConvoy(t)
	relay := o.as(manualGrants(t, "relay"))
	relay.expectConvoy("-,-,-")
	claims := storetest.Convoy(t, o, 10)
	o.exec("ALTER TABLE SCHEMA_.orders_lanes ENABLE ROW LEVEL SECURITY")
	_, err := relay.ClaimAll(t.Context(), claims)
	testkit.WantError(t, err, nil, "row-level security", "orders_lanes")
}

func TestConvoysStartOnceRevision0IsMigrated(t *testing.T) {
	t.Parallel()
	owner := newRevision0(t)
	var w wire
	relay := owner.as(manualGrants(t, "relay"), poolSize(1), w.attach)
	relay.add(relay.NoTx(), "a")
	claims := storetest.Convoy(t, relay, 10)
	try := func() error {
		_, err := relay.ClaimAll(t.Context(), claims)
		return err
	}
	testkit.Eventually(t, "a refusal takes no request", func() bool {
		return w.count(func() { testkit.WantError(t, try(), errors.ErrUnsupported, "Migrate") }) == 0
	})

	create(t, owner.db, owner.cfg)
	testkit.Eventually(t, "the store notices", func() bool { return !errors.Is(try(), errors.ErrUnsupported) })
	relay.expectConvoy("")
}

func TestConvoyOutOfOrderIsRefused(t *testing.T) {
	o := newConvoy(t)
	for mention, claims := range map[string][]ferry.Claim{
		"lane 0 follows lane 1": {{Lane: 1}, {Lane: 0}}, "lane 1 follows lane 1": {{Lane: 1}, {Lane: 1}}, "lane 3": {{Lane: 3}},
	} {
		_, err := o.ClaimAll(t.Context(), claims)
		testkit.WantError(t, err, ferry.ErrInvalid, mention)
	}
}
