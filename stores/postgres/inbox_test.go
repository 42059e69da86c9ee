package postgres_test

import (
	"context"
	"crypto/rand"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/postgres"
)

func doNothing(context.Context, pgx.Tx) error { return nil }

func inboxBeside(o outbox) *postgres.Inbox {
	return newInbox(o.t, o.db, postgres.InboxConfig{Schema: o.cfg.Schema})
}

func TestInboxTakesIDsUpToItsLimit(t *testing.T) {
	t.Parallel()
	inbox := inboxBeside(newOutbox(t))
	var longest string
	for len(longest) < 1024 {
		longest += rand.Text()[:16]
	}
	for _, id := range []string{longest, "é", "e\u0301", "a", "A", "a ", `'\`} {
		if ran, err := inbox.Once(t.Context(), id, doNothing); !ran || err != nil {
			t.Errorf("id %.20q ran: %t, %v", id, ran, err)
		}
	}
	for _, id := range []string{"", longest + "x", "a\x00", "\xff"} {
		_, err := inbox.Once(t.Context(), id, doNothing)
		testkit.WantError(t, err, ferry.ErrInvalid, "1024 bytes")
	}
}

func TestInboxRecordsNothingForABrokenHandler(t *testing.T) {
	t.Parallel()
	inbox := inboxBeside(newOutbox(t, poolSize(1)))
	_, err := inbox.Once(t.Context(), "a", func(ctx context.Context, tx pgx.Tx) error {
		_, _ = tx.Exec(ctx, "SELECT 1/0")
		return nil
	})
	testkit.WantError(t, err, pgx.ErrTxCommitRollback, "commit")

	func() {
		defer func() { _ = recover() }()
		_, err := inbox.Once(t.Context(), "a", func(context.Context, pgx.Tx) error { panic("handler") })
		t.Errorf("the panic was swallowed: %v", err)
	}()
	if ran, err := inbox.Once(t.Context(), "a", doNothing); !ran || err != nil {
		t.Errorf("the redelivery ran: %t, %v", ran, err)
	}
}

func TestPurgeGoesOnPastOneTransaction(t *testing.T) {
	t.Parallel()
	o := newOutbox(t)
	inbox := inboxBeside(o)
	run(t, o.db, "INSERT INTO "+o.table("inbox")+" SELECT n, now() - interval '2 days' FROM generate_series(1, 10001) n UNION ALL SELECT 0, now()")
	if n, err := inbox.Purge(t.Context(), 24*time.Hour); n != 10001 || err != nil {
		t.Errorf("purged %d: %v", n, err)
	}
	_, err := inbox.Purge(t.Context(), -time.Second)
	testkit.WantError(t, err, ferry.ErrInvalid, "negative")
}

func TestMissingAndNewerInboxesAreRefused(t *testing.T) {
	t.Parallel()
	o := newOutbox(t)
	cfg := postgres.InboxConfig{Schema: o.cfg.Schema}
	_, err := postgres.OpenInbox(t.Context(), o.db, name, cfg)
	testkit.WantError(t, err, ferry.ErrNotMigrated, "run MigrateInbox")
	_, err = postgres.OpenInbox(t.Context(), o.db, name, postgres.InboxConfig{Isolation: "serializable; SELECT"})
	testkit.WantError(t, err, ferry.ErrInvalid, "isolation")
	testkit.WantError(t, postgres.MigrateInbox(t.Context(), o.db, strings.ToUpper(testkit.Name(t)), cfg), ferry.ErrInvalid, "name")

	inboxBeside(o)
	run(t, o.db, "UPDATE "+o.table("inbox_format")+" SET version = 2")
	_, err = postgres.OpenInbox(t.Context(), o.db, name, cfg)
	testkit.WantError(t, err, ferry.ErrNewerFormat, "upgrade")
	testkit.WantError(t, postgres.MigrateInbox(t.Context(), o.db, name, cfg), ferry.ErrNewerFormat, "upgrade")
}

func TestPurgeTakesSmallerStepsAfterATimeout(t *testing.T) {
	t.Parallel()
	o := newOutbox(t)
	inbox := inboxBeside(o)
	o.exec(`INSERT INTO SCHEMA_.orders_inbox SELECT n, now() - interval '2 days' FROM generate_series(1, 2000) n;
		CREATE FUNCTION SCHEMA_.time_out() RETURNS trigger LANGUAGE plpgsql AS
			'BEGIN IF (SELECT count(*) FROM gone) > 500 THEN RAISE query_canceled; END IF; RETURN NULL; END';
		CREATE TRIGGER time_out AFTER DELETE ON SCHEMA_.orders_inbox REFERENCING OLD TABLE AS gone EXECUTE FUNCTION SCHEMA_.time_out()`)
	if n, err := inbox.Purge(t.Context(), time.Hour); n != 2000 || err != nil {
		t.Errorf("purged %d: %v", n, err)
	}
}
