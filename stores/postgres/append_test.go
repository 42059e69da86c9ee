package postgres_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "github.com/lib/pq"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/postgres"
)

// A transaction is one of any driver, bound to an outbox.
type transaction struct {
	ferry.Appender
	commit, rollback func() error
}

// eachDriver runs a test with each kind of transaction that a store can join.
func eachDriver(t *testing.T, cfg postgres.Config, test func(t *testing.T, o outbox, begin func() transaction)) {
	for _, mode := range queryModes {
		t.Run("pgx/"+mode.String(), func(t *testing.T) {
			t.Parallel()
			o := create(t, connect(t, testkit.PostgresURL(t), queryMode(mode)), cfg)
			test(t, o, func() transaction {
				tx, ctx := begin(t, o.db), t.Context()
				return transaction{o.Tx(tx), func() error { return tx.Commit(ctx) }, func() error { return tx.Rollback(ctx) }}
			})
		})
	}
	for _, driver := range []string{"pgx", "postgres"} {
		t.Run("sql/"+driver, func(t *testing.T) {
			t.Parallel()
			o := create(t, connect(t, testkit.PostgresURL(t)), cfg)
			db, err := sql.Open(driver, testkit.PostgresURL(t))
			testkit.Must(t, err)
			t.Cleanup(func() { _ = db.Close() })
			test(t, o, func() transaction {
				tx, err := db.BeginTx(t.Context(), nil)
				testkit.Must(t, err)
				return transaction{o.SQLTx(tx), tx.Commit, tx.Rollback}
			})
		})
	}
}

func awkwardRows() []ferry.Row {
	rows := []ferry.Row{newRow("nil"), newRow("empty"), newRow(`NULL`), newRow(`{"a",'b'} \ $1 outbox_events é`)}
	rows[0].Key, rows[0].Value, rows[0].Group = nil, nil, 0
	rows[1].Key, rows[1].Value, rows[1].Group = []byte{}, []byte{}, math.MinInt64
	rows[2].Value, rows[2].Time = []byte("\x00\xff\\x00'\""), time.Date(9999, 12, 31, 23, 59, 59, 999e6, time.UTC)
	rows[3].Type, rows[3].Time = " ,", time.Unix(0, 0).UTC()
	return rows
}

func TestEveryDriverKeepsBytesAndFollowsItsTransaction(t *testing.T) {
	eachDriver(t, postgres.Config{Lanes: 1}, func(t *testing.T, o outbox, begin func() transaction) {
		tx := begin()
		o.add(tx, "undone")
		o.add(tx, "undone", "too")
		testkit.Must(t, tx.rollback())

		rows := awkwardRows()
		tx = begin()
		testkit.Must(t, tx.Append(t.Context(), rows))
		for i := range rows {
			testkit.Must(t, tx.Append(t.Context(), rows[i:i+1]))
		}
		o.expect()
		testkit.Must(t, tx.commit())

		got := o.next()
		for i := range got {
			got[i].Pos = 0
		}
		if want := append(rows, rows...); !reflect.DeepEqual(got, want) {
			t.Errorf("claimed\n%+v\nwant\n%+v", got, want)
		}
	})
}

func TestRefusedEnqueueLeavesTheTransactionUsable(t *testing.T) {
	eachDriver(t, postgres.Config{Lanes: 1, Migrations: typedFiles}, func(t *testing.T, o outbox, begin func() transaction) {
		type event = ferry.Event[any]
		events := ferry.New(o.Store, codec.JSON[any](), ferry.Route[any]{Topic: "t", Fields: func(v any) (ferry.Fields, error) {
			fields, _ := v.(string)
			return ferry.Fields{Names: []string{"order_id"}, JSON: []byte(fields)}, nil
		}})
		tx := begin()
		for what, bad := range map[string]event{
			"illegal topic":   {Topic: "a b"},
			"too large":       {Value: make([]byte, 1<<20)},
			"not encodable":   {Value: math.NaN()},
			"NUL in id":       {ID: "a\x00"},
			"type not UTF-8":  {Type: "\xff"},
			"year 300000":     {Time: time.Date(300000, 1, 1, 0, 0, 0, 0, time.UTC)},
			"NUL in a field":  {Value: `{"order_id":"\\\u0000"}`},
			"half a pair":     {Value: `{"order_id":"\ud83d"}`},
			"reversed pair":   {Value: `{"order_id":"\ude00\ud83d"}`},
			"fields not JSON": {Value: `{"order_id":`},
			"fields an array": {Value: `[]`},
		} {
			err := events.EnqueueEvents(t.Context(), tx, event{ID: "neighbour"}, bad)
			if !errors.Is(err, ferry.ErrInvalid) && !errors.Is(err, ferry.ErrTooLarge) {
				t.Errorf("%s: got %v", what, err)
			}
		}
		testkit.WantError(t, tx.Append(t.Context(), []ferry.Row{newRow("neighbour"), {Lane: 1}}), ferry.ErrInvalid, "lane 1")

		testkit.Must(t, events.EnqueueEvents(t.Context(), tx, event{ID: "good", Value: `{"order_id":"\\u0000 \ud83d\ude00"}`}))
		testkit.Must(t, tx.commit())
		o.expect("good")
	})
}

func TestWhatIsNotATransactionIsRefused(t *testing.T) {
	t.Parallel()
	o := newOutbox(t)
	for _, to := range []ferry.Appender{o.Tx(nil), o.SQLTx(nil), o.SQLTx((*sql.Tx)(nil)), o.SQLTx(new(sql.DB))} {
		testkit.WantError(t, to.Append(t.Context(), []ferry.Row{newRow("a")}), ferry.ErrInvalid, "transaction")
	}
	ended := begin(t, o.db)
	testkit.Must(t, ended.Commit(t.Context()))
	testkit.WantError(t, o.Tx(ended).Append(t.Context(), []ferry.Row{newRow("a")}), pgx.ErrTxClosed, name)
	o.expect()
}

func TestAppendAndClaimTakeOneRoundTrip(t *testing.T) {
	t.Parallel()
	var w wire
	db := connect(t, testkit.PostgresURL(t), poolSize(1), w.attach)
	o := create(t, db, postgres.Config{Lanes: 1, NoNotify: true, Migrations: typedFiles})
	plain, typed := make([]ferry.Row, 500), make([]ferry.Row, 500)
	for i := range plain {
		plain[i], typed[i] = newRow(strconv.Itoa(i)), typedRow(strconv.Itoa(i), `{"order_id":"o"}`)
	}
	// pgx prepares a statement the first time, so the second is counted.
	once := func(what string, fn func()) {
		fn()
		if n := w.count(fn); n != 1 {
			t.Errorf("%s took %d round trips", what, n)
		}
	}
	tx := begin(t, db)
	for _, rows := range [][]ferry.Row{plain[:1], plain, typed[:1], typed} {
		once(fmt.Sprintf("appending %d rows", len(rows)), func() { testkit.Must(t, o.Tx(tx).Append(t.Context(), rows)) })
	}
	testkit.Must(t, tx.Commit(t.Context()))
	once("appending without a transaction", func() { testkit.Must(t, o.NoTx().Append(t.Context(), plain)) })

	token := ""
	once("a claim", func() {
		claimed, err := o.Claim(t.Context(), ferry.Claim{Prev: token, Token: token + "x", Landed: true, MaxRows: 1000, MaxBytes: 1 << 20})
		if token += "x"; err != nil || len(claimed.Rows) != 1000 {
			t.Fatalf("claimed %d rows: %v", len(claimed.Rows), err)
		}
	})
}

// A predicate lock on the queue would put every serializable writer in conflict
// with the relay.
func TestRelayCausesNoSerializationFailures(t *testing.T) {
	t.Parallel()
	o := newOutbox(t, setting("default_transaction_isolation", "serializable"))
	writer := begin(t, o.db)
	o.add(o.Tx(writer), "late")
	o.tour()
	const sql = `SELECT count(*) FROM pg_locks l JOIN pg_class c ON c.oid = l.relation
		WHERE l.mode = 'SIReadLock' AND c.relnamespace = $1::text::regnamespace`
	if n := ask[int](t, o.db, sql, o.cfg.Schema); n != 0 {
		t.Errorf("the relay left %d predicate locks", n)
	}
	run(t, o.db, "SELECT FROM "+o.table("events"))
	if ask[int](t, o.db, sql, o.cfg.Schema) == 0 {
		t.Error("a serializable read left no predicate lock either")
	}
	testkit.Must(t, writer.Commit(context.Background()))
	o.expect("late")
}
