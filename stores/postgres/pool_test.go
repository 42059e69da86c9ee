package postgres_test

import (
	"context"
	"fmt"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/postgres"
)

// A movingAddress leads to one database, and once moved to a copy of it. The
// connections to the first stay open, and turn read-only.
type movingAddress struct {
	t        *testing.T
	from, to string
	moved    atomic.Bool
}

func (a *movingAddress) attach(cfg *pgxpool.Config) {
	to, err := url.Parse(a.to)
	testkit.Must(a.t, err)
	cfg.BeforeConnect = func(_ context.Context, conn *pgx.ConnConfig) error {
		if a.moved.Load() {
			conn.Database = to.Path[1:]
		}
		return nil
	}
	cfg.PrepareConn = func(ctx context.Context, conn *pgx.Conn) (_ bool, err error) {
		if a.moved.Load() && conn.Config().Database != to.Path[1:] {
			_, err = conn.Exec(ctx, "SET default_transaction_read_only = on")
		}
		return err == nil, err
	}
}

func TestRelayAndInboxLeaveAServerThatTurnedReadOnly(t *testing.T) {
	t.Parallel()
	address := &movingAddress{t: t, from: newDatabase(t), to: newDatabase(t)}
	cfg := postgres.Config{Schema: "public", Lanes: 1}
	old := create(t, connect(t, address.from, address.attach), cfg)
	inbox := newInbox(t, connect(t, address.from, address.attach), postgres.InboxConfig{})
	promoted := create(t, connect(t, address.to), cfg)
	inboxBeside(promoted)
	run(t, promoted.db, "UPDATE orders_meta SET id = $1", old.Meta().ID)
	promoted = open(t, promoted.db, cfg)
	listens := func(o outbox) bool {
		return ask[bool](t, o.db, "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN%')")
	}

	pub := new(testkit.Publisher)
	relay := testkit.Go(t, testkit.NewRelay(t, old.Store, pub, ferry.RelayConfig{}).Run)
	testkit.Eventually(t, "the relay listens", func() bool { return listens(old) })
	address.moved.Store(true)
	promoted.add(promoted.NoTx(), "a")
	pub.Await(t, "t", "a")
	testkit.Eventually(t, "the relay listens to the new server", func() bool { return listens(promoted) })
	testkit.Must(t, relay.Stop())

	_, err := inbox.Once(t.Context(), "a", doNothing)
	testkit.WantError(t, err, nil, "read-only")
	if ran, err := inbox.Once(t.Context(), "a", doNothing); !ran || err != nil {
		t.Errorf("the redelivery ran: %t, %v", ran, err)
	}
}

func TestLeaseIsRenewedWhileEveryClaimWaits(t *testing.T) {
	for _, size := range []int32{2, 4, 10} {
		t.Run(fmt.Sprint("pool of ", size), func(t *testing.T) {
			t.Parallel()
			o := create(t, connect(t, testkit.PostgresURL(t)), postgres.Config{Lanes: 256})
			// A lane that finds an open batch claims alone, and not in the convoy.
			for lane := range 64 {
				row := newRow("open")
				row.Lane, row.Topic = lane, "earlier"
				testkit.Must(t, o.NoTx().Append(t.Context(), []ferry.Row{row}))
				_, err := o.Claim(t.Context(), ferry.Claim{Lane: lane, Token: "open", MaxRows: 1})
				testkit.Must(t, err)
			}
			gate := begin(t, o.db)
			_, err := gate.Exec(t.Context(), "SELECT FROM "+o.table("lanes")+" FOR UPDATE")
			testkit.Must(t, err)

			var lost atomic.Int64
			pub, store := new(testkit.Publisher), open(t, connect(t, testkit.PostgresURL(t), poolSize(size)), o.cfg).Store
			stop := testkit.Run(t, testkit.NewRelay(t, store, pub, ferry.RelayConfig{
				Hooks: []ferry.Hooks{{OnLaneLost: func(ferry.LaneInfo) { lost.Add(1) }}},
			}))
			testkit.Eventually(t, "claims take the connections", func() bool {
				return ask[int32](t, o.db, "SELECT count(*) FROM pg_stat_activity WHERE $1 = ANY (pg_blocking_pids(pid))", gate.Conn().PgConn().PID()) >= min(size-1, 8)
			})
			since := ask[time.Time](t, o.db, "SELECT clock_timestamp()")
			testkit.Eventually(t, "the lease is renewed", func() bool {
				return ask[bool](t, o.db, "SELECT expires_at > $1::timestamptz + interval '12s' FROM "+o.table("leases"), since)
			})
			if n := lost.Load(); n > 0 {
				t.Errorf("the relay lost %d lanes", n)
			}
			testkit.Must(t, gate.Rollback(t.Context()))
			o.add(o.NoTx(), "a")
			pub.Await(t, "t", "a")
			stop()
		})
	}
}
