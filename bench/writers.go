package main

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/ferry-outbox/ferry-go/bench/internal/system"
	"github.com/ferry-outbox/ferry-go/bench/internal/workload"
)

const manyWriters = 64

var commitRate = metric{"commits", "transactions/s"}

// When the relay starts, in a trial that times writers.
type relayStart bool

const (
	relayAfterwards relayStart = false
	relayMeanwhile  relayStart = true
)

// transact times writers that each commit one order and its event after another.
func transact(writers, transactions int, when relayStart) procedure {
	return func(ctx context.Context, t *trial) (_ figures, err error) {
		transactions := t.scaled(transactions)
		if err := t.Exec(ctx, `CREATE TABLE %[1]s.business (id bigint PRIMARY KEY, customer text NOT NULL, note text NOT NULL)`); err != nil {
			return nil, err
		}
		var relay system.Relay
		if when == relayMeanwhile {
			if relay, err = t.Start(ctx); err != nil {
				return nil, err
			}
			if err := t.awaitOwners(ctx, 1); err != nil {
				return nil, err
			}
		}

		committed := make([]time.Duration, transactions)
		err = shared(ctx, writers, workload.Keys, 0, transactions, func(ctx context.Context, seqs []int) error {
			for _, seq := range seqs {
				if err := t.placeOrder(ctx, workload.New(seq, workload.Keys)); err != nil {
					return err
				}
				committed[seq] = now()
			}
			return nil
		})
		if err != nil {
			return nil, err
		}

		if when == relayAfterwards {
			if relay, err = t.Start(ctx); err != nil {
				return nil, err
			}
		}
		c, err := t.consume(ctx, transactions, workload.Keys)
		if err != nil {
			return nil, err
		}
		if err := c.finish(ctx, relay, transactions, false); err != nil {
			return nil, err
		}
		rate, err := steadyRate(committed)
		return figures{commitRate: rate}, err
	}
}

func (t *trial) placeOrder(ctx context.Context, o workload.Order) error {
	return pgx.BeginFunc(ctx, t.lab.Postgres, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `INSERT INTO `+t.Name+`.business VALUES ($1, $2, $3)`, o.Seq, o.Customer, o.Note); err != nil {
			return err
		}
		return t.Insert(ctx, tx, []workload.Order{o})
	})
}
