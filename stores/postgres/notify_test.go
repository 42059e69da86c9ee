package postgres_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/postgres"
)

// watch counts wake-ups until the test ends.
func (o outbox) watch() (*atomic.Int64, *testkit.Task) {
	var wakes atomic.Int64
	return &wakes, testkit.Go(o.t, func(ctx context.Context) error { return o.Watch(ctx, func() { wakes.Add(1) }) })
}

// listener is the FROM clause that finds the outbox's listening connection.
func (o outbox) listener() string {
	return ` FROM pg_stat_activity WHERE state = 'idle' AND query = 'LISTEN "ferry_` + o.Meta().ID + `"'`
}

func TestAppendWakesTheSameProcessWithoutNotify(t *testing.T) {
	t.Parallel()
	o := create(t, connect(t, testkit.PostgresURL(t)), postgres.Config{NoNotify: true})
	wakes, _ := o.watch()
	testkit.Eventually(t, "an append wakes the watcher", func() bool {
		o.add(o.NoTx(), "a")
		return wakes.Load() > 0
	})
	if ask[int](t, o.db, "SELECT count(*)"+o.listener()) != 0 {
		t.Error("the store listens despite NoNotify")
	}
}

func TestNotifyIsSentOutsideTheTransactionAndCoalesced(t *testing.T) {
	t.Parallel()
	o := newOutbox(t, poolSize(2))
	other := open(t, connect(t, testkit.PostgresURL(t)), o.cfg)
	wakes, _ := other.watch()
	testkit.Eventually(t, "the watcher listens", func() bool { return wakes.Load() == 1 })

	// The transaction never commits, so it cannot be what notifies.
	const appends = 200
	tx, start := begin(t, o.db), time.Now()
	for range appends {
		o.add(o.Tx(tx), "a")
	}
	testkit.Eventually(t, "a notification arrives", func() bool { return wakes.Load() > 1 })
	if n, took := wakes.Load()-1, time.Since(start); n > 1+int64(took/(10*time.Millisecond)) {
		t.Errorf("%d appends sent %d notifications in %v", appends, n, took)
	}
}

func TestWatchReportsALostConnectionAndStartsAgain(t *testing.T) {
	t.Parallel()
	o := newOutbox(t, poolSize(1))
	for range 2 {
		wakes, watch := o.watch()
		testkit.Eventually(t, "the watcher listens", func() bool { return wakes.Load() == 1 })
		run(t, o.db, "SELECT pg_terminate_backend(pid)"+o.listener())
		testkit.WantError(t, watch.Wait(), nil, "listen")
	}
}

func TestStoppedWatchLeavesNoConnection(t *testing.T) {
	t.Parallel()
	o := newOutbox(t)
	ctx, stop := context.WithCancel(t.Context())
	listeners := 0
	err := o.Watch(ctx, func() {
		listeners = ask[int](t, o.db, "SELECT count(*)"+o.listener())
		stop()
	})
	testkit.WantError(t, err, context.Canceled)
	if listeners != 1 {
		t.Errorf("%d connections listened", listeners)
	}
	testkit.Eventually(t, "the connection is closed", func() bool { return ask[int](t, o.db, "SELECT count(*)"+o.listener()) == 0 })
}

func TestRelayDeliversAnEventThatWokeNobody(t *testing.T) {
	t.Parallel()
	brokers := testkit.Brokers(t)
	o := newOutbox(t)
	o.startRelay(brokers, false, ferry.RelayConfig{})
	first := newRow("announced")
	first.Topic = testkit.Topic(t, brokers, 1)
	testkit.Must(t, o.NoTx().Append(t.Context(), []ferry.Row{first}))
	o.awaitEmpty() // the claim that deleted it has found the lane empty

	silent := open(t, o.db, postgres.Config{Schema: o.cfg.Schema, NoNotify: true})
	row := newRow("unannounced")
	row.Topic = testkit.Topic(t, brokers, 1)
	testkit.Must(t, pgx.BeginFunc(t.Context(), o.db, func(tx pgx.Tx) error { return silent.Tx(tx).Append(t.Context(), []ferry.Row{row}) }))
	o.awaitEmpty()
	if got := testkit.ReadCommitted(t, brokers, row.Topic); len(got) != 1 || string(got[0].Value) != row.ID {
		t.Errorf("Kafka has %v", valuesByKey(got))
	}
}
