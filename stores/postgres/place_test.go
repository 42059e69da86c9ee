package postgres_test

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/postgres"
)

// It is not parallel, because it replaces the default logger.
func TestOutboxFurtherDownTheSearchPathIsReported(t *testing.T) {
	var log strings.Builder
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))

	o := newOutbox(t)
	tenant := newSchema(t, o.db, "")
	run(t, o.db, "CREATE SCHEMA "+tenant)
	open(t, connect(t, testkit.PostgresURL(t), setting("search_path", o.cfg.Schema+","+tenant)), postgres.Config{}).expectFinding("schema", ferry.SeverityOK, "")
	if log.Len() > 0 {
		t.Errorf("an outbox in the first schema logged %s", &log)
	}

	db := connect(t, testkit.PostgresURL(t), setting("search_path", tenant+","+o.cfg.Schema))
	testkit.Must(t, postgres.Migrate(t.Context(), db, name, postgres.Config{}))
	if want := "schema=" + o.cfg.Schema + " first_schema=" + tenant; !strings.Contains(log.String(), want) {
		t.Errorf("the log lacks %q: %s", want, &log)
	}
	open(t, db, postgres.Config{}).expectFinding("schema", ferry.SeverityWarning, tenant)
}

func TestRenamedSchemaIsNamedAndMended(t *testing.T) {
	eachRevision(t, func(t *testing.T, o outbox) {
		o.add(o.NoTx(), "mine")
		cfg := postgres.Config{Schema: newSchema(t, o.db, "")}
		o.exec("ALTER SCHEMA SCHEMA_ RENAME TO " + cfg.Schema)

		// The functions would now work on this one's tables.
		other := create(t, o.db, o.cfg)
		other.add(other.NoTx(), "the other's")

		renamed := open(t, o.db, cfg)
		renamed.add(renamed.NoTx(), "writers go on")
		_, status := ferry.ReadStatus(t.Context(), renamed.Store)
		_, lease := renamed.Lease(t.Context(), ferry.Lease{Relay: "r", TTL: time.Hour})
		for _, err := range []error{status, lease, renamed.tryClaim(t.Context(), ferry.Claim{})} {
			testkit.WantError(t, err, ferry.ErrNotMigrated, o.cfg.Schema, cfg.Schema, "ferry migrate")
		}
		renamed.expectFinding("schema", ferry.SeverityProblem, o.cfg.Schema)

		testkit.Must(t, postgres.Migrate(t.Context(), o.db, name, cfg))
		renamed.expect("mine", "writers go on")
		renamed.expect()
		renamed.tour()
		other.expect("the other's")
	})
}

func TestMissingOutboxNamesTheSchemasThatHaveOne(t *testing.T) {
	t.Parallel()
	db := connect(t, testkit.PostgresURL(t))
	name, cfg := testkit.Name(t), postgres.Config{Schema: newSchema(t, db, "")}
	testkit.Must(t, postgres.Migrate(t.Context(), db, name, cfg))
	_, err := postgres.Open(t.Context(), db, name, postgres.Config{})
	testkit.WantError(t, err, ferry.ErrNotMigrated, `"public"`, cfg.Schema, "--schema")
}
