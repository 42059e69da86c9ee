package chaos

import (
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

func TestRelayKilledTwentyTimes(t *testing.T) {
	t.Parallel()
	// These mostly wait, so they run at once on any machine.
	var wg sync.WaitGroup
	defer wg.Wait()
	run := func(name string, test func(*testing.T)) { wg.Go(func() { t.Run(name, test) }) }

	run("DeliversExactlyOnceIfTransactional", func(t *testing.T) {
		r, result := killTwentyTimes(t, transactional)
		r.judge(result)
		if result.aborted == 0 {
			t.Error("no kill left records of an aborted transaction in the log")
		}
	})
	// The control: the same kills do cause repeats when only receipts are taken away.
	run("RepeatsWithoutReceipts", func(t *testing.T) {
		if _, result := killTwentyTimes(t, blind); result.Repeated == 0 || result.Lost != 0 {
			t.Errorf("got %v; want repeats and no loss", result.harm)
		}
	})
	run("LosesNothingIfIdempotent", func(t *testing.T) {
		r, result := killTwentyTimes(t, idempotent)
		r.judge(result)
		if result.Repeated == 0 {
			t.Error("no kill caught a batch between Kafka and the store")
		}
	})
}

// killTwentyTimes starts a lone relay on a backlog and kills it, again and
// again. The kills take turns: just after a batch has landed, just before it
// would, and at a random moment.
func killTwentyTimes(t *testing.T, m mode) (*run, report) {
	const kills = 20
	r := newRun(t, setup{
		outbox:  sharedPostgres(t).create(t),
		cluster: cluster{brokers: testkit.Brokers(t)},
		mode:    m, lease: safeLease, backlog: 3 * batchSize,
	})
	landing := kmsg.EndTxn
	if m == idempotent {
		landing = kmsg.Produce
	}
	x := r.addRelay()
	for i := range kills {
		r.fill()
		x.start()
		r.busy(x) // and so past its check of rights, which is an EndTxn too
		switch i % 3 {
		case 0:
			r.hit(x.proxy.HoldReply(landing))
		case 1:
			r.hit(x.proxy.Hold(landing)) // and never delivered
		case 2:
			time.Sleep(time.Duration(r.rand.IntN(50)) * time.Millisecond)
		}
		x.kill()
		if i%3 != 2 && r.status().Pending == 0 {
			t.Fatalf("kill %d met an empty outbox", i+1)
		}
	}
	x.start()
	r.catchUp()
	return r, r.finish(kills)
}
