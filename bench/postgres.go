package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/ferry-outbox/ferry-go/bench/internal/system"
	"github.com/ferry-outbox/ferry-go/bench/internal/workload"
)

var (
	scannedRows  = metric{"read by sequential scans", "rows"}
	indexEntries = metric{"index entries read", "per event"}
)

// underOldSnapshot runs p while a snapshot from before it keeps every deleted
// row from being cleaned up.
func underOldSnapshot(p procedure) procedure {
	return func(ctx context.Context, t *trial) (found figures, err error) {
		err = pgx.BeginTxFunc(ctx, t.lab.Postgres, pgx.TxOptions{IsoLevel: pgx.RepeatableRead}, func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, `SELECT 1`); err != nil {
				return err
			}
			if found, err = p(ctx, t); err != nil {
				return err
			}
			var held bool
			err := tx.QueryRow(ctx, `SELECT age(backend_xmin) > 1 FROM pg_stat_activity WHERE pid = pg_backend_pid()`).Scan(&held)
			if err == nil && !held {
				return errors.New("the old snapshot held nothing back")
			}
			return err
		})
		return found, err
	}
}

// burstAfterAnalyze has a relay make its plans while the statistics say that
// the table is empty, and keeps them so through a burst.
func burstAfterAnalyze(events int) procedure {
	return func(ctx context.Context, t *trial) (figures, error) {
		const table = `%[1]s.` + system.EventsTable
		events := t.scaled(events)
		if err := t.Exec(ctx, `ALTER TABLE `+table+` SET (autovacuum_enabled = off); ANALYZE `+table); err != nil {
			return nil, err
		}
		relays, err := t.startRelays(ctx, 1)
		if err != nil {
			return nil, err
		}
		if err := t.fill(ctx, 0, events, workload.Keys); err != nil {
			return nil, err
		}
		if _, err := t.timeDrain(ctx, relays[0], t.meter(), events, workload.Keys); err != nil {
			return nil, err
		}

		// The relay's connections report their counts as they close.
		var deleted, scanned, indexed int
		err = system.Await(ctx, "the table's statistics", 100*time.Millisecond, func() (bool, error) {
			err := t.lab.Postgres.QueryRow(ctx, `
				SELECT n_tup_del, seq_tup_read, (SELECT sum(idx_tup_read)::bigint FROM pg_stat_user_indexes i WHERE i.relid = t.relid)
				FROM pg_stat_user_tables t WHERE relid = $1::text::regclass`, fmt.Sprintf(table, t.Name)).Scan(&deleted, &scanned, &indexed)
			return deleted >= events, err
		})
		return figures{scannedRows: float64(scanned), indexEntries: float64(indexed) / float64(events)}, err
	}
}
