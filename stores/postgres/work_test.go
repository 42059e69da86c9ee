package postgres_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/postgres"
)

// newMeteredOutbox has one connection and no autovacuum, so that the server's
// statistics show exactly what its calls cost.
func newMeteredOutbox(t *testing.T) outbox {
	t.Parallel()
	return meteredOutbox(t)
}

func meteredOutbox(t *testing.T) outbox {
	o := create(t, connect(t, testkit.PostgresURL(t), poolSize(1)), postgres.Config{Lanes: 1, NoNotify: true})
	if ask[int](t, o.db, "SELECT current_setting('server_version_num')::int") < 150000 {
		t.Skip("statistics cannot be flushed before PostgreSQL 15")
	}
	for _, table := range []string{"events", "letters", "lanes", "horizon"} {
		run(t, o.db, "ALTER TABLE "+o.table(table)+" SET (autovacuum_enabled = off)")
	}
	return o
}

// meter returns how much a sum over the outbox's tables grows during fn.
func (o outbox) meter(sum string, fn func()) int {
	read := func() int {
		run(o.t, o.db, "SELECT pg_stat_force_next_flush()")
		return ask[int](o.t, o.db, "SELECT sum("+sum+`) FROM pg_stat_user_tables s JOIN pg_statio_user_tables USING (relid)
			WHERE s.schemaname = $1 AND s.relname <> 'orders_leases'`, o.cfg.Schema)
	}
	before := read()
	fn()
	return read() - before
}

const (
	buffers = "heap_blks_hit + heap_blks_read + idx_blks_hit + idx_blks_read"
	fetched = "seq_tup_read + idx_tup_fetch"
	written = "n_tup_ins + n_tup_upd + n_tup_del"
)

// step is a poll and a claim of ten events.
func (o outbox) step() {
	o.t.Helper()
	_, err := o.Ready(o.t.Context())
	testkit.Must(o.t, err)
	if n := len(o.claim(ferry.Claim{Landed: true, MaxRows: 10}).Rows); n != 10 {
		o.t.Fatalf("claimed %d events, want 10", n)
	}
}

func (o outbox) analyze() { run(o.t, o.db, "ANALYZE "+o.table("events")+", "+o.table("letters")) }

func TestPlansForEmptyTablesSuitABurst(t *testing.T) {
	o := newMeteredOutbox(t)
	o.analyze()
	o.tour() // plans are made, and kept
	o.fill(100_000)
	o.step()
	if n := o.meter(fetched, o.step); n > 100 {
		t.Errorf("a claim of 10 from 100,000 read %d rows", n)
	}

	var dead []uint64
	for range 3 {
		dead = o.bury(o.next()...)
	}
	o.step()
	if n := o.meter(fetched, func() { o.step(); o.redrive(dead[:10]...) }); n > 200 {
		t.Errorf("a claim and a redrive of 10, beside 3,000 letters, read %d rows", n)
	}
}

func TestClaimCostIgnoresTheBacklog(t *testing.T) {
	o := newMeteredOutbox(t)
	cost := func(more int) int {
		o.fill(more)
		o.analyze()
		o.step()
		return o.meter(buffers, o.step)
	}
	if small, large := cost(1000), cost(50_000); large > 2*small {
		t.Errorf("a claim used %d buffers with 1,000 events waiting and %d with 51,000", small, large)
	}
}

func TestOldSnapshotLeavesClaimsCheap(t *testing.T) { passUnderOldSnapshot(t, 50_000) }

func TestLongOldSnapshotLeavesClaimsCheap(t *testing.T) {
	testkit.Long(t)
	passUnderOldSnapshot(t, 1_000_000)
}

func passUnderOldSnapshot(t *testing.T, events int) {
	o := newMeteredOutbox(t)
	holdSnapshot(t)
	for range events / 10_000 {
		o.fill(10_000)
		if n := o.drain(); n != 10_000 {
			t.Fatalf("drained %d of 10,000 events", n)
		}
	}
	o.fill(100)
	with := o.meter(buffers, o.step)
	run(t, o.db, "UPDATE "+o.table("lanes")+" SET floor = 0")
	without := o.meter(buffers, o.step)
	if with > 200 || without < 1000 {
		t.Errorf("after %d events a claim used %d buffers, and %d without its floor", events, with, without)
	}
}

func TestIdleRelayWritesOnlyItsLease(t *testing.T) {
	o := newMeteredOutbox(t)
	idle := func() {
		_, err := o.Lease(t.Context(), ferry.Lease{Relay: "r", TTL: time.Hour})
		testkit.Must(t, err)
		_, err = o.Ready(t.Context())
		testkit.Must(t, err)
		_, err = o.Letters(t.Context(), ferry.LetterQuery{Limit: 1})
		testkit.Must(t, err)
		_, err = o.Stats(t.Context())
		testkit.Must(t, err)
	}
	busy := o.meter(written, o.press)
	if n := o.meter(written, idle); n != 0 || busy == 0 {
		t.Errorf("an idle relay wrote %d rows, and a busy one %d", n, busy)
	}
}

func TestUnrelatedTransactionHoldsNothingBack(t *testing.T) {
	t.Parallel()
	o := newOutbox(t, setting("lock_timeout", "60s"))
	run(t, o.db, "CREATE TABLE "+o.table("unrelated")+" (a int)")
	_, err := begin(t, o.db).Exec(t.Context(), "INSERT INTO "+o.table("unrelated")+" VALUES (1)")
	testkit.Must(t, err)
	o.press()
	if floor := o.floor(); floor != 3 {
		t.Errorf("the floor is at %d after 3 events", floor)
	}
}

// All the transactions are open at once, so none waits for another's end.
func TestWritersShareTheirOnlyLocks(t *testing.T) {
	t.Parallel()
	o := newOutbox(t, poolSize(20))
	var writers []pgx.Tx
	for range 16 {
		tx := begin(t, o.db)
		o.add(o.Tx(tx), "late")
		writers = append(writers, tx)
	}
	o.press()
	locks := ask[string](t, o.db, `SELECT string_agg(DISTINCT concat_ws(' ', c.relname, l.mode), ', ')
		FROM pg_locks l LEFT JOIN pg_class c ON c.oid = l.relation
		WHERE l.pid = $1 AND l.locktype NOT IN ('virtualxid', 'transactionid')`, writers[15].Conn().PgConn().PID())
	if locks != "orders_events RowExclusiveLock, orders_positions RowExclusiveLock" {
		t.Errorf("a writer holds %s", locks)
	}
	for _, tx := range writers {
		testkit.Must(t, tx.Commit(t.Context()))
	}
	if n := o.drain(); n != len(writers) {
		t.Errorf("drained %d of %d events", n, len(writers))
	}
}

// holdSnapshot keeps deleted rows in the tables, until the test ends.
func holdSnapshot(t *testing.T) {
	old := begin(t, connect(t, testkit.PostgresURL(t), setting("default_transaction_isolation", "repeatable read")))
	_, err := old.Exec(t.Context(), "SELECT")
	testkit.Must(t, err)
}

func TestRedriveOfOneKeyIsLinearUnderAnOldSnapshot(t *testing.T) {
	cost := func(t *testing.T, events int) (fetches int) {
		o := meteredOutbox(t)
		o.add(o.NoTx(), "dead")
		o.bury(o.next()...)
		o.exec(fmt.Sprintf(`INSERT INTO SCHEMA_.orders_events (ferry_group, ferry_time, ferry_lane, ferry_id, ferry_type, ferry_topic, ferry_headers)
			SELECT 1, now(), 0, n, '', 't', '\x01' FROM generate_series(1, %d) n`, events))
		for o.claim(ferry.Claim{MaxRows: 1000}).Held > 0 {
		}
		holdSnapshot(t)
		return o.meter("CASE WHEN s.relname = 'orders_letters' THEN "+buffers+" END", func() {
			_, err := ferry.Redrive(t.Context(), o.Store, ferry.Selection{All: true})
			testkit.Must(t, err)
			delivered := 0
			for n := 1; n > 0; delivered += n {
				n = len(o.claim(ferry.Claim{Landed: true, MaxRows: 20}).Rows)
			}
			if delivered != events+1 {
				t.Fatalf("%d of %d events came back", delivered, events+1)
			}
		})
	}
	t.Parallel()
	if small, large := cost(t, 3000), cost(t, 9000); large > 4*small {
		t.Errorf("3,000 events took %d buffers of the letters, and 9,000 took %d", small, large)
	}
}
