package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/ferry-outbox/ferry-go/bench/internal/proc"
	"github.com/ferry-outbox/ferry-go/bench/internal/system"
)

var (
	idleCPU    = metric{"CPU", "% of a core"}
	idleWrites = metric{"writes but leases", ""}
)

// idle watches a relay that has delivered some events and has no more.
func idle(ctx context.Context, t *trial) (figures, error) {
	const calming, watch = 1500 * time.Millisecond, 5 * time.Second // the watch holds a renewal
	s, relays, err := t.primedStream(ctx, 0, 1)
	if err != nil {
		return nil, err
	}
	var marks [2]activity
	for i, pause := range []time.Duration{calming, watch} {
		if err := system.Sleep(ctx, pause); err != nil {
			return nil, err
		}
		if marks[i], err = t.activity(ctx, relays[0]); err != nil {
			return nil, err
		}
	}
	before, after := marks[0], marks[1]
	writes, renewed := after.records-before.records, false
	for table, version := range after.tables {
		switch {
		case version == before.tables[table]:
		case strings.HasSuffix(table, system.LeasesTable):
			renewed = true
		default:
			writes++
		}
	}
	if !renewed {
		return nil, errors.New("no renewal of the lease was seen, so other writes might not be")
	}
	share := float64(after.cpu-before.cpu) / float64(after.at-before.at)
	return figures{idleCPU: 100 * share, idleWrites: float64(writes)}, s.finish(ctx, s.sent, false, relays...)
}

// activity is what a relay has done so far.
type activity struct {
	at, cpu time.Duration
	records int

	// tables has a text for each that changes when a row is written or locked.
	tables map[string]string
}

func (t *trial) activity(ctx context.Context, relay system.Relay) (a activity, err error) {
	a = activity{at: now(), tables: map[string]string{}}
	if a.cpu, err = proc.CPUTime(relay.PID()); err != nil {
		return a, err
	}
	if a.records, err = t.lab.Written(ctx, t.Name, t.Receipts()); err != nil {
		return a, err
	}
	tables, err := t.Tables(ctx)
	if err != nil {
		return a, err
	}
	for _, table := range tables {
		rows, _ := t.lab.Postgres.Query(ctx, `SELECT concat_ws(' ', ctid, xmin, xmax) FROM `+table+` ORDER BY ctid`)
		versions, err := pgx.CollectRows(rows, pgx.RowTo[string])
		if err != nil {
			return a, err
		}
		a.tables[table] = fmt.Sprint(versions)
	}
	return a, nil
}
