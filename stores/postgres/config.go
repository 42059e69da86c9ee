package postgres

import (
	"context"
	"fmt"
	"io/fs"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/stores/postgres/internal/query"
	"github.com/ferry-outbox/ferry-go/stores/postgres/internal/schema"
)

// Config holds an outbox's settings.
type Config struct {
	// Schema holds the outbox's tables, and is created if it is missing. It is
	// taken as written, without folding case. Empty means to follow the
	// connection's search_path, which usually leads to "public".
	Schema string

	// Lanes is how many batches may be open at once. It is fixed when the
	// outbox is created. Zero means 8 then, and later whatever the outbox has.
	Lanes int

	// Migrations add the application's own columns to the events table.
	// ferrygen writes them: files named 0001_name.sql, 0002_name.sql and so on,
	// at the root. [Migrate] applies them with the outbox's schema as the
	// search_path, and [Open] refuses an outbox that lacks one.
	Migrations fs.FS

	// NoNotify turns off LISTEN and NOTIFY. A relay in another process than
	// the writer then finds new events by polling.
	NoNotify bool
}

func (c Config) typedSteps() ([]schema.Step, error) {
	if c.Migrations == nil {
		return nil, nil
	}
	steps, err := schema.Read(c.Migrations)
	if err != nil {
		return nil, fmt.Errorf("%w Config.Migrations: %w", ferry.ErrInvalid, err)
	}
	return steps, nil
}

// maxIdentifier is the length at which PostgreSQL silently cuts a name short.
const maxIdentifier = 63

func newNames(schemaName, name string, lanes int) (*schema.Names, error) {
	meta, err := ferry.NewMeta(name, lanes)
	if err != nil {
		return nil, err
	}
	if len(schemaName) > maxIdentifier || !utf8.ValidString(schemaName) || strings.ContainsFunc(schemaName, unicode.IsControl) {
		return nil, fmt.Errorf("%w schema %.70q: use at most %d bytes of UTF-8 without control characters", ferry.ErrInvalid, schemaName, maxIdentifier)
	}
	return &schema.Names{Schema: schemaName, Name: name, Lanes: meta.Lanes}, nil
}

// locate checks the names and settles the schema. Without one, that is where
// the search_path finds the table with the given suffix, or would create it.
func locate(ctx context.Context, db *pgxpool.Pool, schemaName, name string, lanes int, suffix string) (*schema.Names, error) {
	names, err := newNames(schemaName, name, lanes)
	switch {
	case err != nil:
		return nil, err
	case db == nil:
		return nil, fmt.Errorf("%w pool: it is nil", ferry.ErrInvalid)
	case schemaName != "":
		return names, nil
	}
	if schemaName, err = query.New(autocommit{db}).DefaultSchema(ctx, names.Relation(suffix)); err != nil {
		return nil, err
	}
	if schemaName == "" {
		return nil, fmt.Errorf("%w search_path: it names no schema that exists; set Schema in the config", ferry.ErrInvalid)
	}
	return newNames(schemaName, name, lanes)
}
