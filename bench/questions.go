package main

import (
	"slices"

	"github.com/ferry-outbox/ferry-go/bench/internal/report"
	"github.com/ferry-outbox/ferry-go/bench/internal/system"
)

// A pageRow picks figures from one group of the catalog.
type pageRow struct {
	what, group string
	metric      metric

	// arms are named in the order of [report.Answer.Figures].
	arms  []string
	chart string
}

// alone is for a row that has only Ferry's figure, and perhaps others to compare with.
func alone(what, group string, m metric, ferry string, others ...string) pageRow {
	return pageRow{what: what, group: group, metric: m, arms: append([]string{ferry, "", "", ""}, others...)}
}

func lateness(m metric, chart string) pageRow {
	return pageRow{"commit to consumer " + m.name, latencyGroup, m, []string{"Ferry", "Ferry, idempotent", "Debezium", "Watermill", "direct, transactional"}, chart}
}

// questions are the table in docs/performance.md.
var questions = []struct {
	text string
	rows []pageRow
}{
	{"How fast does a backlog drain?", []pageRow{
		{
			"PostgreSQL, batch 1,000", postgresGroup, drainRate,
			[]string{"Ferry, batch 1,000", "Ferry, idempotent", "Debezium", "Watermill", "8 Watermill forwarders", "8 bare loops"},
			"Drain from PostgreSQL, Ferry with batch 1,000, events/s (more is better)",
		},
		alone("PostgreSQL, default batch", postgresGroup, drainRate, "Ferry, default settings"),
		alone("one key, batch 1,000", postgresGroup, drainRate, "Ferry, one key"),
		alone("backlog of 2,000,000, batch 1,000", hardshipGroup, drainRate, "backlog of 2,000,000", "backlog of 200,000"),
		alone("1,000,000 under an old snapshot, batch 1,000", hardshipGroup, drainRate, "old snapshot"),
		alone("MongoDB, batch 1,000", "Drain from MongoDB", drainRate, "Ferry, batch 1,000", "8 bare loops"),
		alone("Redis, batch 1,000", "Drain from Redis", drainRate, "Ferry, batch 1,000", "8 bare loops"),
	}},
	{"How late is an event?", []pageRow{
		lateness(quiet.p50(), "Commit to consumer at 10 events/s, Ferry with its defaults, p50, ms (less is better)"),
		lateness(quiet.p99(), ""),
		lateness(busy.p50(), "Commit to consumer at 1,000 events/s, Ferry with its defaults, p50, ms (less is better)"),
		lateness(busy.p99(), ""),
	}},
	{"What does it cost my writers?", []pageRow{
		alone("1 writer", writersGroup, commitRate, "Ferry, 1 writer", "by hand, 1 writer"),
		alone("1 writer, typed table", writersGroup, commitRate, "Ferry, typed, 1 writer"),
		alone("64 writers", writersGroup, commitRate, "Ferry, 64 writers", "by hand, 64 writers"),
		alone("64 writers, typed table", writersGroup, commitRate, "Ferry, typed, 64 writers"),
		alone("64 writers beside a relay", writersGroup, commitRate, "wake-ups on", "wake-ups off"),
	}},
	{"What happens when a relay dies?", []pageRow{
		{"repeats after 20 kills, batch 1,000, lease 2 s", killsGroup, repeats, []string{"Ferry, exactly once", "Ferry, idempotent", "Debezium, exactly once", "Watermill"}, ""},
		alone("longest delay after a kill, lease 2 s", operationsGroup, longestDelay, "kill"),
		alone("longest delay after a clean stop", operationsGroup, longestDelay, "clean stop"),
	}},
	{"What does a relay use?", []pageRow{
		alone("memory, backlog of 2,000,000, batch 1,000", hardshipGroup, peakMemory, "backlog of 2,000,000", "backlog of 200,000"),
		alone("CPU when idle", operationsGroup, idleCPU, "idle"),
		alone("writes when idle, other than leases", operationsGroup, idleWrites, "idle"),
	}},
	{"How fast are generated code and folds?", []pageRow{
		alone("encoding an event", libraryGroup, callTime, "generated encoder", "json.Marshal"),
		alone("decoding an event", libraryGroup, callTime, "generated decoder", "json.Unmarshal"),
		alone("recovering a partition of 1,000,000 keys", libraryGroup, timePerKey, "1,000,000 keys", "100,000 keys"),
		alone("that partition's live heap", libraryGroup, heapPerKey, "1,000,000 keys", "100,000 keys"),
	}},
}

// answer leaves out the rows and questions of which nothing was run.
func (r results) answer(groups []scenario) (answered []report.Question) {
	for _, q := range questions {
		var answers []report.Answer
		for _, row := range q.rows {
			figures := make([]report.Figure, len(row.arms))
			for i, name := range row.arms {
				if a := findArm(groups, row.group, name); !r.lacks(a) {
					figures[i] = r.figure(a, row.metric)
				}
			}
			if slices.ContainsFunc(figures, func(f report.Figure) bool { return f.Name != "" }) {
				answers = append(answers, report.Answer{What: row.what, Unit: row.metric.unit, Figures: figures, Chart: row.chart})
			}
		}
		if len(answers) > 0 {
			answered = append(answered, report.Question{Text: q.text, Answers: answers})
		}
	}
	return answered
}

// findArm returns nil if there is none.
func findArm(groups []scenario, group, name string) *arm {
	for _, s := range groups {
		for _, a := range s.arms(system.Kinds) {
			if s.group == group && a.name == name {
				return a
			}
		}
	}
	return nil
}
