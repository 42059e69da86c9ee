package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/stores/postgres/internal/query"
	"github.com/ferry-outbox/ferry-go/stores/postgres/internal/schema"
)

// A database runs queries on the tables of one outbox or inbox.
type database struct {
	poolerInfo
	pool  *pgxpool.Pool
	names *schema.Names

	// q runs each query as a transaction of its own.
	q *query.Queries

	// passedOver is the search_path's first schema, if the tables are in a later one.
	passedOver string

	poolResets *schedule
}

// newDatabase checks the names and chooses the schema. If schemaName is empty, it
// is the one in which the search_path finds the table with the given suffix, or
// would create it.
func newDatabase(ctx context.Context, pool *pgxpool.Pool, schemaName, name string, lanes int, suffix string) (d database, err error) {
	if d.names, err = newNames(schemaName, name, lanes); err != nil {
		return d, err
	}
	if d.pool, d.poolResets = pool, new(schedule); pool == nil {
		return d, fmt.Errorf("%w pool: it is nil", ferry.ErrInvalid)
	}
	if d.poolerInfo, err = detectPooler(ctx, pool); err != nil {
		return d, err
	}
	if schemaName == "" {
		if schemaName, err = d.followSearchPath(ctx, suffix); err != nil {
			return d, err
		}
		if d.names, err = newNames(schemaName, name, lanes); err != nil {
			return d, err
		}
	}
	d.q = d.queries(d.noTx())
	return d, nil
}

func (d *database) noTx() query.DBTX {
	if d.unprepared {
		return unprepared{d.pool}
	}
	return autocommit{d.pool}
}

func (d *database) inTx(tx pgx.Tx) query.DBTX {
	if d.unprepared {
		return unprepared{tx}
	}
	return tx
}

func (d *database) queries(db query.DBTX) *query.Queries { return query.New(namedDB{db, d.names}) }

// leaveIfReadOnly returns err. If that says that the server takes no writes, it
// first closes the pool's connections, each when it is next idle. A primary that
// was demoted keeps its sockets, and only a new connection finds its successor.
func (d *database) leaveIfReadOnly(err error) error {
	if sqlState(err) == readOnly && d.poolResets.due(time.Second) {
		d.pool.Reset()
	}
	return err
}

// namedDB replaces the placeholder names in sqlc's queries with the real ones.
type namedDB struct {
	db    query.DBTX
	names *schema.Names
}

func (n namedDB) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	return n.db.Exec(ctx, n.names.Query(sql), args...)
}

func (n namedDB) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	return n.db.Query(ctx, n.names.Query(sql), args...)
}

func (n namedDB) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return n.db.QueryRow(ctx, n.names.Query(sql), args...)
}

// autocommit runs each statement as a READ COMMITTED transaction of its own, in
// one round trip. Under a SERIALIZABLE default the relay's reads would otherwise
// make writers fail. Sending a batch also keeps every pgx query mode safe behind
// a pooler, which may switch connections between a describe and an execute.
type autocommit struct{ pool *pgxpool.Pool }

const readCommitted = "SET transaction_isolation = 'read committed'" // ends with the transaction

func (a autocommit) send(ctx context.Context, sql string, args []any) pgx.BatchResults {
	var batch pgx.Batch
	batch.Queue(readCommitted)
	batch.Queue(sql, args...)
	results := a.pool.SendBatch(ctx, &batch)
	_, _ = results.Exec() // an error is kept, and returned by the next read
	return results
}

func (a autocommit) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	results := a.send(ctx, sql, args)
	tag, err := results.Exec()
	return tag, closeBatch(results, err)
}

func (a autocommit) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	results := a.send(ctx, sql, args)
	rows, err := results.Query()
	if err != nil {
		return nil, closeBatch(results, err)
	}
	return batchRows{rows, results}, nil
}

func (a autocommit) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return batchRow{a.send(ctx, sql, args)}
}

type batchRows struct {
	pgx.Rows
	results pgx.BatchResults
}

func (r batchRows) Close() {
	r.Rows.Close()
	_ = r.results.Close() // the statement wrote nothing, and Rows.Err reports a failed read
}

type batchRow struct{ results pgx.BatchResults }

func (r batchRow) Scan(dest ...any) error {
	return closeBatch(r.results, r.results.QueryRow().Scan(dest...))
}

// closeBatch waits for a batch's commit, and returns the first error.
func closeBatch(results pgx.BatchResults, err error) error {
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
	missingStatement     = "26000"
	duplicateTable       = "42P07"
	readOnly             = "25006"
	noTransaction        = "25P01"
	lockTimeout          = "55P03"
	deadlock             = "40P01"
	cancelled            = "57014"
	notAllowed           = "42501"
)

// A serverError is one of pgx or of lib/pq.
type serverError interface {
	error
	SQLState() string
}

func sqlState(err error) string {
	if e, ok := errors.AsType[serverError](err); ok {
		return e.SQLState()
	}
	return ""
}
