package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/postgres"
)

func (o outbox) floor() int {
	return ask[int](o.t, o.db, "SELECT floor FROM "+o.table("lanes")+" WHERE lane = 0")
}

func (o outbox) survey() { run(o.t, o.db, "SELECT "+o.table("survey")+"()") }

// press passes events through the lane, and gives its floor every chance to rise.
func (o outbox) press() {
	o.t.Helper()
	for range 3 {
		o.add(o.NoTx(), "passer")
		o.survey()
		o.expect("passer")
		o.expect()
	}
}

// expectLate checks that a late event arrives, and that the floor then passes it.
func (o outbox) expectLate() {
	o.t.Helper()
	o.survey()
	o.survey()
	if ready, err := o.Ready(o.t.Context()); err != nil || len(ready) != 1 {
		o.t.Fatalf("ready lanes are %v: %v", ready, err)
	}
	pos := o.expect("late")[0].Pos
	o.press()
	if floor := o.floor(); floor <= int(pos) {
		o.t.Errorf("the floor stays at %d, under position %d", floor, pos)
	}
}

func TestFloorWaitsForAnOpenTransaction(t *testing.T) {
	t.Parallel()
	o := newOutbox(t)
	o.press()
	tx := begin(t, o.db)
	o.add(o.Tx(tx), "late")
	o.press()
	testkit.Must(t, tx.Commit(t.Context()))
	o.expectLate()
}

func TestFloorWaitsForSubtransactions(t *testing.T) {
	t.Parallel()
	o := newOutbox(t)
	tx := begin(t, o.db)
	savepoint := func(id string, end func(pgx.Tx, context.Context) error) {
		sub, err := tx.Begin(t.Context())
		testkit.Must(t, err)
		o.add(o.Tx(sub), id)
		o.press()
		testkit.Must(t, end(sub, t.Context()))
		o.press()
	}
	savepoint("undone", pgx.Tx.Rollback) // gives the table's lock back
	savepoint("late", pgx.Tx.Commit)
	savepoint("undone", pgx.Tx.Rollback) // must not
	testkit.Must(t, tx.Commit(t.Context()))
	o.expectLate()
}

// No snapshot shows a writer that has a position but no transaction id yet.
func TestFloorWaitsForAWriterWithoutATransactionID(t *testing.T) {
	t.Parallel()
	o := newOutbox(t)
	o.press() // the sequence's first use takes an id
	key := rand.Int32()
	run(t, o.db, fmt.Sprintf(`CREATE FUNCTION %[1]s() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock(%[3]d); RETURN NEW; END';
		CREATE TRIGGER stall BEFORE INSERT ON %[2]s FOR EACH ROW WHEN (NEW.ferry_id = 'late') EXECUTE FUNCTION %[1]s()`,
		o.table("stall"), o.table("events"), key))
	gate := begin(t, o.db)
	_, err := gate.Exec(t.Context(), "SELECT pg_advisory_xact_lock($1)", key)
	testkit.Must(t, err)

	done := make(chan error, 1)
	go func() { done <- o.NoTx().Append(t.Context(), []ferry.Row{newRow("late")}) }()
	const waiter = ` FROM pg_stat_activity WHERE $1 = ANY (pg_blocking_pids(pid))`
	testkit.Eventually(t, "the writer stalls", func() bool {
		return ask[int](t, o.db, "SELECT count(*)"+waiter, gate.Conn().PgConn().PID()) == 1
	})
	if ask[bool](t, o.db, "SELECT backend_xid IS NOT NULL"+waiter, gate.Conn().PgConn().PID()) {
		t.Log("a checkpoint made the sequence take a transaction id")
	}
	o.press()
	testkit.Must(t, gate.Commit(t.Context()))
	testkit.Must(t, testkit.Receive(t, "the result", done))
	o.expectLate()
}

func TestFloorWaitsForAPreparedTransactionThroughACrash(t *testing.T) {
	t.Parallel()
	server := testkit.StartPostgres(t, "max_prepared_transactions=1")
	o := create(t, connect(t, server.URL), postgres.Config{Lanes: 1, NoNotify: true})
	tx := begin(t, o.db)
	o.add(o.Tx(tx), "late")
	o.press()
	_, err := tx.Exec(t.Context(), "PREPARE TRANSACTION 'p'")
	testkit.Must(t, errors.Join(err, tx.Rollback(t.Context())))
	o.press()

	server.Kill()
	server.Start()
	o.db.Reset()
	o.press()
	if found := testkit.Status(t, o.Store).OpenTransaction; found.Name != `prepared transaction "p"` || found.Age <= 0 {
		t.Errorf("the status names %+v", found)
	}
	run(t, o.db, "COMMIT PREPARED 'p'")
	o.expectLate()
}

func TestFloorWaitsForCachedPositions(t *testing.T) {
	t.Parallel()
	o := newOutbox(t)
	o.press()
	run(t, o.db, "ALTER SEQUENCE "+o.table("positions")+" CACHE 50")
	other := open(t, connect(t, testkit.PostgresURL(t), poolSize(1)), o.cfg)
	other.add(other.NoTx(), "first")
	o.expect("first")
	o.press()
	other.add(other.NoTx(), "late")
	o.expect("late")
}

func TestRedriveLowersTheFloor(t *testing.T) {
	t.Parallel()
	o := newOutbox(t)
	late := newRow("late")
	late.Group = 2
	testkit.Must(t, o.NoTx().Append(t.Context(), []ferry.Row{late}))
	dead := o.bury(o.expect("late")...)
	o.press()
	if o.floor() <= int(dead[0]) {
		t.Fatal("the floor has not passed the letter")
	}
	o.redrive(dead...)
	o.expectLate()
}

func TestRestartedSequenceDropsTheFloor(t *testing.T) {
	t.Parallel()
	o := newOutbox(t)
	o.press()
	run(t, o.db, "TRUNCATE "+o.table("events")+" RESTART IDENTITY")
	o.add(o.NoTx(), "late")
	o.expectLate()
}

func TestHeartbeatFindsEventsUnderTheFloor(t *testing.T) {
	t.Parallel()
	o := newOutbox(t)
	o.press()
	run(t, o.db, "SELECT setval($1::text::regclass, 1)", o.table("positions"))
	o.add(o.NoTx(), "late")
	o.expect()
	_, err := o.Lease(t.Context(), ferry.Lease{Relay: "r", TTL: time.Hour})
	testkit.Must(t, err)
	o.expectLate()
}

func TestFloorSkipsNothingAmongRacingWriters(t *testing.T) {
	t.Parallel()
	const writers, each = 6, 100
	o := newOutbox(t)
	var (
		wg        sync.WaitGroup
		committed atomic.Int64
		finished  atomic.Int64
	)
	defer wg.Wait()
	for w := range writers {
		wg.Go(func() {
			defer finished.Add(1)
			random := rand.New(rand.NewPCG(1, uint64(w)))
			for range each {
				undo := errors.New("undo")
				err := pgx.BeginFunc(t.Context(), o.db, func(tx pgx.Tx) error {
					err := o.Tx(tx).Append(t.Context(), []ferry.Row{newRow("e")})
					time.Sleep(time.Duration(random.IntN(8)) * time.Millisecond)
					if err == nil && random.IntN(5) == 0 {
						return undo
					}
					return err
				})
				if err == nil {
					committed.Add(1)
				} else if !errors.Is(err, undo) {
					t.Error(err)
				}
			}
		})
	}
	claimed, floor := 0, 0
	for finished.Load() < writers {
		floor = o.floor()
		o.survey()
		claimed += len(o.next())
	}
	if claimed += o.drain(); claimed != int(committed.Load()) || floor == 0 {
		t.Errorf("claimed %d of %d events, while the floor rose to %d", claimed, committed.Load(), floor)
	}
}
