package postgres

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ferry-outbox/ferry-go/internal/backoff"
	"github.com/ferry-outbox/ferry-go/stores/postgres/internal/query"
	"github.com/ferry-outbox/ferry-go/stores/postgres/internal/schema"
)

// A transaction that waits for a table's lock makes every enqueue wait behind it.
// So a migration gives up after lockWait, and tries again after lockPause.
const (
	lockWait  = "400ms"
	lockPause = time.Second
)

// Migrate creates the outbox or brings it up to date, in one transaction, while
// writers and relays keep running. Any number of processes may call it at once.
// If there is nothing to do it only reads. While something like pg_dump holds a
// lock that it needs, it tries again until ctx ends.
//
// An outbox works without Ferry's latest revision. If nothing else is missing and
// the role may not add that, Migrate logs a warning and succeeds.
func Migrate(ctx context.Context, db *pgxpool.Pool, name string, cfg Config) error {
	err := migrateOutbox(ctx, db, name, cfg)
	if state := sqlState(err); (state == notAllowed || state == readOnly) && isUsable(ctx, db, name, cfg) {
		slog.WarnContext(ctx, "ferry: the outbox works, but lacks this release's revision; run ferry migrate as the role that owns its tables", "name", name, "error", err)
		return nil
	}
	return outboxError("migrate", name, err)
}

func isUsable(ctx context.Context, db *pgxpool.Pool, name string, cfg Config) bool {
	s, err := open(ctx, db, name, cfg)
	return err == nil && s.checkFunctions(ctx, s.q) == nil
}

func migrateOutbox(ctx context.Context, db *pgxpool.Pool, name string, cfg Config) error {
	typed, err := cfg.typedSteps()
	if err != nil {
		return err
	}
	d, err := newDatabase(ctx, db, cfg.Schema, name, cfg.Lanes, "meta")
	if err != nil {
		return err
	}
	own, app := ownSteps(d.names, schema.Outbox), typedSteps(d.names, typed)
	return d.migrate(ctx, func(q *query.Queries) ([]Migration, error) {
		stored, err := d.readOutbox(ctx, q, cfg.Lanes)
		if err != nil {
			return nil, err
		}
		todo := after(own, stored.applied())
		if len(todo) == 0 {
			if err := d.checkFunctions(ctx, q); isMoved(err) && stored.applied() == len(own) {
				todo = []Migration{{Name: "rewrite the functions", SQL: d.names.Render(schema.Functions)}}
			} else if isMoved(err) {
				return nil, fmt.Errorf("%w, with the release that made revision %d", err, stored.Revision)
			} else if err != nil {
				return nil, err
			}
		}
		return slices.Concat(todo, after(app, int(stored.TypedVersion))), nil
	})
}

// after skips the migrations that were applied, which may be more than there are.
func after(all []Migration, applied int) []Migration { return all[min(applied, len(all)):] }

// migrate applies the migrations that missing returns. It first calls missing
// without the lock, so that a process with nothing to do never waits for another's
// migration.
func (d *database) migrate(ctx context.Context, missing func(*query.Queries) ([]Migration, error)) error {
	if todo, err := missing(d.q); err != nil || len(todo) == 0 {
		return err
	}
	return d.alter(ctx, func(tx pgx.Tx, q *query.Queries) error {
		todo, err := missing(q)
		if err != nil {
			return err
		}
		for _, m := range todo {
			switch err := tx.Conn().PgConn().Exec(ctx, m.SQL).Close(); {
			case sqlState(err) == duplicateTable:
				return fmt.Errorf("%s: a name is taken; choose another name or schema: %w", m.Name, err)
			case sqlState(err) == notAllowed:
				return fmt.Errorf("%s: migrate as the role that owns the tables, or may create them: %w", m.Name, err)
			case err != nil:
				return fmt.Errorf("%s: %w", m.Name, err)
			}
		}
		return nil
	})
}

// alter runs change in a durable transaction, one at a time in the database. It
// starts again whenever change would have to wait long for a lock.
func (d *database) alter(ctx context.Context, change func(pgx.Tx, *query.Queries) error) error {
	var blocked error
	for {
		err := d.tryAlter(ctx, change)
		switch state := sqlState(err); {
		case state == lockTimeout || state == deadlock:
			if blocked == nil {
				slog.WarnContext(ctx, "ferry: a migration is waiting for a lock that another transaction holds", "name", d.names.Name, "error", err)
			}
			blocked = err
		case blocked == nil || err == nil || ctx.Err() == nil:
			return d.leaveIfReadOnly(err)
		}
		if !backoff.Sleep(ctx, lockPause) {
			return fmt.Errorf("%w while a long transaction, such as pg_dump's, held a lock: %w", ctx.Err(), blocked)
		}
	}
}

func (d *database) tryAlter(ctx context.Context, change func(pgx.Tx, *query.Queries) error) error {
	tx, err := d.pool.BeginTx(ctx, durableTx(pgx.ReadCommitted))
	if err != nil {
		return err
	}
	defer tx.Rollback(ctx)
	q := d.queries(d.inTx(tx))
	if err := q.LockMigrations(ctx); err != nil {
		return err
	}
	if err := q.LimitLockWaits(ctx, lockWait); err != nil {
		return err
	}
	if err := change(tx, q); err != nil {
		return err
	}
	return d.commit(ctx, tx)
}
