package postgres_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/postgres"
)

func TestSoundOutboxPassesEveryCheck(t *testing.T) {
	t.Parallel()
	o := newOutbox(t)
	o.press()
	findings, err := o.Diagnose(t.Context(), o.Meta())
	testkit.Must(t, err)
	var checks []string
	for _, f := range findings {
		if checks = append(checks, f.Check); f.Severity != ferry.SeverityOK {
			t.Errorf("found %+v", f)
		}
	}
	if got := strings.Join(checks, ", "); got != "format, server, durability, primary, autovacuum, logged tables, sequence, pooler, clone" {
		t.Errorf("the checks are %s", got)
	}
}

func TestRemediesMendTheSequence(t *testing.T) {
	t.Parallel()
	o := newOutbox(t)
	o.press()
	for damage, mention := range map[string]string{"ALTER SEQUENCE %s CACHE 9": "CACHE 9", "SELECT setval('%s', 1)": "set back"} {
		o.add(o.NoTx(), "a", "b")
		run(t, o.db, fmt.Sprintf(damage, o.table("positions")))
		remedy := o.expectFinding("sequence", ferry.SeverityProblem, mention).Remedy
		run(t, o.db, remedy[strings.Index(remedy, "ALTER"):])
		o.expectFinding("sequence", ferry.SeverityOK, "")
		o.add(o.NoTx(), "c")
		o.expect("a", "b", "c")
	}
}

func TestUnloggedAndReadOnlyAreProblems(t *testing.T) {
	t.Parallel()
	o := newOutbox(t)
	run(t, o.db, "ALTER TABLE "+o.table("events")+" SET UNLOGGED")
	reader := open(t, connect(t, testkit.PostgresURL(t), setting("default_transaction_read_only", "on")), o.cfg)
	reader.expectFinding("logged tables", ferry.SeverityProblem, "orders_events")
	reader.expectFinding("primary", ferry.SeverityProblem, "read-only")
}

// as opens the outbox as a new role. In grants, SCHEMA_ and ROLE_ stand for the names.
func (o outbox) as(grants string) outbox {
	role := testkit.Name(o.t)
	run(o.t, o.db, "CREATE ROLE "+role)
	o.t.Cleanup(func() { run(o.t, o.db, "DROP OWNED BY "+role+"; DROP ROLE "+role) })
	run(o.t, o.db, strings.NewReplacer("SCHEMA_", o.cfg.Schema, "ROLE_", role).Replace("GRANT USAGE ON SCHEMA SCHEMA_ TO ROLE_;"+grants))
	return create(o.t, connect(o.t, testkit.PostgresURL(o.t), setting("role", role)), o.cfg)
}

const (
	writerRights   = `GRANT SELECT ON SCHEMA_.orders_meta TO ROLE_; GRANT INSERT ON SCHEMA_.orders_events TO ROLE_;`
	tableRights    = `GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA SCHEMA_ TO ROLE_;`
	sequenceRights = `GRANT SELECT ON SEQUENCE SCHEMA_.orders_positions TO ROLE_;`
)

func TestDocumentedRightsSuffice(t *testing.T) {
	t.Parallel()
	o := create(t, connect(t, testkit.PostgresURL(t)), postgres.Config{Lanes: 1, Migrations: typedFiles})
	writer, relay := o.as(writerRights), o.as(tableRights+sequenceRights)
	relay.tour()
	_, err := writer.Ready(t.Context())
	testkit.WantError(t, err, nil, "permission denied")

	// The relay's role sees the other's lock, though nothing else of its connection.
	tx := begin(t, writer.db)
	testkit.Must(t, writer.Tx(tx).Append(t.Context(), []ferry.Row{typedRow("late", `{"order_id":"o"}`)}))
	relay.press()
	testkit.Must(t, tx.Commit(t.Context()))
	relay.expectLate()
}

func TestRelayWorksWithoutTheSequence(t *testing.T) {
	t.Parallel()
	relay := newOutbox(t).as(tableRights)
	relay.tour()
	relay.expectFinding("sequence", ferry.SeverityWarning, "may not read")
}
