package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/stores/internal/storekit"
	"github.com/ferry-outbox/ferry-go/stores/postgres/internal/query"
	"github.com/ferry-outbox/ferry-go/stores/postgres/internal/schema"
)

// Open returns the outbox that [Migrate] made. It fails with
// [ferry.ErrNotMigrated] or [ferry.ErrNewerFormat] unless the tables are of
// this release's format. The caller still owns db, and closes it when done.
func Open(ctx context.Context, db *pgxpool.Pool, name string, cfg Config) (*Store, error) {
	s, err := open(ctx, db, name, cfg)
	return s, outboxError("open", name, err)
}

func open(ctx context.Context, db *pgxpool.Pool, name string, cfg Config) (*Store, error) {
	typed, err := cfg.typedSteps()
	if err != nil {
		return nil, err
	}
	d, err := newDatabase(ctx, db, cfg.Schema, name, cfg.Lanes, "meta")
	if err != nil {
		return nil, err
	}
	q, names := d.q, d.names
	stored, err := readOutbox(ctx, q, names, cfg.Lanes)
	if err != nil {
		return nil, err
	}
	if err := checkCurrent(names, stored.version, len(schema.Outbox), "Migrate"); err != nil {
		return nil, err
	}
	if int(stored.TypedVersion) < len(typed) {
		return nil, fmt.Errorf("it has %d of the %d files of Config.Migrations; run Migrate first: %w", stored.TypedVersion, len(typed), ferry.ErrNotMigrated)
	}
	columns, err := q.Columns(ctx, names.Schema, names.Relation("events"))
	if err != nil {
		return nil, err
	}

	s := &Store{database: d, meta: ferry.Meta{Name: name, ID: stored.ID, Lanes: int(stored.Lanes)}}
	s.typed.columns = slices.DeleteFunc(columns, func(c string) bool { return strings.HasPrefix(c, "ferry_") })
	if !cfg.NoNotify {
		s.signal.Notify = s.notify
	}
	return s, nil
}

// storedOutbox is zero for an outbox that does not exist.
type storedOutbox struct {
	query.MetaRow
	version int
}

// readOutbox reads the stored identity. It fails for what Migrate cannot mend: a
// newer format, or another number of lanes.
func readOutbox(ctx context.Context, q *query.Queries, names *schema.Names, lanes int) (stored storedOutbox, err error) {
	stored.version, err = readVersion(ctx, q, names, "meta", q.Version, len(schema.Outbox))
	if err != nil || stored.version == 0 {
		return stored, err
	}
	if stored.MetaRow, err = q.Meta(ctx); err != nil {
		return stored, err
	}
	return stored, storekit.CheckLanes(int(stored.Lanes), lanes)
}

// readVersion returns zero if there is no table with the given suffix. It asks
// the catalog first, because a failed query would end a migration's transaction.
func readVersion(ctx context.Context, q *query.Queries, names *schema.Names, suffix string, read func(context.Context) (int32, error), known int) (int, error) {
	columns, err := q.Columns(ctx, names.Schema, names.Relation(suffix))
	if err != nil || len(columns) == 0 {
		return 0, err
	}
	if !slices.Contains(columns, "version") {
		return 0, fmt.Errorf("%w name: table %q is not Ferry's; choose another name or schema", ferry.ErrInvalid, names.Relation(suffix))
	}
	version, err := read(ctx)
	switch {
	case err != nil:
		return 0, fmt.Errorf("read the version from table %q: %w", names.Relation(suffix), err)
	case version < 1:
		return 0, fmt.Errorf("%w version %d in table %q", ferry.ErrInvalid, version, names.Relation(suffix))
	case int(version) > known:
		return 0, storekit.CheckFormat(int64(version), int64(known))
	}
	return int(version), nil
}

func checkCurrent(names *schema.Names, version, known int, remedy string) error {
	if version == 0 {
		return fmt.Errorf("it has no tables in schema %q; run %s first: %w", names.Schema, remedy, ferry.ErrNotMigrated)
	}
	return storekit.CheckFormat(int64(version), int64(known))
}

// outboxError names the operation that failed. It returns nil for nil.
func outboxError(op, name string, err error) error {
	return storekit.WrapError("postgres", op+" outbox", name, err)
}
