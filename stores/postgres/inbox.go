package postgres

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/stores/internal/storekit"
	"github.com/ferry-outbox/ferry-go/stores/postgres/internal/query"
	"github.com/ferry-outbox/ferry-go/stores/postgres/internal/schema"
)

// purgeChunk is how many ids one transaction deletes.
const purgeChunk = 5000

// InboxConfig holds an inbox's settings.
type InboxConfig struct {
	// Schema is as in [Config].
	Schema string

	// Isolation is that of the transactions of [Inbox.Once].
	// Empty means the database's default.
	Isolation pgx.TxIsoLevel

	_ [0]func() // not comparable, so that any field can be added
}

// An Inbox remembers which events were handled, so that a redelivery has no
// second effect. Give each consumer its own. It is safe for concurrent use.
type Inbox struct {
	database
	isolation pgx.TxIsoLevel
}

// MigrateInbox is [Migrate] for an inbox, which may share an outbox's name.
func MigrateInbox(ctx context.Context, db *pgxpool.Pool, name string, cfg InboxConfig) error {
	d, err := newDatabase(ctx, db, cfg.Schema, name, 0, "inbox_format")
	if err != nil {
		return inboxError("migrate", name, err)
	}
	return inboxError("migrate", name, d.migrate(ctx, func(q *query.Queries) ([]Migration, error) {
		version, err := readInboxVersion(ctx, q, d.names)
		return ownMigrations(d.names, schema.Inbox)[version:], err
	}))
}

// InboxMigrations is [Migrations] for an inbox.
func InboxMigrations(name string, cfg InboxConfig) ([]Migration, error) {
	names, err := newNames(cmp.Or(cfg.Schema, "public"), name, 0)
	if err != nil {
		return nil, inboxError("print", name, err)
	}
	return ownMigrations(names, schema.Inbox), nil
}

// OpenInbox is [Open] for an inbox.
func OpenInbox(ctx context.Context, db *pgxpool.Pool, name string, cfg InboxConfig) (*Inbox, error) {
	switch cfg.Isolation {
	case "", pgx.ReadUncommitted, pgx.ReadCommitted, pgx.RepeatableRead, pgx.Serializable:
	default:
		return nil, inboxError("open", name, fmt.Errorf("%w isolation level %.60q", ferry.ErrInvalid, cfg.Isolation))
	}
	d, err := newDatabase(ctx, db, cfg.Schema, name, 0, "inbox_format")
	if err != nil {
		return nil, inboxError("open", name, err)
	}
	version, err := readInboxVersion(ctx, d.q, d.names)
	if err == nil {
		err = checkCurrent(d.names, version, len(schema.Inbox), "MigrateInbox")
	}
	if err != nil {
		return nil, inboxError("open", name, err)
	}
	return &Inbox{database: d, isolation: cfg.Isolation}, nil
}

func readInboxVersion(ctx context.Context, q *query.Queries, names *schema.Names) (int, error) {
	return readVersion(ctx, q, names, "inbox_format", q.InboxVersion, len(schema.Inbox))
}

// Once records id and runs fn in one transaction, and reports whether that
// committed. If id is already recorded it skips fn; if another call is handling
// it, it waits for the outcome. fn may enqueue with tx, and must not end it.
// An error from fn rolls everything back and is returned as it is.
//
// An id has 1 to 1,024 bytes of UTF-8 without NUL.
func (in *Inbox) Once(ctx context.Context, id string, fn func(ctx context.Context, tx pgx.Tx) error) (ran bool, err error) {
	if err := storekit.CheckInboxID(id); err != nil {
		return false, in.wrapError("record in", err)
	}
	tx, err := in.begin(ctx, id)
	if tx == nil {
		return false, in.wrapError("record in", err)
	}
	defer tx.Rollback(ctx)
	if err := fn(ctx, tx); err != nil {
		return false, err
	}
	if err := tx.Commit(ctx); err != nil {
		return false, in.wrapError("commit to", err)
	}
	return true, nil
}

// begin returns a transaction that has recorded id, or nil if id is not new.
func (in *Inbox) begin(ctx context.Context, id string) (pgx.Tx, error) {
	for {
		tx, err := in.pool.BeginTx(ctx, pgx.TxOptions{IsoLevel: in.isolation})
		if err != nil {
			return nil, err
		}
		recorded, err := in.queries(in.inTx(tx)).Record(ctx, id)
		if err == nil && recorded > 0 {
			return tx, nil
		}
		_ = tx.Rollback(ctx) // if that fails, pgx closes the connection
		// Above READ COMMITTED, a serialization failure means that another call recorded
		// id at the same time. The next attempt sees its record.
		if sqlState(err) != serializationFailure {
			return nil, err
		}
	}
}

// Purge forgets the ids that were recorded more than olderThan ago, by the
// server's clock, and returns how many. An event that is delivered again after
// that is handled again. It deletes in short transactions.
func (in *Inbox) Purge(ctx context.Context, olderThan time.Duration) (int, error) {
	if err := storekit.CheckAge(olderThan); err != nil {
		return 0, in.wrapError("purge", err)
	}
	cutoff, err := in.q.Cutoff(ctx, olderThan.Microseconds())
	if err != nil {
		return 0, in.wrapError("purge", err)
	}
	for total := 0; ; {
		n, err := in.q.Purge(ctx, cutoff, purgeChunk)
		if total += int(n); err != nil || n < purgeChunk {
			return total, in.wrapError("purge", err)
		}
	}
}

func (in *Inbox) wrapError(op string, err error) error { return inboxError(op, in.names.Name, err) }

func inboxError(op, name string, err error) error {
	return storekit.WrapError("postgres", op+" inbox", name, err)
}
