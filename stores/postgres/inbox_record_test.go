package postgres_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/postgres"
)

// A callersTx is a transaction of any driver, which the inbox and the outbox join.
type callersTx struct {
	ferry.Appender
	record func(ctx context.Context, id string) (bool, error)
	exec   func(sql string) error
	end    map[string]func() error
}

func (tx callersTx) want(t *testing.T, id string, want bool) {
	t.Helper()
	if isNew, err := tx.record(t.Context(), id); isNew != want || err != nil {
		t.Fatalf("recording %q gave %t and %v, want %t", id, isNew, err, want)
	}
}

// eachHandle runs a test for each way to hold a transaction.
func eachHandle(t *testing.T, test func(t *testing.T, o outbox, start func() callersTx)) {
	for _, handle := range []string{"pgx.Tx", "pgx", "postgres", "prepared"} {
		t.Run(handle, func(t *testing.T) {
			t.Parallel()
			o := newOutbox(t)
			inbox := inboxBeside(o)
			db, err := sql.Open(map[bool]string{false: "pgx", true: "postgres"}[handle == "postgres"], testkit.PostgresURL(t))
			testkit.Must(t, err)
			t.Cleanup(func() { _ = db.Close() })
			test(t, o, func() callersTx {
				ctx := t.Context()
				if handle == "pgx.Tx" {
					tx := begin(t, o.db)
					return callersTx{o.Tx(tx),
						func(ctx context.Context, id string) (bool, error) { return inbox.Record(ctx, tx, id) },
						func(sql string) error { _, err := tx.Exec(ctx, sql); return err },
						map[string]func() error{"COMMIT": func() error { return tx.Commit(ctx) }, "ROLLBACK": func() error { return tx.Rollback(ctx) }}}
				}
				tx, err := db.BeginTx(ctx, nil)
				testkit.Must(t, err)
				var joined postgres.Execer = tx
				if handle == "prepared" {
					joined = preparedTx{tx}
				}
				return callersTx{o.SQLTx(joined),
					func(ctx context.Context, id string) (bool, error) { return inbox.RecordSQL(ctx, joined, id) },
					func(sql string) error { _, err := tx.Exec(sql); return err },
					map[string]func() error{"COMMIT": tx.Commit, "ROLLBACK": tx.Rollback}}
			})
		})
	}
}

func TestRecordEndsWithTheCallersTransaction(t *testing.T) {
	t.Parallel()
	eachHandle(t, func(t *testing.T, o outbox, start func() callersTx) {
		const id = `é'\ $1 outbox_inbox`
		for _, end := range []string{"ROLLBACK", "COMMIT"} {
			tx := start()
			tx.want(t, id, true)
			tx.want(t, id, false)
			o.add(tx, end)
			testkit.Must(t, tx.end[end]())
		}

		// Neither a repeat nor a bad id spoils the transaction.
		tx := start()
		tx.want(t, id, false)
		_, err := tx.record(t.Context(), "a\x00")
		testkit.WantError(t, err, ferry.ErrInvalid, "1024 bytes")
		testkit.Must(t, tx.exec("SAVEPOINT s"))
		tx.want(t, "other", true)
		testkit.Must(t, tx.exec("ROLLBACK TO s"))
		tx.want(t, "other", true)
		o.add(tx, "after a repeat")
		testkit.Must(t, tx.end["COMMIT"]())
		o.expect("COMMIT", "after a repeat")
		if ran, err := inboxBeside(o).Once(t.Context(), id, doNothing); ran || err != nil {
			t.Errorf("Once ran for an id that Record had recorded: %t, %v", ran, err)
		}
	})
}

func TestOneOfTwoRacingTransactionsFindsTheIDNew(t *testing.T) {
	t.Parallel()
	eachHandle(t, func(t *testing.T, o outbox, start func() callersTx) {
		for _, level := range []pgx.TxIsoLevel{pgx.ReadCommitted, pgx.RepeatableRead, pgx.Serializable} {
			startAtLevel := func() callersTx {
				tx := start()
				testkit.Must(t, tx.exec("SET TRANSACTION ISOLATION LEVEL "+string(level)))
				return tx
			}
			for _, end := range []string{"COMMIT", "ROLLBACK"} {
				id, first, second := fmt.Sprint(level, " ", end), startAtLevel(), startAtLevel()
				first.want(t, id, true)
				var isNew bool
				rival := testkit.Go(t, func(ctx context.Context) (err error) { isNew, err = second.record(ctx, id); return err })
				testkit.Eventually(t, "the second waits for the first", func() bool {
					return ask[bool](t, o.db, "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'transactionid' AND strpos(query, $1) > 0)", o.cfg.Schema)
				})
				testkit.Must(t, first.end[end]())
				err := rival.Wait()
				if end == "COMMIT" && level != pgx.ReadCommitted {
					var failure interface{ SQLState() string }
					if isNew || !errors.As(err, &failure) || failure.SQLState() != "40001" {
						t.Fatalf("%s: got %t and %v, want a serialization failure", id, isNew, err)
					}
					testkit.Must(t, second.end["ROLLBACK"]())
					second = startAtLevel()
					isNew, err = second.record(t.Context(), id)
				}
				if isNew != (end == "ROLLBACK") || err != nil {
					t.Fatalf("%s: the second got %t and %v", id, isNew, err)
				}
				testkit.Must(t, second.end["COMMIT"]())
			}
		}
	})
}

func TestRecordRefusesWhatIsNotATransaction(t *testing.T) {
	t.Parallel()
	o := newOutbox(t)
	inbox, db := inboxBeside(o), sqlOver(t, o.db)
	conn, err := db.Conn(t.Context())
	testkit.Must(t, err)
	defer conn.Close()
	for _, handle := range []postgres.Execer{db, preparedTx{db}, conn} {
		_, err := inbox.RecordSQL(t.Context(), handle, "a")
		testkit.WantError(t, err, ferry.ErrInvalid, "is not in one", "Once")
	}
	_, err = inbox.RecordSQL(t.Context(), (*sql.Tx)(nil), "a")
	testkit.WantError(t, err, ferry.ErrInvalid, "nil")
	_, err = inbox.Record(t.Context(), nil, "a")
	testkit.WantError(t, err, ferry.ErrInvalid, "nil")
	ended := begin(t, o.db)
	testkit.Must(t, ended.Commit(t.Context()))
	_, err = inbox.Record(t.Context(), ended, "a")
	testkit.WantError(t, err, pgx.ErrTxClosed)
	if n := ask[int](t, o.db, "SELECT count(*) FROM "+o.table("inbox")); n != 0 {
		t.Errorf("%d ids were recorded", n)
	}
}

func TestRecordTakesNoSkippedRowForARepeat(t *testing.T) {
	t.Parallel()
	eachHandle(t, func(t *testing.T, o outbox, start func() callersTx) {
		o.skip("INSERT", "inbox")
		_, err := start().record(t.Context(), "a")
		testkit.WantError(t, err, nil, "trigger", "orders_inbox")
	})
}

func TestDocumentedRightsSufficeForRecord(t *testing.T) {
	t.Parallel()
	o := newOutbox(t)
	inboxBeside(o)
	consumer := o.as(manualGrants(t, "writer") + manualGrants(t, "consumer"))
	inbox := inboxBeside(consumer)
	for _, want := range []bool{true, false} {
		tx, err := sqlOver(t, consumer.db).Begin()
		testkit.Must(t, err)
		isNew, err := inbox.RecordSQL(t.Context(), preparedTx{tx}, "a")
		if err = errors.Join(err, tx.Commit()); isNew != want || err != nil {
			t.Fatalf("got %t and %v, want %t", isNew, err, want)
		}
	}
	if n, err := inbox.Purge(t.Context(), time.Nanosecond); n != 1 || err != nil {
		t.Errorf("purged %d: %v", n, err)
	}
}
