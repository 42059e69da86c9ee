package main

import (
	"maps"
	"time"

	"github.com/ferry-outbox/ferry-go/bench/internal/report"
)

// Where the CPU went, in the part of a trial that is measured.
var (
	window      = metric{"elapsed", "s"}
	relayCPU    = metric{"relay", "CPU s"}
	databaseCPU = metric{"database", "CPU s"}
	brokerCPU   = metric{"brokers", "CPU s"}
	benchCPU    = metric{"bench", "CPU s"}

	cpuMetrics = []metric{window, relayCPU, databaseCPU, brokerCPU, benchCPU}
)

// meter starts to count CPU time. The function that it returns adds to found
// what has been used since.
func (t *trial) meter() func(found figures) {
	before, began := t.Usage(), time.Now()
	return func(found figures) {
		elapsed, after := time.Since(began), t.Usage()
		maps.Copy(found, figures{
			window:      elapsed.Seconds(),
			relayCPU:    (after.Relays - before.Relays).Seconds(),
			databaseCPU: (after.Database - before.Database).Seconds(),
			brokerCPU:   (after.Brokers - before.Brokers).Seconds(),
			benchCPU:    (after.Bench - before.Bench).Seconds(),
		})
	}
}

// cpuTable is empty if none of the arms has a figure for it.
func (r results) cpuTable(arms []*arm) string {
	var heads []string
	for _, m := range cpuMetrics {
		heads = append(heads, m.name+" ("+m.unit+")")
	}
	var lines [][]report.Figure
	for _, a := range arms {
		if a.standalone || r[a] == nil {
			continue
		}
		var line []report.Figure
		for _, m := range cpuMetrics {
			line = append(line, r.figure(a, m))
		}
		lines = append(lines, line)
	}
	if len(lines) == 0 {
		return ""
	}
	return "\n" + report.Grid(heads, lines)
}
