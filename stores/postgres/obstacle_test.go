package postgres_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/postgres"
)

const (
	secureEvents = "ALTER TABLE SCHEMA_.orders_events ENABLE ROW LEVEL SECURITY;"
	policy       = "CREATE POLICY %s ON SCHEMA_.orders_events %s;"
)

func TestPoliciesThatHideRowsStopTheRelayWithTheCause(t *testing.T) {
	eachRevision(t, func(t *testing.T, o outbox) {
		o.add(o.NoTx(), "a", "b", "c")
		relay := o.as(manualGrants(o.t, "relay"))
		open := fmt.Sprintf(policy, "p", "USING (true)")
		for _, policies := range []string{
			"",
			fmt.Sprintf(policy+policy, "p", "FOR SELECT USING (true)", "q", "FOR INSERT WITH CHECK (true)"),
			fmt.Sprintf(policy, "p", "USING (ferry_id <> 'b')"),
			fmt.Sprintf(policy, "p", "TO pg_monitor USING (true)"),
			open + fmt.Sprintf(policy, "q", "AS RESTRICTIVE FOR DELETE USING (false)"),
		} {
			o.exec(secureEvents + policies)
			relay.expectEveryCallToFail("row-level security", "orders_events")
			o.exec("DROP POLICY IF EXISTS p ON SCHEMA_.orders_events; DROP POLICY IF EXISTS q ON SCHEMA_.orders_events")
		}

		// A policy that hides nothing is no obstacle, and the owner needs none.
		o.expectFinding("skipped rows", ferry.SeverityOK, "")
		o.exec(open)
		relay.expectFinding("skipped rows", ferry.SeverityOK, "")
		relay.expect("a", "b", "c")
		relay.expect()
	})
}

// expectEveryCallToFail checks a relay's and an operator's calls on a new Store.
func (o outbox) expectEveryCallToFail(cause, table string) {
	o.t.Helper()
	ctx, s := o.t.Context(), open(o.t, o.db, o.cfg)
	_, ready := s.Ready(ctx)
	_, load := s.Load(ctx, 0)
	_, claim := s.Claim(ctx, ferry.Claim{Token: "t"})
	_, convoy := s.ClaimAll(ctx, []ferry.Claim{{Token: "t"}})
	_, stats := s.Stats(ctx)
	_, letters := s.Letters(ctx, ferry.LetterQuery{Limit: 1})
	_, resolve := s.Resolve(ctx, ferry.Resolution{Positions: []uint64{1}})
	for _, err := range []error{ready, load, claim, convoy, stats, letters, resolve} {
		testkit.WantError(o.t, err, nil, cause, table)
	}
	s.expectFinding("skipped rows", ferry.SeverityProblem, cause)
}

func TestRowLevelSecurityIsFoundOnEveryTable(t *testing.T) {
	t.Parallel()
	o := newOutbox(t)
	relay := o.as(manualGrants(t, "relay"))
	for _, table := range []string{"letters", "lanes", "horizon", "leases"} {
		o.exec("ALTER TABLE " + o.table(table) + " ENABLE ROW LEVEL SECURITY")
		relay.expectEveryCallToFail("row-level security", table)
		o.exec("ALTER TABLE " + o.table(table) + " DISABLE ROW LEVEL SECURITY")
	}
	o.exec("ALTER TABLE SCHEMA_.orders_meta ENABLE ROW LEVEL SECURITY")
	_, err := relay.Lease(t.Context(), ferry.Lease{})
	for _, err := range append(entryPoints(t.Context(), relay.db, name, relay.cfg), err) {
		testkit.WantError(t, err, nil, "row-level security", "orders_meta")
	}
}

// The claim itself notices, so the first release's relays are safe too.
func TestPolicyThatComesDuringABatchFailsItsClaim(t *testing.T) {
	t.Parallel()
	o := newOutbox(t)
	relay := o.as(manualGrants(t, "relay"))
	o.add(o.NoTx(), "a")
	_, err := relay.Claim(t.Context(), ferry.Claim{Token: "sent", MaxRows: 1})
	testkit.Must(t, err)
	o.exec(secureEvents)
	_, err = relay.Claim(t.Context(), ferry.Claim{Prev: "sent", Token: "next", Landed: true})
	testkit.WantError(t, err, nil, "row-level security", "orders_events")
	o.expect()
}

func TestEventDeletedByHandStopsNothing(t *testing.T) {
	t.Parallel()
	o := newOutbox(t)
	o.add(o.NoTx(), "a", "b")
	o.expect("a", "b")
	o.exec("DELETE FROM SCHEMA_.orders_events WHERE ferry_id = 'a'")
	o.expect()
}

// skip makes a trigger skip the rows of a command, until undo is called.
func (o outbox) skip(command, table string) (undo func()) {
	o.exec(`CREATE FUNCTION SCHEMA_.skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
		CREATE TRIGGER skip BEFORE ` + command + " ON " + o.table(table) + " FOR EACH ROW EXECUTE FUNCTION SCHEMA_.skip()")
	return func() { o.exec("DROP FUNCTION SCHEMA_.skip CASCADE") }
}

func TestTriggerThatSkipsRowsFailsTheWrite(t *testing.T) {
	t.Parallel()
	o := newOutbox(t)
	o.add(o.NoTx(), "dead", "open")
	dead := o.bury(o.expect("dead", "open")[0])
	o.exec("UPDATE SCHEMA_.orders_events SET ferry_group = 2")
	burial := ferry.Burial{Pos: o.expect("open")[0].Pos, Cause: heldCause}
	claim := func(c ferry.Claim) func() error { return func() error { return o.tryClaim(t.Context(), c) } }
	redrive := func() error {
		_, err := o.Resolve(t.Context(), ferry.Resolution{Positions: dead})
		return err
	}
	for _, c := range []struct {
		command, table string
		write          func() error
	}{
		{"DELETE", "events", claim(ferry.Claim{Landed: true})},
		{"DELETE", "events", claim(ferry.Claim{Bury: []ferry.Burial{burial}})},
		{"INSERT", "letters", claim(ferry.Claim{Bury: []ferry.Burial{burial}})},
		{"INSERT", "events", claim(ferry.Claim{Add: []ferry.Row{newRow("copy")}})},
		{"UPDATE", "lanes", claim(ferry.Claim{Landed: true})},
		{"INSERT", "events", redrive},
		{"UPDATE", "lanes", redrive},
		{"DELETE", "letters", redrive},
	} {
		undo := o.skip(c.command, c.table)
		testkit.WantError(t, c.write(), nil, "trigger", c.table)
		o.expectFinding("skipped rows", ferry.SeverityProblem, c.table)
		undo()
	}
	o.expectColumns("ferry_id", "open")
	o.redrive(dead...)
	o.expect("dead")
}

func TestRuleAndTriggerStopARelayAtRevision0(t *testing.T) {
	t.Parallel()
	o := newRevision0(t)
	undo := o.skip("DELETE", "events")
	o.expectEveryCallToFail("trigger", "orders_events")
	o.exec("CREATE OR REPLACE FUNCTION SCHEMA_.skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'")
	o.expectEveryCallToFail("trigger", "orders_events")
	o.exec("CREATE OR REPLACE FUNCTION SCHEMA_.skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN OLD; END'")
	o.expectFinding("skipped rows", ferry.SeverityWarning, "trigger")
	o.tour()
	undo()
	o.exec("CREATE RULE keep AS ON DELETE TO SCHEMA_.orders_events DO INSTEAD NOTHING")
	o.expectEveryCallToFail("rule", "orders_events")
}

func TestEnqueueThatIsSkippedFails(t *testing.T) {
	eachDriver(t, postgres.Config{Lanes: 1, Migrations: typedFiles}, func(t *testing.T, o outbox, begin func() transaction) {
		o.skip("INSERT", "events")
		tx := begin()
		defer func() { testkit.Must(t, tx.rollback()) }()
		plain, typed := newRow("a"), typedRow("a", "{}")
		for _, rows := range [][]ferry.Row{{plain}, {plain, plain}, {typed}, {typed, typed}} {
			testkit.WantError(t, tx.Append(t.Context(), rows), nil, "trigger")
			testkit.WantError(t, o.NoTx().Append(t.Context(), rows), nil, "trigger")
		}
	})
}

func TestInboxTakesNoSkippedRowForARedelivery(t *testing.T) {
	t.Parallel()
	o := newOutbox(t, poolSize(1))
	inbox := inboxBeside(o)
	undo := o.skip("INSERT", "inbox")
	_, err := inbox.Once(t.Context(), "a", func(context.Context, pgx.Tx) error { panic("it ran without a record") })
	testkit.WantError(t, err, nil, "trigger", "orders_inbox")
	undo()
	if ran, err := inbox.Once(t.Context(), "a", doNothing); !ran || err != nil {
		t.Fatalf("the redelivery ran: %t, %v", ran, err)
	}

	undo = o.skip("DELETE", "inbox")
	_, err = inbox.Purge(t.Context(), 0)
	testkit.WantError(t, err, nil, "trigger", "orders_inbox")
	undo()
	o.exec("ALTER TABLE SCHEMA_.orders_inbox ENABLE ROW LEVEL SECURITY")
	_, err = inboxBeside(o.as(manualGrants(t, "consumer")+manualGrants(t, "writer"))).Purge(t.Context(), 0)
	testkit.WantError(t, err, nil, "row-level security", "orders_inbox")
}
