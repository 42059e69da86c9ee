package main

import (
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/examples/ledger/events"
	"github.com/ferry-outbox/ferry-go/examples/ledger/events/ledgerpg"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/flow"
	"github.com/ferry-outbox/ferry-go/ferry/flow/diskcache"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/stores/postgres"
)

const accounts = 16

// The lines that a role prints for its supervisor.
const (
	worked   = "worked"
	resent   = "resent"
	warm     = "warm"
	repeated = "repeated"
)

var roles = map[string]func(l *ledger, ctx context.Context, instance string) error{
	"teller": (*ledger).teller,
	"relay":  (*ledger).relay,
	"fold":   (*ledger).fold,
	"inbox":  (*ledger).inbox,
}

func (l *ledger) outbox(ctx context.Context) (*postgres.Store, error) {
	return ledgerpg.Open(ctx, l.db, postgres.Config{})
}

// teller makes transfers. Each changes two balances and enqueues two postings,
// in one transaction. It sends every tenth transfer's postings a second time, as
// a producer might that is unsure of the first.
func (l *ledger) teller(ctx context.Context, _ string) error {
	store, err := l.outbox(ctx)
	if err != nil {
		return err
	}
	outbox := events.NewLedgerOutbox(store, events.LedgerOutboxConfig{Topic: func(string) string { return l.postings() }})
	for n, tick := 0, time.Tick(5*time.Millisecond); ; n++ {
		<-tick
		id, pair, cents := cryptorand.Text(), rand.Perm(accounts), 1+rand.Int64N(10_000)
		from, to := fmt.Sprintf("a%02d", pair[0]), fmt.Sprintf("a%02d", pair[1])
		post := func(tx pgx.Tx) error {
			return errors.Join(
				outbox.Debited.EnqueueEvents(ctx, store.Tx(tx), ferry.Event[events.Debited]{ID: id + "-from", Value: events.Debited{Account: from, Cents: cents}}),
				outbox.Credited.EnqueueEvents(ctx, store.Tx(tx), ferry.Event[events.Credited]{ID: id + "-to", Value: events.Credited{Account: to, Cents: cents}}),
			)
		}
		err := pgx.BeginFunc(ctx, l.db, func(tx pgx.Tx) error {
			// In a fixed order, so that tellers cannot deadlock.
			_, err := tx.Exec(ctx, `INSERT INTO accounts AS a SELECT * FROM (VALUES ($1, -$3::bigint, 1), ($2, $3, 1)) AS v ORDER BY 1
				ON CONFLICT (id) DO UPDATE SET balance = a.balance + excluded.balance, postings = a.postings + 1`, from, to, cents)
			if err != nil {
				return err
			}
			return post(tx)
		})
		if err != nil {
			return err
		}
		if n%10 == 0 {
			if err := pgx.BeginFunc(ctx, l.db, post); err != nil {
				return err
			}
			fmt.Println(resent)
		}
		fmt.Println(worked)
	}
}

// relay carries the postings to Kafka, exactly once.
func (l *ledger) relay(ctx context.Context, instance string) error {
	store, err := l.outbox(ctx)
	if err != nil {
		return err
	}
	publisher, err := kafka.NewPublisher(l.cluster, kafka.Config{Transactional: true, ReceiptsTopic: l.name + "-receipts"})
	if err != nil {
		return err
	}
	defer publisher.Close()
	relay, err := ferry.NewRelay(store, publisher, ferry.RelayConfig{
		Name:  instance,
		Lease: time.Second,
		Hooks: []ferry.Hooks{{OnPublished: func(ferry.BatchInfo) { fmt.Println(worked) }}},
	})
	if err != nil {
		return err
	}
	return relay.Run(ctx)
}

// fold runs the balances. Its disk cache outlives it, and keeps so few keys in
// memory that even this ledger's are dropped and loaded.
func (l *ledger) fold(ctx context.Context, instance string) error {
	fold, cfg := balances(l.statements())
	cfg.SnapshotTopic = l.snapshots()
	cfg.Cache = diskcache.Cache{Dir: filepath.Join(l.caches, instance), Keys: 2, Memory: 8 << 20}
	cfg.FlushInterval = 50 * time.Millisecond
	cfg.GroupOptions = membership(instance)
	cfg.Hooks = []flow.Hooks{{
		OnFlushed: func(flow.FlushInfo) { fmt.Println(worked) },
		OnRecovered: func(r flow.RecoveryInfo) {
			if r.Warm {
				fmt.Println(warm)
			}
		},
	}}
	member, err := flow.New(l.cluster, l.foldGroup(), l.postings(), fold, cfg)
	if err != nil {
		return err
	}
	return member.Run(ctx)
}

// inbox adds the statements up again in PostgreSQL, several accounts of a partition
// at once, and counts those that come out of order. A consumer that was killed gets
// its latest events again, and the inbox turns them away.
func (l *ledger) inbox(ctx context.Context, instance string) error {
	inbox, err := postgres.OpenInbox(ctx, l.db, "ledger", postgres.InboxConfig{})
	if err != nil {
		return err
	}
	handler := ferry.Handle(statementCodec, func(ctx context.Context, e ferry.Event[Statement]) error {
		var isNew bool
		err := pgx.BeginFunc(ctx, l.db, func(tx pgx.Tx) (err error) {
			if isNew, err = inbox.Record(ctx, tx, e.ID); !isNew {
				return err
			}
			_, err = tx.Exec(ctx, `INSERT INTO copies AS c VALUES ($1, $2, 1, ($2::bigint <> $3)::int)
				ON CONFLICT (id) DO UPDATE SET summed = c.summed + $2, postings = c.postings + 1, astray = c.astray + (c.summed + $2 <> $3)::int`,
				e.Value.Account, e.Value.Cents, e.Value.Balance)
			return err
		})
		if err == nil && isNew {
			fmt.Println(worked)
		} else if err == nil {
			fmt.Println(repeated)
		}
		return err
	})
	consumer, err := kafka.NewConsumer(l.cluster, l.inboxGroup(), []string{l.statements()}, handler, kafka.ConsumerConfig{
		Concurrency:  4,
		GroupOptions: membership(instance),
	})
	if err != nil {
		return err
	}
	return consumer.Run(ctx)
}

// membership is static, so that a process takes its killed predecessor's place
// at once, not after the session timeout.
func membership(instance string) []kgo.GroupOpt {
	return []kgo.GroupOpt{kgo.InstanceID(instance), kgo.HeartbeatInterval(200 * time.Millisecond)}
}
