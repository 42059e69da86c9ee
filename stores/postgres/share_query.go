package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/ferry-outbox/ferry-go/internal/backoff"
	"github.com/ferry-outbox/ferry-go/stores/postgres/internal/query"
)

var errLocked = errors.New("another transaction has locked one of its tables")

// lockRetry paces a statement that has met a lock.
var lockRetry = backoff.Policy{Min: 20 * time.Millisecond, Max: time.Second}

// sharedDB runs a Store's queries: in rounds while its pool is crowded, and
// otherwise directly.
type sharedDB struct {
	*share
	direct query.DBTX

	// reporting marks the queries whose cost grows with a backlog, or with the letters.
	reporting bool
}

func (d sharedDB) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	if !d.isCrowded() {
		return d.direct.Exec(ctx, sql, args...)
	}
	a := d.ask(request{ctx: ctx, sql: sql, writes: true}, args)
	if a.err != nil {
		return pgconn.CommandTag{}, a.err
	}
	return a.CommandTag, nil
}

func (d sharedDB) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	if !d.isCrowded() {
		return d.direct.Query(ctx, sql, args...)
	}
	a := d.ask(request{ctx: ctx, sql: sql}, args)
	return &answerRows{result: a.Result}, a.err
}

func (d sharedDB) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	if !d.isCrowded() {
		return d.direct.QueryRow(ctx, sql, args...)
	}
	return d.ask(request{ctx: ctx, sql: sql}, args)
}

// ask waits for a lock between attempts, where that holds no connection.
func (d sharedDB) ask(q request, args []any) answer {
	var params pgx.ExtendedQueryBuilder
	if err := withTypes(func(m *pgtype.Map) error { return params.Build(m, nil, args) }); err != nil {
		return answer{err: err}
	}
	q.params = params.ParamValues
	for failures := 1; ; failures++ {
		switch a := d.attempt(q); {
		case sqlState(a.err) == lockTimeout:
			d.locked.mark()
			backoff.Sleep(q.ctx, lockRetry.Delay(failures))
		case failures > 1 && a.err != nil && q.ctx.Err() != nil:
			return answer{err: fmt.Errorf("%w: %w", errLocked, a.err)}
		default:
			return a
		}
	}
}

// attempt sends a statement in a round, or alone if it is too slow for one.
func (d sharedDB) attempt(q request) answer {
	if _, slow := d.slow.Load(q.sql); !slow {
		if a, slow := d.askInRound(q); !slow {
			return a
		}
	}
	// If claims hang and have all the turns, a lease that was slow once must not
	// wait for them. So it gets another chance in a round.
	brief, cancel := context.WithTimeout(q.ctx, suspectAfter)
	defer cancel()
	done, err := d.awaitTurn(brief)
	if err != nil {
		if a, slow := d.askInRound(q); !slow {
			return a
		}
		if done, err = d.awaitTurn(q.ctx); err != nil {
			return answer{err: err}
		}
	}
	defer done()
	start := time.Now()
	q.answer = make(chan answer, 1)
	send(q.ctx, d.idle.pool, []*request{&q}, readCommitted, noLockWait)
	a := <-q.answer
	if a.err == nil && time.Since(start) < quickEnough {
		d.slow.Delete(q.sql)
	}
	return a
}

func (d sharedDB) askInRound(q request) (a answer, slow bool) {
	queue := &d.idle
	if d.reporting {
		queue = &d.reports
	} else if d.used.within(busyLasts) && !d.locked.within(lockedLasts) {
		queue = &d.busy
	}
	a = queue.ask(q)
	if slow = sqlState(a.err) == cancelled; slow {
		d.slow.Store(q.sql, true)
	} else if a.err == nil {
		d.slow.Delete(q.sql)
	}
	return a, slow
}

func withTypes(use func(*pgtype.Map) error) error {
	m := typeMaps.Get().(*pgtype.Map)
	defer typeMaps.Put(m)
	return use(m)
}

// Scan reads the first row.
func (a answer) Scan(dest ...any) error {
	if a.err != nil {
		return a.err
	}
	rows := answerRows{result: a.Result}
	if !rows.Next() {
		return pgx.ErrNoRows
	}
	return rows.Scan(dest...)
}

// answerRows has those methods of [pgx.Rows] that sqlc's code calls.
type answerRows struct {
	pgx.Rows
	result *pgconn.Result
	read   int
}

func (r *answerRows) Close()     {}
func (r *answerRows) Err() error { return nil }

func (r *answerRows) Next() bool {
	r.read++
	return r.read <= len(r.result.Rows)
}

func (r *answerRows) Scan(dest ...any) error {
	return withTypes(func(m *pgtype.Map) error {
		return pgx.ScanRow(m, r.result.FieldDescriptions, r.result.Rows[r.read-1], dest...)
	})
}
