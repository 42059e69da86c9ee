package postgres_test

import (
	"testing"
	"time"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/postgres"
)

// leaveSequenceBehind does what a move by logical replication does.
func (o outbox) leaveSequenceBehind() { o.exec("SELECT setval('SCHEMA_.orders_positions', 1)") }

func TestResetIDRaisesASequenceThatWasLeftBehind(t *testing.T) {
	for highest, setUp := range map[string]func(o outbox) (pending []string){
		"an event": func(o outbox) []string { o.add(o.NoTx(), "old"); return []string{"old"} },
		"an open batch": func(o outbox) []string {
			o.add(o.NoTx(), "old")
			o.next()
			o.exec("DELETE FROM SCHEMA_.orders_events")
			return nil
		},
		"a letter": func(o outbox) []string { o.fill(1); o.bury(o.next()...); return nil },
	} {
		t.Run(highest, func(t *testing.T) {
			eachRevision(t, func(t *testing.T, o outbox) {
				o.press()
				pending := setUp(o)
				o.leaveSequenceBehind()
				for range 2 {
					relay := testkit.NewRelay(t, o.Store, new(testkit.Publisher), ferry.RelayConfig{})
					testkit.WantError(t, relay.Drain(t.Context()), ferry.ErrNotMigrated, "sequence", "migrate --new-id")
				}

				testkit.Must(t, postgres.ResetID(t.Context(), o.db, name, o.cfg))
				o = open(t, o.db, o.cfg)
				o.expectFinding("sequence", ferry.SeverityOK, "")
				o.add(o.NoTx(), "new")
				if rows := o.expect(append(pending, "new")...); rows[len(rows)-1].Pos != 5 {
					t.Errorf("after position 4 came %d", rows[len(rows)-1].Pos)
				}
			})
		})
	}
}

func TestEventsBelowTheFloorsAreNotCountedAsNone(t *testing.T) {
	t.Parallel()
	o := newOutbox(t)
	o.press()
	o.leaveSequenceBehind()
	o.add(o.NoTx(), "hidden")
	_, err := o.Stats(t.Context())
	testkit.WantError(t, err, nil, "sequence", "migrate --new-id")
	o.add(o.NoTx(), "hidden too", "seen")
	o.expectFinding("sequence", ferry.SeverityProblem, "2 events")

	testkit.Must(t, postgres.ResetID(t.Context(), o.db, name, o.cfg))
	open(t, o.db, o.cfg).expect("hidden", "hidden too", "seen")
}

func TestRelayResetsFloorsThatAreAheadOfTheSequence(t *testing.T) {
	t.Parallel()
	o := newOutbox(t)
	o.press()
	o.leaveSequenceBehind()
	_, err := o.Lease(t.Context(), ferry.Lease{Relay: "r", TTL: time.Hour})
	testkit.Must(t, err)
	o.add(o.NoTx(), "a", "b", "c")
	o.expect("a", "b", "c")
}
