package postgres

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/stores/postgres/internal/query"
	"github.com/ferry-outbox/ferry-go/stores/postgres/internal/schema"
)

// Migrate creates the outbox or brings it up to date, in one transaction. Any
// number of processes may call it at once. If there is nothing to do it only
// reads.
func Migrate(ctx context.Context, db *pgxpool.Pool, name string, cfg Config) error {
	return outboxError("migrate", name, migrateOutbox(ctx, db, name, cfg))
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
	return d.migrate(ctx, func(q *query.Queries) ([]Migration, error) {
		stored, err := readOutbox(ctx, q, d.names, cfg.Lanes)
		if err != nil {
			return nil, err
		}
		own, app := ownMigrations(d.names, schema.Outbox), typedMigrations(d.names, typed)
		return slices.Concat(own[stored.version:], app[min(int(stored.TypedVersion), len(app)):]), nil
	})
}

// migrate applies the migrations that missing returns. It first calls missing
// without the lock, so that a process with nothing to do never waits for another's
// migration.
func (d *database) migrate(ctx context.Context, missing func(*query.Queries) ([]Migration, error)) error {
	if todo, err := missing(d.q); err != nil || len(todo) == 0 {
		return err
	}
	return pgx.BeginTxFunc(ctx, d.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		q := d.queries(d.inTx(tx))
		if err := q.LockMigrations(ctx); err != nil {
			return err
		}
		todo, err := missing(q)
		if err != nil {
			return err
		}
		for _, m := range todo {
			if err := tx.Conn().PgConn().Exec(ctx, m.SQL).Close(); sqlState(err) == duplicateTable {
				return fmt.Errorf("%s: a name is taken; choose another name or schema: %w", m.Name, err)
			} else if err != nil {
				return fmt.Errorf("%s: %w", m.Name, err)
			}
		}
		return nil
	})
}

// A Migration is a file for a tool such as goose, Atlas or psql. It records its
// own version in the database, so you may rename it to fit your numbering.
type Migration struct {
	// Name is like "0001_orders_outbox.sql".
	Name string

	// SQL carries goose's annotations, which other tools take as comments.
	SQL string
}

// Migrations returns, in order, the SQL that [Migrate] would run on an empty
// database: Ferry's own, numbered from 1, and then cfg.Migrations, numbered
// from 1001. An empty cfg.Schema means "public". The outbox's id is made when
// the SQL runs, so each database gets its own.
func Migrations(name string, cfg Config) ([]Migration, error) {
	names, err := newNames(cmp.Or(cfg.Schema, "public"), name, cfg.Lanes)
	if err != nil {
		return nil, outboxError("print", name, err)
	}
	typed, err := cfg.typedSteps()
	if err != nil {
		return nil, outboxError("print", name, err)
	}
	return append(ownMigrations(names, schema.Outbox), typedMigrations(names, typed)...), nil
}

func ownMigrations(names *schema.Names, steps []schema.Step) []Migration {
	all := make([]Migration, len(steps))
	for i, step := range steps {
		all[i] = newMigration(i+1, names, step.Title, names.Render(step.SQL))
	}
	return all
}

// The search_path is saved and restored, because SET LOCAL does nothing for a
// tool that runs a file outside a transaction.
const (
	beforeTyped = `SELECT set_config('ferry.search_path', current_setting('search_path'), false);
SELECT set_config('search_path', 'outbox_schema', false);

`
	afterTyped = `
;
SELECT set_config('search_path', current_setting('ferry.search_path'), false);
UPDATE outbox_meta SET typed_version = `
)

func typedMigrations(names *schema.Names, steps []schema.Step) []Migration {
	all := make([]Migration, len(steps))
	for i, step := range steps {
		sql := fmt.Sprintf("%s%s%s%d;\n", names.Render(beforeTyped), step.SQL, names.Render(afterTyped), i+1)
		all[i] = newMigration(1001+i, names, step.Title, sql)
	}
	return all
}

func newMigration(number int, names *schema.Names, title, sql string) Migration {
	return Migration{
		Name: fmt.Sprintf("%04d_%s_%s.sql", number, names.Name, title),
		SQL:  "-- +goose Up\n-- +goose StatementBegin\n" + sql + "-- +goose StatementEnd\n",
	}
}

// ResetID gives a copy of an outbox an id of its own, so that its relays and
// those of the original stop fencing each other. All else stays. A batch that
// was open is still settled by the writer that it recorded.
//
// Stop the copy's relays first: a [Store] that was opened before fails its
// next lease.
func ResetID(ctx context.Context, db *pgxpool.Pool, name string, cfg Config) error {
	s, err := open(ctx, db, name, cfg)
	if err != nil {
		return outboxError("reset the id of", name, err)
	}
	fresh, err := ferry.NewMeta(name, 0)
	if err != nil {
		return outboxError("reset the id of", name, err)
	}
	return outboxError("reset the id of", name, s.q.ResetID(ctx, fresh.ID))
}
