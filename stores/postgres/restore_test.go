package postgres_test

import (
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/postgres"
)

// restoreInto dumps an outbox that is in use, and checks the copy.
func restoreInto(t *testing.T, url string) (original, restored outbox) {
	o := create(t, connect(t, testkit.PostgresURL(t)), postgres.Config{Lanes: 1, Migrations: typedFiles})
	dead := typedRow("dead", `{"order_id":"o"}`)
	dead.Group = 2
	testkit.Must(t, o.NoTx().Append(t.Context(), []ferry.Row{dead}))
	letters := o.bury(o.expect("dead")...)
	o.press()
	uncommitted := begin(t, o.db)
	o.add(o.Tx(uncommitted), "uncommitted")
	o.add(o.NoTx(), "open")
	o.survey()
	o.expect("open")
	o.add(o.NoTx(), "pending")

	psql(t, url, tool(t, "", "pg_dump", "--no-owner", "--schema="+o.cfg.Schema, testkit.PostgresURL(t)))
	testkit.Must(t, uncommitted.Rollback(t.Context()))
	restored = create(t, connect(t, url), o.cfg)
	restored.add(restored.NoTx(), "new")
	restored.redrive(letters...)
	restored.expectColumns("ferry_id, order_id", "dead o", "open", "pending", "new")
	restored.claim(ferry.Claim{})
	restored.expect("dead", "open", "pending", "new")
	restored.press()
	restored.expectFinding("sequence", ferry.SeverityOK, "")
	restored.expectFinding("clone", ferry.SeverityWarning, "copy")
	return o, restored
}

func TestRestoreIntoAnotherClusterDeliversAll(t *testing.T) {
	t.Parallel()
	_, restored := restoreInto(t, testkit.StartPostgres(t, "fsync=off", "autovacuum=off").URL)
	restored.expectFinding("durability", ferry.SeverityProblem, "fsync")
	restored.expectFinding("autovacuum", ferry.SeverityWarning, "off")
}

func TestResetIDPartsACloneFromItsOriginal(t *testing.T) {
	t.Parallel()
	original, clone := restoreInto(t, newDatabase(t))
	if clone.Meta() != original.Meta() {
		t.Fatalf("the clone is %v and the original %v", clone.Meta(), original.Meta())
	}
	clone.add(clone.NoTx(), "kept")
	testkit.Must(t, postgres.ResetID(t.Context(), clone.db, name, clone.cfg))

	_, err := clone.Lease(t.Context(), ferry.Lease{Relay: "stale", TTL: time.Hour})
	testkit.WantError(t, err, nil, "id has changed")
	clone = open(t, clone.db, clone.cfg)
	if clone.Meta().ID == original.Meta().ID || len(testkit.Status(clone.t, clone.Store).Relays) != 0 {
		t.Errorf("after the reset the clone is %+v", testkit.Status(clone.t, clone.Store))
	}
	clone.expectFinding("clone", ferry.SeverityOK, "")
	original.expectFinding("clone", ferry.SeverityOK, "")
	clone.expect("kept")
}

// The fixtures are dumps of what each release wrote. Never change them.
func TestStoredOutboxesAreOpenedAndDelivered(t *testing.T) {
	t.Run("format 1", func(t *testing.T) { deliverFixture(t, "format1.sql", open) })
	t.Run("format 1, migrated", func(t *testing.T) { deliverFixture(t, "format1.sql", create) })
	t.Run("revision 1", func(t *testing.T) { deliverFixture(t, "format1_revision1.sql", open) })
}

func deliverFixture(t *testing.T, file string, open func(testing.TB, *pgxpool.Pool, postgres.Config) outbox) {
	t.Parallel()
	url := newDatabase(t)
	dump, err := os.ReadFile("testdata/" + file)
	testkit.Must(t, err)
	run(t, connect(t, url), string(dump))
	o := open(t, connect(t, url), postgres.Config{Schema: "public", Migrations: files("0001_columns.sql", "")})
	if s := testkit.Status(o.t, o.Store); s.Pending != 5 || s.Dead != 1 || s.Held != 1 {
		t.Fatalf("the fixture has %+v", s.LaneStats)
	}

	// The outbox's id is fixed, so it gets a broker of its own.
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "orders"))
	testkit.Must(t, err)
	t.Cleanup(cluster.Close)
	o.startRelay(cluster.ListenAddrs(), true, ferry.RelayConfig{})
	o.awaitEmpty()
	_, err = ferry.Redrive(t.Context(), o.Store, ferry.Selection{All: true})
	testkit.Must(t, err)
	testkit.Eventually(t, "the outbox is empty", func() bool { return testkit.Status(o.t, o.Store).LaneStats == ferry.LaneStats{} })

	records := testkit.ReadCommitted(t, cluster.ListenAddrs(), "orders")
	want := map[string][]string{"a": {"dead", "held"}, "b": {"open 1", "open 2", "pending", ""}, "": {"\x00\xff"}}
	if got := valuesByKey(records); !reflect.DeepEqual(got, want) {
		t.Errorf("Kafka has %q, want %q", got, want)
	}
	for _, r := range records {
		headers := map[string]string{}
		for _, h := range r.Headers {
			headers[h.Key] = string(h.Value)
		}
		if string(r.Value) == "dead" && (headers[ferry.HeaderID] != "id-dead" || headers["tenant"] != "t-1") {
			t.Errorf("the dead letter has the headers %q", headers)
		}
	}

	inbox := newInbox(t, o.db, postgres.InboxConfig{})
	for id, isNew := range map[string]bool{"seen": false, "unseen": true} {
		if ran, err := inbox.Once(t.Context(), id, doNothing); ran != isNew || err != nil {
			t.Errorf("id %q ran: %t, %v", id, ran, err)
		}
	}
}
