package postgres_test

import (
	"context"
	"database/sql"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/postgres"
)

func sqlOver(t *testing.T, pool *pgxpool.Pool) *sql.DB {
	db := stdlib.OpenDBFromPool(pool)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// A preparedTx prepares each statement, as GORM's handles do under PrepareStmt.
// It looks the same whether or not it wraps a transaction.
type preparedTx struct {
	handle interface {
		PrepareContext(context.Context, string) (*sql.Stmt, error)
	}
}

func (preparedTx) Commit() error   { return nil }
func (preparedTx) Rollback() error { return nil }

func (p preparedTx) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	stmt, err := p.handle.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer stmt.Close()
	return stmt.ExecContext(ctx, args...)
}

func TestWrapperIsRefusedUnlessItIsInATransaction(t *testing.T) {
	for _, driver := range []string{"pgx", "postgres"} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			o := newOutbox(t)
			db, err := sql.Open(driver, testkit.PostgresURL(t))
			testkit.Must(t, err)
			defer db.Close()
			conn, err := db.Conn(t.Context())
			testkit.Must(t, err)
			defer conn.Close()
			for _, outer := range []postgres.Execer{preparedTx{db}, struct{ *sql.DB }{db}, conn} {
				testkit.WantError(t, o.SQLTx(outer).Append(t.Context(), []ferry.Row{newRow("outside")}), ferry.ErrInvalid, "is not in one")
			}

			for id, end := range map[string]func(*sql.Tx) error{"undone": (*sql.Tx).Rollback, "kept": (*sql.Tx).Commit} {
				tx, err := db.Begin()
				testkit.Must(t, err)
				o.add(o.SQLTx(preparedTx{tx}), id)
				o.add(o.SQLTx(struct{ postgres.Execer }{tx}), id)
				testkit.Must(t, end(tx))
			}
			o.expect("kept", "kept")
		})
	}
}
