package postgres_test

import (
	"sync"
	"testing"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/postgres"
)

func TestFrozenClaimDoesNotBlockItsSuccessor(t *testing.T) {
	const syncMessage = 5
	for what, withhold := range map[string]int{"before its request ends": syncMessage, "before it reads the reply": 0} {
		t.Run(what, func(t *testing.T) {
			t.Parallel()
			o := newOutbox(t, setting("lock_timeout", "60s"))
			var w wire
			app := testkit.Name(t)
			stale := open(t, connect(t, testkit.PostgresURL(t), poolSize(1), w.attach, setting("application_name", app)), o.cfg)
			_, err := stale.Claim(t.Context(), ferry.Claim{Token: "first"})
			testkit.Must(t, err)

			// The reply is more than the sockets can hold.
			o.fill(4)
			run(t, o.db, "UPDATE "+o.table("events")+" SET ferry_value = repeat('x', 8000000)::bytea")
			f := w.freezeNext(withhold)
			thaw := sync.OnceFunc(func() { close(f.thaw) })
			defer thaw()
			done := make(chan error, 1)
			go func() {
				_, err := stale.Claim(t.Context(), ferry.Claim{Prev: "first", Token: "stale", MaxRows: 4, MaxBytes: 64 << 20})
				done <- err
			}()
			testkit.Receive(t, "the claim is frozen", f.frozen)
			testkit.Eventually(t, "the server waits for the frozen relay", func() bool {
				return ask[bool](t, o.db, "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = $1 AND wait_event = 'ClientWrite')", app)
			})

			_, err = o.Claim(t.Context(), ferry.Claim{Prev: "stale", Token: "successor", Landed: true})
			testkit.Must(t, err)
			thaw()
			testkit.Must(t, testkit.Receive(t, "the result", done))
			_, err = stale.Claim(t.Context(), ferry.Claim{Prev: "stale", Token: "again", Landed: true})
			testkit.WantError(t, err, ferry.ErrConflict, "lane 0")
			o.expect()
		})
	}
}

func TestClaimSurvivesACrashDespiteAsynchronousCommit(t *testing.T) {
	t.Parallel()
	server := testkit.StartPostgres(t, "synchronous_commit=off", "wal_writer_delay=10s")
	o := create(t, connect(t, server.URL, poolSize(1)), postgres.Config{Lanes: 1, NoNotify: true})
	o.add(o.NoTx(), "a")
	_, err := o.Claim(t.Context(), ferry.Claim{Token: "durable", MaxRows: 1})
	testkit.Must(t, err)
	if now := ask[string](t, o.db, "SELECT current_setting('synchronous_commit') || current_setting('enable_seqscan')"); now != "offon" {
		t.Errorf("the claim's settings outlived it: %s", now)
	}
	server.Kill()
	server.Start()
	o.db.Reset()
	if batch, err := o.Load(t.Context(), 0); err != nil || batch.Token != "durable" || len(batch.Positions) != 1 {
		t.Errorf("after the crash the batch is %+v: %v", batch, err)
	}
	o.expectFinding("durability", ferry.SeverityWarning, "synchronous_commit")
}

// The procedure picks rows in one way if each is within its share of MaxBytes,
// and in another if not.
func TestByteCapHoldsOnEitherSideOfARowsShare(t *testing.T) {
	t.Parallel()
	o := newOutbox(t)
	o.add(o.NoTx(), "a", "b", "cc", "d") // of 3, 3, 4 and 3 bytes
	for maxBytes, want := range map[int]int{0: 1, 9: 2, 10: 3, 12: 3, 13: 4, 15: 4, 16: 4} {
		batch, err := o.Load(t.Context(), 0)
		testkit.Must(t, err)
		claimed, err := o.Claim(t.Context(), ferry.Claim{Prev: batch.Token, Token: batch.Token + "x", MaxRows: 4, MaxBytes: maxBytes})
		testkit.Must(t, err)
		batch, err = o.Load(t.Context(), 0)
		if len(claimed.Rows) != want || len(batch.Positions) != want {
			t.Errorf("%d bytes took %d rows and recorded %d, want %d: %v", maxBytes, len(claimed.Rows), len(batch.Positions), want, err)
		}
	}
}

// Beside many letters, a claim searches for each group's in another way.
func TestKeysAreHeldBesideManyLetters(t *testing.T) {
	t.Parallel()
	o := newOutbox(t)
	o.exec(`INSERT INTO SCHEMA_.orders_letters SELECT -n, -n, now(), 0, '', '', 't', NULL, NULL, '', NULL, 'held', '', now(), true
		FROM generate_series(1, 5000) n`)
	o.add(o.NoTx(), "a", "b", "c")
	rows := o.expect("a", "b", "c")
	dead := o.bury(rows[1])
	o.expect("a")
	o.add(o.NoTx(), "d")
	o.expect()
	o.redrive(dead...)
	o.add(o.NoTx(), "e")
	o.expect("b")
	o.add(o.NoTx(), "f")
	o.expect()
	o.redrive(3, 4, 5, 6)
	o.expect("c", "d", "e", "f")
}

func TestClaimHoldsAtMost8MiBAndLettersSayTheirSize(t *testing.T) {
	t.Parallel()
	o := newOutbox(t)
	o.add(o.NoTx(), "dead")
	o.bury(o.next()...)
	large, free := newRow("large"), newRow("free")
	large.Value, free.Group = make([]byte, 4<<20-2), 2
	testkit.Must(t, o.NoTx().Append(t.Context(), []ferry.Row{large, large, free, large, free}))
	for _, held := range []int{2, 1} {
		if got := o.claim(ferry.Claim{Landed: true, MaxRows: 10}); got.Held != held || len(got.Rows) != 1 {
			t.Errorf("held %d and took %d, want %d and 1", got.Held, len(got.Rows), held)
		}
	}
	letters, err := o.Letters(t.Context(), ferry.LetterQuery{After: 1, Limit: 1, Brief: true})
	testkit.Must(t, err)
	if l := letters[0]; l.Size() != 4<<20 || l.Value != nil || string(l.Key) != "k" {
		t.Errorf("a brief letter has the size %d, %d bytes of its value and the key %q", l.Size(), len(l.Value), l.Key)
	}
}
