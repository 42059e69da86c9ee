package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ferry-outbox/ferry-go/stores/postgres/internal/query"
)

// poolerInfo says whether the pool reaches the server through a pooler, such as
// PgBouncer.
type poolerInfo struct {
	pooled bool

	// unprepared says to do without named prepared statements, which are pgx's
	// default and which PgBouncer before 1.21 cannot follow.
	unprepared bool

	// prepares says that named prepared statements are both wanted and safe.
	prepares bool
}

// detectPooler compares the process id that the connection was given at start-up
// with the server's own. A pooler makes that id up, so the two differ.
func detectPooler(ctx context.Context, pool *pgxpool.Pool) (l poolerInfo, err error) {
	err = pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		var (
			pid       int64
			isolation pgx.TxIsoLevel
		)
		const sql = "SELECT pg_backend_pid(), current_setting('default_transaction_isolation')"
		if err := conn.QueryRow(ctx, sql, pgx.QueryExecModeExec).Scan(&pid, &isolation); err != nil {
			return err
		}
		l.pooled = pid != int64(conn.Conn().PgConn().PID())

		// At any other isolation level, queries must go through autocommit, which sends
		// batches. pgx cannot choose the query mode of a single batch.
		cfg := conn.Conn().Config()
		l.unprepared = l.pooled && isolation == pgx.ReadCommitted &&
			cfg.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement && cfg.DescriptionCacheCapacity > 0
		l.prepares = !l.pooled && cfg.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement
		return nil
	})
	return l, err
}

// unprepared runs queries without leaving a named prepared statement on the
// server's connection.
type unprepared struct{ db query.DBTX }

func withoutPreparing(args []any) []any {
	return append([]any{pgx.QueryExecModeCacheDescribe}, args...)
}

func (u unprepared) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	return u.db.Exec(ctx, sql, withoutPreparing(args)...)
}

func (u unprepared) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	return u.db.Query(ctx, sql, withoutPreparing(args)...)
}

func (u unprepared) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return u.db.QueryRow(ctx, sql, withoutPreparing(args)...)
}
