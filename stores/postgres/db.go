package postgres

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ferry-outbox/ferry-go/stores/postgres/internal/query"
	"github.com/ferry-outbox/ferry-go/stores/postgres/internal/schema"
)

// named runs sqlc's queries against the tables of one outbox or inbox.
type named struct {
	db    query.DBTX
	names *schema.Names
}

func queries(db query.DBTX, names *schema.Names) *query.Queries {
	return query.New(named{db, names})
}

func (n named) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	return n.db.Exec(ctx, n.names.Query(sql), args...)
}

func (n named) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	return n.db.Query(ctx, n.names.Query(sql), args...)
}

func (n named) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return n.db.QueryRow(ctx, n.names.Query(sql), args...)
}

// autocommit runs each statement as a READ COMMITTED transaction of its own, in
// one round trip. Under a SERIALIZABLE default the relay's reads would otherwise
// make writers fail. Sending a batch also keeps every pgx query mode safe behind
// a pooler, which may switch connections between a describe and an execute.
type autocommit struct{ pool *pgxpool.Pool }

func (a autocommit) send(ctx context.Context, sql string, args []any) pgx.BatchResults {
	var batch pgx.Batch
	batch.Queue("SET transaction_isolation = 'read committed'") // ends with the transaction
	batch.Queue(sql, args...)
	results := a.pool.SendBatch(ctx, &batch)
	_, _ = results.Exec() // an error is kept, and returned by the next read
	return results
}

func (a autocommit) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	results := a.send(ctx, sql, args)
	tag, err := results.Exec()
	return tag, finish(results, err)
}

func (a autocommit) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	results := a.send(ctx, sql, args)
	rows, err := results.Query()
	if err != nil {
		return nil, finish(results, err)
	}
	return batchRows{rows, results}, nil
}

func (a autocommit) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return batchRow{a.send(ctx, sql, args)}
}

// call runs a procedure. To be allowed to commit, it must travel alone.
func call(ctx context.Context, pool *pgxpool.Pool, sql string, args ...any) pgx.Row {
	var batch pgx.Batch
	batch.Queue(sql, args...)
	return batchRow{pool.SendBatch(ctx, &batch)}
}

type batchRows struct {
	pgx.Rows
	results pgx.BatchResults
}

func (r batchRows) Close() {
	r.Rows.Close()
	_ = r.results.Close() // the statement only read, and Err has had its say
}

type batchRow struct{ results pgx.BatchResults }

func (r batchRow) Scan(dest ...any) error {
	return finish(r.results, r.results.QueryRow().Scan(dest...))
}

// finish waits for a batch's commit, and returns the first error.
func finish(results pgx.BatchResults, err error) error {
	if closeErr := results.Close(); err == nil {
		return closeErr
	}
	return err
}

// SQLSTATE codes.
const (
	serializationFailure = "40001"
	missingSchema        = "3F000"
	missingTable         = "42P01"
	missingFunction      = "42883"
	duplicateTable       = "42P07"
)

func sqlState(err error) string {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return pgErr.Code
	}
	return ""
}
