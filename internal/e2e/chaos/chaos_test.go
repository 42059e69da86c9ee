package chaos

import (
	"slices"
	"testing"
	"time"

	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

// A scenario is three relays under a shuffled schedule of faults.
type scenario struct {
	name   string
	outbox func(*testing.T) outbox
	// protocol is the transaction protocol. Zero brokers means the shared one.
	protocol, brokers int
	mode              mode
	// rounds is how often each of the relay faults comes. Server faults come once.
	rounds       int
	serverFaults []fault
	// events is the least number to deliver. Faults go on until it is reached.
	events int
}

// TestChaos is the short form: each store meets a third of the relay faults.
func TestChaos(t *testing.T) {
	t.Parallel()
	for i, s := range []scenario{
		{name: "redis, protocol 2", outbox: ownRedis, protocol: 2, serverFaults: []fault{killDatabase}},
		{name: "postgres, protocol 1", outbox: ownPostgres, protocol: 1, serverFaults: []fault{killDatabase}},
		{name: "mongo, protocol 1", outbox: ownMongo, protocol: 1, serverFaults: []fault{stepDown}},
	} {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			r := s.start(t, safeLease, 2*batchSize)
			schedule := s.serverFaults
			for j, f := range r.relayFaults() {
				if j%3 == i {
					schedule = append(schedule, f)
				}
			}
			r.judge(r.endure(schedule, 0))
		})
	}
}

// relayFaults returns the faults that the run's relays can suffer.
func (r *run) relayFaults() []fault {
	switch {
	case r.mode == idempotent:
		return anyModeFaults
	case r.outbox.proxied:
		return slices.Concat(anyModeFaults, commitFaults, claimFaults)
	}
	return slices.Concat(anyModeFaults, commitFaults)
}

func (s scenario) start(t *testing.T, lease time.Duration, backlog int) *run {
	var c cluster
	switch {
	case s.brokers == 0 && s.protocol == 1:
		c.brokers = testkit.BrokersV1(t)
	case s.brokers == 0:
		c.brokers = testkit.Brokers(t)
	default:
		k := testkit.StartKafka(t, testkit.KafkaConfig{Protocol: s.protocol, Nodes: s.brokers})
		c = cluster{k.Brokers, k.Nodes}
	}
	if got := testkit.TransactionProtocol(t, c.brokers); got != s.protocol {
		t.Fatalf("the cluster is on transaction protocol %d, want %d", got, s.protocol)
	}
	r := newRun(t, setup{outbox: s.outbox(t), cluster: c, mode: s.mode, lease: lease, backlog: backlog})
	for range 3 {
		r.addRelay().start()
	}
	return r
}

// endure injects the schedule in random order, and then relay faults until
// enough events have been read. After each fault, every lane must deliver again.
func (r *run) endure(schedule []fault, events int) report {
	r.rand.Shuffle(len(schedule), func(i, j int) { schedule[i], schedule[j] = schedule[j], schedule[i] })
	for _, x := range r.relays {
		r.busy(x)
	}
	r.catchUp()
	n, start, extras := 0, time.Now(), r.relayFaults()
	for ; n < len(schedule) || r.ledger.recordsRead() < events; n++ {
		f := extras[n%len(extras)]
		if n < len(schedule) {
			f = schedule[n]
		}
		victim := r.rand.IntN(len(r.relays))
		r.Logf("%4.0fs, %6d records: fault %d, relay %d: %s", time.Since(start).Seconds(), r.ledger.recordsRead(), n+1, victim, f.name)
		// A relay that is still starting may give up on a server that is away.
		for _, x := range r.relays {
			r.busy(x)
		}
		f.inject(r, r.relays[victim])
		r.catchUp()
	}
	return r.finish(n)
}
