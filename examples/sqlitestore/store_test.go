package sqlitestore_test

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ferry-outbox/ferry-go/conformance"
	"github.com/ferry-outbox/ferry-go/examples/sqlitestore"
	"github.com/ferry-outbox/ferry-go/ferry"
)

func TestConformance(t *testing.T) {
	h := conformance.Harness{New: newOutbox}
	if brokers := os.Getenv("FERRY_BROKERS"); brokers != "" {
		h.Brokers = strings.Split(brokers, ",")
	}
	conformance.Run(t, h)
}

func newOutbox(t *testing.T, lanes int) conformance.Outbox {
	db, store := newStore(t, lanes)
	return conformance.Outbox{
		Store: store,
		Reopen: func(ctx context.Context) (ferry.Store, error) {
			return sqlitestore.Open(ctx, db, "orders", 0)
		},
		Begin: func(ctx context.Context) (conformance.Tx, error) {
			tx, err := db.BeginTx(ctx, nil) // waits for the write lock
			return conformance.Tx{
				Appender: store.Tx(tx),
				Commit:   func(context.Context) error { return tx.Commit() },
				Rollback: func(context.Context) error { return tx.Rollback() },
			}, err
		},
	}
}

func newStore(t *testing.T, lanes int) (*sql.DB, *sqlitestore.Store) {
	t.Helper()
	db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "app.db")+sqlitestore.Options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	db.SetMaxOpenConns(4)
	db.SetMaxIdleConns(4)
	store, err := sqlitestore.Open(t.Context(), db, "orders", lanes)
	if err != nil {
		t.Fatal(err)
	}
	return db, store
}

func TestOpenRefusesAnotherOutboxOrFormat(t *testing.T) {
	db, _ := newStore(t, 2)
	if _, err := sqlitestore.Open(t.Context(), db, "orders", 3); !errors.Is(err, ferry.ErrInvalid) {
		t.Errorf("with other lanes: got %v, want ErrInvalid", err)
	}
	if _, err := sqlitestore.Open(t.Context(), db, "invoices", 2); !errors.Is(err, ferry.ErrInvalid) {
		t.Errorf("with another name: got %v, want ErrInvalid", err)
	}
	if _, err := db.ExecContext(t.Context(), `UPDATE ferry_outbox SET version = version + 1`); err != nil {
		t.Fatal(err)
	}
	if _, err := sqlitestore.Open(t.Context(), db, "orders", 2); !errors.Is(err, ferry.ErrNewerFormat) {
		t.Errorf("with a newer format: got %v, want ErrNewerFormat", err)
	}
}

func TestFailedAppendLeavesTheTransactionUsable(t *testing.T) {
	db, store := newStore(t, 1)
	tx, err := db.BeginTx(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	good, bad := ferry.Row{ID: "good", Headers: []byte{1}}, ferry.Row{ID: "no headers"}
	if err := store.Tx(tx).Append(t.Context(), []ferry.Row{good, bad}); err == nil {
		t.Error("a row that breaks a constraint was appended")
	}
	if err := errors.Join(store.Tx(tx).Append(t.Context(), []ferry.Row{good}), tx.Commit()); err != nil {
		t.Fatal(err)
	}
	if stats, err := store.Stats(t.Context()); err != nil || stats[0].Pending != 1 {
		t.Errorf("got %+v and %v, want only the row of the second Append", stats, err)
	}
}
