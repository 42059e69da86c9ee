package postgres_test

import (
	"fmt"
	"testing"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

func TestOpenWriterIsNamedAndLeavesIdlePollsCheap(t *testing.T) {
	o := newMeteredOutbox(t)
	if found := testkit.Status(t, o.Store).OpenTransaction; found != (ferry.OpenTransaction{}) {
		t.Errorf("with no writer, found %+v", found)
	}
	o.fill(1)
	dead := o.bury(o.next()...)
	writers := connect(t, testkit.PostgresURL(t), setting("application_name", "billing"))
	slow, younger := begin(t, writers), begin(t, writers)
	o.add(o.Tx(slow), "late")
	o.add(o.Tx(younger), "undone")
	o.fill(20_000)
	o.drain()
	// A trickle takes a claim for each event, and each leaves a version of its lane's row.
	o.exec(`INSERT INTO SCHEMA_.orders_lanes (lane, turn) SELECT 0, -n FROM generate_series(1, 20000) n;
		DELETE FROM SCHEMA_.orders_lanes WHERE turn < 0`)

	want := fmt.Sprintf("pid %d (billing)", slow.Conn().PgConn().PID())
	if found := testkit.Status(t, o.Store).OpenTransaction; found.Name != want || found.Age <= 0 {
		t.Errorf("found %+v, want %s", found, want)
	}
	o.expectFinding("transactions", ferry.SeverityWarning, want)

	poll := func(want int) {
		t.Helper()
		if ready, err := o.Ready(t.Context()); err != nil || len(ready) != want {
			t.Fatalf("ready lanes are %v: %v", ready, err)
		}
	}
	if first, next := o.meter(buffers, func() { poll(0) }), o.meter(buffers, func() { poll(0) }); first < 200 || next > 50 {
		t.Errorf("the first idle poll used %d buffers, and the next %d", first, next)
	}

	// Each way in which an event can appear is noticed at once.
	for id, appear := range map[string]func(){
		"new":  func() { o.add(o.NoTx(), "new") },
		"1":    func() { open(t, writers, o.cfg).redrive(dead...) },
		"late": func() { testkit.Must(t, slow.Commit(t.Context())) },
	} {
		appear()
		poll(1)
		o.expect(id)
		o.expect()
		poll(0)
	}
	testkit.Must(t, younger.Rollback(t.Context()))
	o.expectFinding("transactions", ferry.SeverityOK, "")
}
