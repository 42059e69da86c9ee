package chaos

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/ferry-outbox/ferry-go/internal/testenv"
)

// A scenario is three relays under a shuffled schedule of faults.
type scenario struct {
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
	for i, c := range []struct {
		name string
		scenario
	}{
		{"redis/protocol 2", scenario{outbox: ownRedis, protocol: 2, brokers: 1, serverFaults: []fault{killDatabase, killBroker}}},
		{"postgres/protocol 1", scenario{outbox: ownPostgres, protocol: 1, serverFaults: []fault{killDatabase}}},
		{"mongo/protocol 1", scenario{outbox: ownMongo, protocol: 1, serverFaults: []fault{stepDown}}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			r := c.start(t, 2*batchSize)
			schedule := c.serverFaults
			for j, f := range r.relayFaults() {
				if j%3 == i {
					schedule = append(schedule, f)
				}
			}
			r.judge(r.endure(schedule, 0))
		})
	}
}

func TestLongChaos(t *testing.T) {
	testenv.Long(t)
	scenarios := map[string]scenario{
		"postgres/protocol 2": {
			outbox: ownPostgres, protocol: 2, brokers: 1, rounds: 3, events: 250_000,
			serverFaults: []fault{killDatabase, killDatabase, restartDatabase, killBroker, restartBrokers},
		},
		"postgres/protocol 1": {
			outbox: ownPostgres, protocol: 1, brokers: 1, rounds: 3, events: 250_000,
			serverFaults: []fault{killDatabase, restartDatabase, killBroker},
		},
		"postgres/three brokers": {
			outbox: ownPostgres, protocol: 2, brokers: 3, rounds: 1, events: 100_000,
			serverFaults: []fault{restartBrokers, killBroker},
		},
		"mongo/protocol 2": {
			outbox: ownMongo, protocol: 2, brokers: 1, rounds: 2, events: 150_000,
			serverFaults: []fault{stepDown, stepDown, killDatabase, killDatabase, restartDatabase},
		},
		"redis/protocol 1": {
			outbox: ownRedis, protocol: 1, brokers: 1, rounds: 3, events: 250_000,
			serverFaults: []fault{killDatabase, killDatabase, restartDatabase, restartBrokers},
		},
		"postgres/idempotent": {
			outbox: ownPostgres, protocol: 2, brokers: 1, mode: idempotent, rounds: 2, events: 50_000,
			serverFaults: []fault{killDatabase, killBroker},
		},
	}

	var total report // of the transactional scenarios
	finished := 0
	for _, name := range slices.Sorted(maps.Keys(scenarios)) {
		s := scenarios[name]
		t.Run(name, func(t *testing.T) {
			r := s.start(t, 8*batchSize)
			schedule := slices.Concat(s.serverFaults, slices.Repeat(r.relayFaults(), s.rounds))
			result := r.endure(schedule, s.events)
			r.judge(result)
			if finished++; s.mode == transactional {
				total.add(result)
				if result.aborted == 0 || result.fenced == 0 {
					t.Error("the faults left no aborted records, or no late request met a fence")
				}
			}
		})
	}
	fmt.Printf("\nTransactional mode in all: %v\n\n", total)
	if finished == len(scenarios) && (total.faults < 200 || total.events < 1_000_000) {
		t.Error("the run was too small: want 200 faults and 1,000,000 events")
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

func (s scenario) start(t *testing.T, backlog int) *run {
	var c cluster
	if s.brokers == 0 {
		c.brokers = testenv.BrokersV1(t)
	} else {
		k := testenv.StartKafka(t, testenv.KafkaConfig{Protocol: s.protocol, Nodes: s.brokers})
		c = cluster{k.Brokers, k.Nodes}
	}
	if got := testenv.TransactionProtocol(t, c.brokers); got != s.protocol {
		t.Fatalf("the cluster is on transaction protocol %d, want %d", got, s.protocol)
	}
	r := newRun(t, setup{outbox: s.outbox(t), cluster: c, mode: s.mode, lease: time.Second, backlog: backlog})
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

func (r *report) add(o report) {
	r.faults += o.faults
	r.events += o.events
	r.lost += o.lost
	r.repeated += o.repeated
	r.outOfOrder += o.outOfOrder
	r.phantom += o.phantom
	r.torn += o.torn
	r.dead += o.dead
	r.aborted += o.aborted
	r.fenced += o.fenced
}
