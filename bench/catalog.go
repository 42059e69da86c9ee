package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/ferry-outbox/ferry-go/bench/internal/report"
	"github.com/ferry-outbox/ferry-go/bench/internal/system"
	"github.com/ferry-outbox/ferry-go/bench/internal/workload"
)

const (
	lanes = 8 // Ferry's default
	batch = 1000
	keys  = workload.Keys

	// usualBacklog is what fast systems drain. Slower ones get less, so that
	// each takes a few seconds.
	usualBacklog = 200_000
)

// The titles of the printed tables.
const (
	postgresGroup   = "Drain from PostgreSQL"
	latencyGroup    = "Commit to consumer"
	writersGroup    = "Business transactions with one enqueue"
	hardshipGroup   = "Backlogs and PostgreSQL's bad days"
	operationsGroup = "Idling and takeover"
	libraryGroup    = "Generated code and folds"
	killsGroup      = "Repeats after 20 kills in mid-drain"
)

// The systems, as most scenarios set them up.
var (
	ferryTuned      = system.Spec{Kind: system.Ferry, Lanes: lanes, Batch: batch}
	ferryDefault    = system.Spec{Kind: system.Ferry}
	ferryIdempotent = system.Spec{Kind: system.Ferry, Idempotent: true}
	bareLoops       = system.Spec{Kind: system.Bare, Lanes: lanes, Batch: batch}
	watermill       = system.Spec{Kind: system.Watermill, Lanes: 1, Batch: batch}
	debezium        = system.Spec{Kind: system.Debezium, Batch: 8192}
)

func with(spec system.Spec, change func(*system.Spec)) system.Spec {
	change(&spec)
	return spec
}

func newArm(name string, spec system.Spec, measure procedure, warmUps ...procedure) *arm {
	return &arm{name: name, spec: spec, measure: measure, warmUps: warmUps}
}

// catalog lists the scenarios in the order in which they run. The kills come
// last, because they leave Kafka Connect cold.
func catalog() []scenario {
	return slices.Concat(
		postgresDrains(),
		[]scenario{
			storeDrain("mongo", "MongoDB", system.Mongo, 50_000),
			storeDrain("redis", "Redis", system.Redis, usualBacklog),
			latencies(),
		},
		enqueues(),
		hardships(),
		[]scenario{idling(), takeovers(), encoding(), recovery(), repeatsUnderKills()},
	)
}

// againstBare compares Ferry with one bare loop and with one for each lane.
func againstBare(store system.Store, events int, target report.Target) (ferry *arm, checks []check) {
	inStore := func(s *system.Spec) { s.Store = store }
	procedure, many := drain(events, keys), with(bareLoops, inStore)
	ferry = newArm("Ferry, batch 1,000", with(ferryTuned, inStore), procedure, procedure)
	bare := []*arm{
		newArm("1 bare loop", with(many, func(s *system.Spec) { s.Lanes = 1 }), procedure),
		newArm("8 bare loops", many, procedure),
	}
	return ferry, []check{
		compare("exactly once, batch 1,000", drainRate, ferry, noTarget, bare[0]),
		compare("exactly once, batch 1,000", drainRate, ferry, noTarget, bare[1]),
		compare("exactly once, batch 1,000, against the faster", drainRate, ferry, target, bare...),
	}
}

func postgresDrains() []scenario {
	const group = postgresGroup
	usual, logged := drain(usualBacklog, keys), drain(100_000, keys)
	ferry, checks := againstBare(system.Postgres, usualBacklog, report.AtLeast(0.9))
	var (
		labelled   = newArm("8 bare loops with headers", with(bareLoops, func(s *system.Spec) { s.Headers = true }), usual)
		forwarder  = newArm("Watermill", watermill, drain(8_000, keys), drain(8_000, keys))
		forwarders = newArm("8 Watermill forwarders", with(watermill, func(s *system.Spec) { s.Lanes = lanes }), drain(16_000, keys))
		connector  = newArm("Debezium", debezium, logged, drain(300_000, keys))
		defaults   = newArm("Ferry, default settings", ferryDefault, usual)
		idempotent = newArm("Ferry, idempotent", with(ferryTuned, func(s *system.Spec) { s.Idempotent = true }), usual)
		hot        = newArm("Ferry, one key", ferryTuned, drain(100_000, 1))
	)
	return []scenario{
		{name: "drain", group: group, checks: append(checks,
			compare("exactly once, batch 1,000", drainRate, ferry, noTarget, labelled),
			compare("exactly once, batch 1,000", drainRate, ferry, report.AtLeast(20), forwarder),
			compare("exactly once, batch 1,000", drainRate, ferry, noTarget, forwarders),
			compare("exactly once, batch 1,000", drainRate, ferry, report.AtLeast(3), connector),
		)},
		{name: "defaults", group: group, checks: []check{compare("exactly once, default settings", drainRate, defaults, report.AtLeast(0.5), ferry)}},
		{name: "modes", group: group, checks: []check{compare("transactional mode", drainRate, ferry, report.AtLeast(0.8), idempotent)}},
		{name: "hotkey", group: group, checks: []check{compare("one hot key", drainRate, hot, report.AtLeast(0.4), ferry)}},
	}
}

func storeDrain(name, title string, store system.Store, events int) scenario {
	_, checks := againstBare(store, events, report.AtLeast(0.8))
	return scenario{name: name, group: "Drain from " + title, checks: checks}
}

func latencies() scenario {
	both, warmUp := latency(busy, quiet), latency(busy, busy)
	var (
		ferry      = newArm("Ferry", ferryDefault, both)
		direct     = newArm("direct, transactional", system.Spec{Kind: system.Direct}, both, warmUp)
		idempotent = newArm("Ferry, idempotent", ferryIdempotent, both)
		plain      = newArm("direct, idempotent", system.Spec{Kind: system.Direct, Idempotent: true}, both)
		forwarder  = newArm("Watermill", watermill, both)
		connector  = newArm("Debezium", debezium, both, warmUp)
	)
	s := scenario{name: "latency", group: latencyGroup}
	for _, l := range []load{quiet, busy} {
		for _, m := range []metric{l.p50(), l.p99()} {
			s.checks = append(s.checks,
				compare("exactly once, "+m.name, m, ferry, report.Below(1), connector),
				compare("exactly once, "+m.name, m, ferry, report.Below(1), forwarder),
				compare("exactly once, "+m.name, m, ferry, report.AtMost(3), direct),
				compare("idempotent, "+m.name, m, idempotent, report.Below(1), forwarder),
				compare("idempotent, "+m.name, m, idempotent, report.AtMost(3), plain),
			)
		}
	}
	return s
}

func enqueues() []scenario {
	const group, crowd = writersGroup, 10_000
	enqueue := scenario{name: "enqueue", group: group}
	for _, size := range []struct {
		label                 string
		writers, transactions int
	}{{"1 writer", 1, 2_000}, {"64 writers", manyWriters, crowd}} {
		procedure := transact(size.writers, size.transactions, relayAfterwards)
		var (
			ferry  = newArm("Ferry, "+size.label, ferryDefault, procedure, procedure)
			typed  = newArm("Ferry, typed, "+size.label, with(ferryDefault, func(s *system.Spec) { s.Typed = true }), procedure)
			byHand = newArm("by hand, "+size.label, bareLoops, procedure)
		)
		enqueue.checks = append(enqueue.checks,
			compare(size.label, commitRate, ferry, report.AtLeast(0.9), byHand),
			compare(size.label+", typed table", commitRate, typed, noTarget, byHand),
		)
	}
	live := transact(manyWriters, crowd, relayMeanwhile)
	on := newArm("wake-ups on", ferryDefault, live)
	off := newArm("wake-ups off", with(ferryDefault, func(s *system.Spec) { s.NoNotify = true }), live)
	return []scenario{enqueue, {name: "wakeups", group: group, checks: []check{
		compare("64 writers and a relay, wake-ups on", commitRate, on, report.AtLeast(0.9), off),
	}}}
}

func hardships() []scenario {
	const group = hardshipGroup
	var (
		usual    = newArm("backlog of 200,000", ferryTuned, drain(usualBacklog, keys))
		large    = newArm("backlog of 2,000,000", ferryTuned, drain(10*usualBacklog, keys))
		snapshot = newArm("old snapshot", ferryTuned, underOldSnapshot(drain(1_000_000, keys)))
		burst    = newArm("burst after ANALYZE", ferryTuned, burstAfterAnalyze(100_000))
	)
	return []scenario{
		{name: "backlog", group: group, checks: []check{
			compare("drain of 2,000,000", drainRate, large, report.AtLeast(0.9), usual),
			compare("its relay's peak memory", peakMemory, large, report.AtMost(1.2), usual),
			compare("its relay's peak memory", peakMemory, large, report.Below(100)),
		}},
		{name: "snapshot", group: group, checks: []check{
			compare("drain of 1,000,000 under an old snapshot", drainRate, snapshot, report.AtLeast(0.5), usual),
		}},
		{name: "analyze", group: group, checks: []check{
			compare("burst of 100,000 after `ANALYZE`: read without the index", scannedRows, burst, report.AtMost(0)),
			compare("index entries read in that burst", indexEntries, burst, noTarget),
		}},
	}
}

func idling() scenario {
	ferry := newArm("idle", ferryDefault, idle)
	return scenario{name: "idle", group: operationsGroup, checks: []check{
		compare("idle: writes other than leases", idleWrites, ferry, report.AtMost(0)),
		compare("idle: the relay's CPU", idleCPU, ferry, report.Below(1)),
	}}
}

func takeovers() scenario {
	const lease = 2 * time.Second
	stopped := newArm("clean stop", ferryDefault, takeover(stop))
	killed := newArm("kill", with(ferryDefault, func(s *system.Spec) { s.Lease = lease }), takeover(kill))
	return scenario{name: "takeover", group: operationsGroup, checks: []check{
		compare("takeover after a clean stop", longestDelay, stopped, report.Below(1)),
		compare(fmt.Sprintf("takeover after a kill, lease %v", lease), longestDelay, killed, report.AtMost(lease.Seconds()+2)),
	}}
}

func encoding() scenario {
	benchmark := func(name, pattern string) *arm {
		return goBenchmark(name, "./cmd/ferrygen/internal/corpus", pattern, "200ms", map[string]metric{"ns/op": callTime, "allocs/op": allocations})
	}
	encoder, decoder := benchmark("generated encoder", "Encode/generated"), benchmark("generated decoder", "Decode/generated")
	return scenario{name: "codec", group: libraryGroup, checks: []check{
		compare("generated encoder", callTime, encoder, report.AtMost(0.5), benchmark("json.Marshal", "Encode/encoding-json")),
		compare("its allocations, into a reused buffer", allocations, encoder, report.AtMost(0)),
		compare("generated decoder", callTime, decoder, noTarget, benchmark("json.Unmarshal", "Decode/encoding-json")),
	}}
}

func recovery() scenario {
	fold := func(keys int) *arm {
		units := map[string]metric{"ns/key": timePerKey, "heap-B/key": heapPerKey}
		return goBenchmark(report.Number(float64(keys))+" keys", "./ferry/flow", fmt.Sprint("Recovery/keys=", keys), "1x", units)
	}
	small, large := fold(100_000), fold(1_000_000)
	return scenario{name: "recovery", group: libraryGroup, checks: []check{
		compare("recovery of a fold's partition with 1,000,000 keys", timePerKey, large, noTarget, small),
		compare("its live heap", heapPerKey, large, noTarget, small),
	}}
}

func repeatsUnderKills() scenario {
	ferry := with(ferryTuned, func(s *system.Spec) { s.Lease = 2 * time.Second })
	s := scenario{name: "kills", group: killsGroup, untimed: true}
	for _, a := range []*arm{
		newArm("Ferry, exactly once", ferry, kills(40_000)),
		newArm("Ferry, idempotent", with(ferry, func(s *system.Spec) { s.Idempotent = true }), kills(40_000)),
		newArm("Debezium, exactly once", debezium, kills(40_000)),
		newArm("Watermill", watermill, kills(5_000)),
	} {
		s.checks = append(s.checks, compare(a.name, repeats, a, noTarget))
	}
	s.checks[0].target = report.AtMost(0)
	return s
}
