package postgres_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/internal/storetest"
	"github.com/ferry-outbox/ferry-go/stores/postgres"
)

// tenants are outboxes on one pool. Their own methods use another, as a service would.
type tenants struct {
	t       *testing.T
	admin   *pgxpool.Pool
	app     string
	wire    wire
	writers []outbox
	relayed []outbox

	pub   testkit.Publisher
	fleet *ferry.Fleet
	polls atomic.Int64
	lost  testkit.Log[string]
}

func newTenants(t *testing.T, n, lanes int, tweaks ...func(*pgxpool.Config)) *tenants {
	s := &tenants{t: t, admin: connect(t, testkit.PostgresURL(t)), app: testkit.Name(t)}
	db := connect(t, testkit.PostgresURL(t), append(tweaks, s.wire.attach, setting("application_name", s.app))...)
	for i := range n {
		s.writers = append(s.writers, create(t, s.admin, postgres.Config{Lanes: lanes}))
		s.relayed = append(s.relayed, open(t, db, s.writers[i].cfg))
	}
	return s
}

// A countedStore is a user's wrapper, which must not keep stores from sharing.
type countedStore struct {
	*postgres.Store
	polls *atomic.Int64
}

func (c countedStore) Ready(ctx context.Context) ([]int, error) {
	defer c.polls.Add(1)
	return c.Store.Ready(ctx)
}

// start runs a fleet in which each outbox is named by its number.
func (s *tenants) start() {
	var err error
	s.fleet, err = ferry.NewFleet(&s.pub, ferry.RelayConfig{
		Logger: slog.New(slog.DiscardHandler), Hooks: []ferry.Hooks{{OnLaneLost: func(l ferry.LaneInfo) { s.lost.Add(l.Outbox) }}},
	})
	testkit.Must(s.t, err)
	for i, o := range s.relayed {
		testkit.Must(s.t, s.fleet.Add(fmt.Sprint(i), countedStore{o.Store, &s.polls}))
	}
	testkit.Go(s.t, s.fleet.Run)
	testkit.Eventually(s.t, "the fleet is healthy", func() bool { return s.fleet.Health() == nil })
}

// crowd makes the pool share its round trips, without a relay.
func (s *tenants) crowd() {
	for _, o := range s.relayed {
		_, err := o.Lease(s.t.Context(), ferry.Lease{})
		testkit.Must(s.t, err)
	}
}

func (s *tenants) connections(where string) int {
	return ask[int](s.t, s.admin, "SELECT count(*) FROM pg_stat_activity WHERE application_name = $1 AND "+where, s.app)
}

// send enqueues an event in each lane, to a topic of that name.
func (s *tenants) send(tenant int, topic string) (lanes int) {
	o := s.writers[tenant]
	for lane := range o.Meta().Lanes {
		row := newRow("e")
		row.Topic, row.Lane = topic, lane
		testkit.Must(s.t, o.NoTx().Append(s.t.Context(), []ferry.Row{row}))
	}
	return o.Meta().Lanes
}

func (s *tenants) await(topic string, n int) {
	s.t.Helper()
	testkit.Eventually(s.t, topic+" arrives", func() bool { return len(s.pub.Messages(topic)) == n })
}

func TestIdleOutboxesShareRoundTripsAndOneListener(t *testing.T) {
	t.Parallel()
	const n = 24
	s := newTenants(t, n, 2)
	s.start()
	testkit.Eventually(t, "one connection listens", func() bool { return s.connections("query LIKE 'LISTEN%'") == 1 })

	// Alone, each poll would cost three requests, with its share of the other calls.
	testkit.Eventually(t, "eight polls of each outbox take less than one request for two", func() bool {
		before := s.polls.Load()
		requests := s.wire.count(func() {
			testkit.Eventually(t, "the outboxes are polled", func() bool { return s.polls.Load() >= before+8*n })
		})
		return requests < 4*n
	})
	if got := s.connections("true"); got > 8+1 {
		t.Errorf("a pool of 8 has %d connections", got)
	}
	for i := range n {
		s.await(fmt.Sprint("t", i), s.send(i, fmt.Sprint("t", i)))
	}
	for i := range n {
		s.fleet.Remove(fmt.Sprint(i))
	}
	testkit.Eventually(t, "nothing listens", func() bool { return s.connections("query LIKE 'LISTEN%'") == 0 })
}

func TestSharedListenerWakesOnlyTheOutboxThatHasEvents(t *testing.T) {
	t.Parallel()
	s := newTenants(t, 3, 1)
	var stores []storetest.Store
	for _, o := range s.relayed {
		stores = append(stores, o.Store)
	}
	storetest.WakesOnlyItsOwn(t, stores, func(i int) { s.send(i, "t") })
}

func TestFailingOutboxesHoldUpNoOther(t *testing.T) {
	t.Parallel()
	const locked = 4 // more than the pool has connections
	s := newTenants(t, locked+4, 4, poolSize(4))
	const dropped, newer, stuck, healthy = locked, locked + 1, locked + 2, locked + 3
	s.start()
	s.await("first", s.send(healthy, "first"))

	tables, rows := begin(t, s.admin), begin(t, s.admin)
	for _, o := range s.writers[:locked] {
		_, err := tables.Exec(t.Context(), "LOCK "+o.table("events"))
		testkit.Must(t, err)
	}
	testkit.Eventually(t, "a poll meets the lock", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		_, err := s.relayed[0].Ready(ctx)
		return strings.Contains(fmt.Sprint(err), "has locked")
	})
	s.writers[dropped].exec("DROP SCHEMA SCHEMA_ CASCADE")
	s.writers[newer].exec("UPDATE SCHEMA_.orders_meta SET version = 99")
	for i, cause := range map[int]string{dropped: "not migrated", newer: "upgrade Ferry"} {
		testkit.Eventually(t, "health says "+cause, func() bool { return strings.Contains(fmt.Sprint(s.fleet.Health(fmt.Sprint(i))), cause) })
	}
	_, err := rows.Exec(t.Context(), "SELECT FROM "+s.writers[stuck].table("lanes")+" FOR UPDATE")
	testkit.Must(t, err)
	waiting := s.send(stuck, "stuck")
	testkit.Eventually(t, "a claim waits", func() bool { return s.connections("wait_event IN ('transactionid', 'tuple')") > 0 })

	s.await("second", s.send(healthy, "second"))
	if s.connections("wait_event IN ('transactionid', 'tuple')") == 0 {
		t.Error("the events arrived only after the claim had stopped waiting")
	}
	testkit.Must(t, s.fleet.Health(fmt.Sprint(healthy)))
	for _, name := range s.lost.All() {
		if name == fmt.Sprint(healthy) || name == fmt.Sprint(stuck) {
			t.Errorf("outbox %s lost a lane", name)
		}
	}

	testkit.Must(t, tables.Rollback(t.Context()))
	testkit.Must(t, rows.Rollback(t.Context()))
	s.writers[newer].exec("UPDATE SCHEMA_.orders_meta SET version = 1")
	s.await("stuck", waiting)
	s.await("later", s.send(0, "later")+s.send(newer, "later"))
}

func TestHangingClaimsLeaveOtherOutboxesAConnection(t *testing.T) {
	t.Parallel()
	s := newTenants(t, 2, 8, poolSize(4))
	s.crowd()
	gate := begin(t, s.admin)
	_, err := gate.Exec(t.Context(), "SELECT FROM "+s.writers[0].table("lanes")+" FOR UPDATE")
	testkit.Must(t, err)
	for lane := range 8 {
		testkit.Go(t, func(ctx context.Context) error { return s.relayed[0].tryClaim(ctx, ferry.Claim{Lane: lane}) })
	}
	testkit.Eventually(t, "claims wait", func() bool { return s.connections("wait_event_type = 'Lock'") >= 2 })
	s.send(1, "t")
	testkit.Must(t, testkit.Go(t, func(ctx context.Context) error { return s.relayed[1].tryClaim(ctx, ferry.Claim{MaxRows: 1}) }).Wait())
}

func TestClaimsThatALockCaughtGiveUpTheirConnections(t *testing.T) {
	t.Parallel()
	s := newTenants(t, 4, 1, poolSize(4))
	s.crowd()
	gate := begin(t, s.admin)
	var failures testkit.Log[error]
	for _, o := range s.relayed[:3] {
		batch, err := o.Load(t.Context(), 0)
		testkit.Must(t, err)
		_, err = gate.Exec(t.Context(), "LOCK "+o.table("events"))
		testkit.Must(t, err)
		testkit.Go(t, func(ctx context.Context) error {
			_, err := o.Claim(ctx, ferry.Claim{Prev: batch.Token, Token: "t", MaxRows: 1, Hold: heldCause})
			failures.Add(err)
			return nil
		})
	}
	testkit.WantError(t, failures.Await(t, 1)[0], nil, "has locked", "other outboxes need")
	testkit.Must(t, testkit.Go(t, func(ctx context.Context) error { return s.relayed[3].tryClaim(ctx, ferry.Claim{MaxRows: 1}) }).Wait())
}

func TestRoundKeepsEachOutboxsOutcomeApart(t *testing.T) {
	t.Parallel()
	s := newTenants(t, 8, 1, setting("default_transaction_isolation", "serializable"))
	const refused, slow = 3, 5
	s.writers[refused].exec("ALTER TABLE SCHEMA_.orders_leases ADD CONSTRAINT no CHECK (false)")
	s.writers[slow].exec(`CREATE FUNCTION SCHEMA_.nap() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.2); RETURN NEW; END';
		CREATE TRIGGER nap AFTER INSERT ON SCHEMA_.orders_leases FOR EACH ROW EXECUTE FUNCTION SCHEMA_.nap()`)
	s.crowd()
	for round := range 3 {
		var calls sync.WaitGroup
		for i, o := range s.relayed {
			calls.Go(func() {
				leases, err := o.Lease(t.Context(), ferry.Lease{Relay: fmt.Sprint("r", round), TTL: time.Hour, State: []byte{0, byte(i)}})
				if i == refused && !strings.Contains(fmt.Sprint(err), "check constraint") || i != refused && (len(leases) != round+1 || leases[0].State[1] != byte(i)) {
					t.Errorf("outbox %d has the leases %v: %v", i, leases, err)
				}
			})
		}
		calls.Wait()
	}
}

func TestReportsOnOneOutboxHoldUpNoPollOfAnother(t *testing.T) {
	t.Parallel()
	for text, report := range map[string]func(context.Context, outbox) error{
		"name: Counts": func(ctx context.Context, o outbox) error { _, err := o.Stats(ctx); return err },
		"name: Letters": func(ctx context.Context, o outbox) error {
			_, err := o.Letters(ctx, ferry.LetterQuery{Limit: 1})
			return err
		},
	} {
		s := newTenants(t, 2, 1)
		s.crowd()
		f := s.wire.freezeAt(text, 0)
		thaw := sync.OnceFunc(func() { close(f.thaw) })
		defer thaw()
		slow := testkit.Go(t, func(ctx context.Context) error { return report(ctx, s.relayed[0]) })
		testkit.Receive(t, "the report is under way", f.frozen)
		testkit.Must(t, testkit.Go(t, func(ctx context.Context) error { _, err := s.relayed[1].Ready(ctx); return err }).Wait())
		thaw()
		_ = slow.Wait() // on a loaded machine its round has timed out
	}
}

// slowOnce makes a tenant's lease too slow for a round, one time.
func (s *tenants) slowOnce(tenant int) (renew func(context.Context) error) {
	renew = func(ctx context.Context) error {
		_, err := s.relayed[tenant].Lease(ctx, ferry.Lease{Relay: "r", TTL: time.Hour})
		return err
	}
	s.writers[tenant].exec(`CREATE FUNCTION SCHEMA_.nap() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.15); RETURN NEW; END';
		CREATE TRIGGER nap AFTER INSERT ON SCHEMA_.orders_leases FOR EACH ROW EXECUTE FUNCTION SCHEMA_.nap()`)
	s.crowd()
	testkit.Must(s.t, renew(s.t.Context()))
	s.writers[tenant].exec("DROP FUNCTION SCHEMA_.nap CASCADE")
	return renew
}

func TestLeaseThatWasSlowOnceDoesNotWaitForOthersClaims(t *testing.T) {
	t.Parallel()
	s := newTenants(t, 2, 1, poolSize(2))
	renew, gate := s.slowOnce(1), begin(t, s.admin)
	s.writers[0].lockLane(gate, 0)
	testkit.Go(t, func(ctx context.Context) error { return s.relayed[0].tryClaim(ctx, ferry.Claim{}) })
	testkit.Eventually(t, "a claim has the only turn", func() bool { return s.connections("wait_event = 'transactionid'") == 1 })
	testkit.Must(t, testkit.Go(t, renew).Wait())
}

func TestSlowStatementWaitsForALockWithoutAConnection(t *testing.T) {
	t.Parallel()
	s := newTenants(t, 2, 1, poolSize(2))
	renew, gate := s.slowOnce(1), begin(t, s.admin)
	_, err := gate.Exec(t.Context(), "LOCK "+s.writers[1].table("leases"))
	testkit.Must(t, err)
	f := s.wire.freezeAt("name: SaveLease", 0)
	close(f.thaw)
	lease := testkit.Go(t, renew)
	testkit.Receive(t, "the lease is sent", f.frozen)
	testkit.Must(t, testkit.Go(t, func(ctx context.Context) error { return s.relayed[0].tryClaim(ctx, ferry.Claim{}) }).Wait())
	testkit.Must(t, gate.Rollback(t.Context()))
	testkit.Must(t, lease.Wait())
}

func TestEveryStatementWorksInARound(t *testing.T) {
	t.Parallel()
	for name, url := range map[string]func(testing.TB) string{"direct": testkit.PostgresURL, "pooler": testkit.PgBouncerURL} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := connect(t, url(t))
			o, other := create(t, db, postgres.Config{Lanes: 1}), create(t, db, postgres.Config{Lanes: 1})
			testkit.Status(t, other)
			testkit.Status(t, o)
			open(t, db, o.cfg).tour()
		})
	}
}
