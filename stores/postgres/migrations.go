package postgres

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ferry-outbox/ferry-go/stores/postgres/internal/schema"
)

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
//
// A later release adds files and changes none of Ferry's own. Those and the typed
// ones do not depend on each other, once the first file is applied.
func Migrations(name string, cfg Config) ([]Migration, error) {
	names, err := newNames(cmp.Or(cfg.Schema, "public"), name, cfg.Lanes)
	if err != nil {
		return nil, outboxError("print", name, err)
	}
	typed, err := cfg.typedSteps()
	if err != nil {
		return nil, outboxError("print", name, err)
	}
	own := ownSteps(names, schema.Outbox)
	return slices.Concat(
		export(names, own[:1], ""),
		export(names, own[1:], "outbox_meta, outbox_horizon"),
		export(names, typedSteps(names, typed), "outbox_events"),
	), nil
}

func ownSteps(names *schema.Names, steps []schema.Step) []Migration {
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

func typedSteps(names *schema.Names, steps []schema.Step) []Migration {
	all := make([]Migration, len(steps))
	for i, step := range steps {
		sql := fmt.Sprintf("%s%s%s%d;\n", names.Render(beforeTyped), step.SQL, names.Render(afterTyped), i+1)
		all[i] = newMigration(1001+i, names, step.Title, sql)
	}
	return all
}

func newMigration(number int, names *schema.Names, title, sql string) Migration {
	return Migration{Name: fmt.Sprintf("%04d_%s_%s.sql", number, names.Name, title), SQL: sql}
}

// Other tools do not try again after a lock timeout, so their files first take
// the locks in a loop. Outside a transaction the locks are not kept, and a later
// statement may fail rather than hold writers up.
const (
	takeLocks = `SELECT set_config('ferry.lock_timeout', current_setting('lock_timeout'), false);
SELECT set_config('lock_timeout', '%s', false);
DO $ferry$ BEGIN
    LOOP
        BEGIN
            LOCK TABLE %s IN ACCESS EXCLUSIVE MODE;
            EXIT;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            RAISE NOTICE 'another transaction holds a lock; letting others pass before the next try';
            PERFORM pg_sleep(%g);
        END;
    END LOOP;
END $ferry$;

`
	restoreLockTimeout = "SELECT set_config('lock_timeout', current_setting('ferry.lock_timeout'), false);\n"
)

// export makes files for other tools, of migrations that alter the given tables.
func export(names *schema.Names, steps []Migration, tables string) []Migration {
	files := slices.Clone(steps)
	for i := range files {
		sql := files[i].SQL
		if tables != "" {
			sql = names.Render(fmt.Sprintf(takeLocks, lockWait, tables, lockPause.Seconds())) + sql + restoreLockTimeout
		}
		files[i].SQL = "-- +goose Up\n-- +goose StatementBegin\n" + sql + "-- +goose StatementEnd\n"
	}
	return files
}
