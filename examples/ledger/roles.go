package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/flow"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/stores/postgres"
)

const accounts = 16

// A Posting is one side of a transfer.
type Posting struct {
	Account string
	Cents   int64
}

// A Statement is a posting with the balance that it led to.
type Statement struct {
	Posting
	Balance int64
}

// The lines that a role prints for its supervisor.
const (
	worked   = "worked"
	repeated = "repeated"
)

var roles = map[string]func(l *ledger, ctx context.Context, instance string) error{
	"teller": (*ledger).teller,
	"relay":  (*ledger).relay,
	"fold":   (*ledger).fold,
	"inbox":  (*ledger).inbox,
}

func (l *ledger) outbox(ctx context.Context) (*postgres.Store, error) {
	return postgres.Open(ctx, l.db, "ledger", postgres.Config{})
}

// teller makes transfers. Each changes two balances and enqueues two postings,
// in one transaction.
func (l *ledger) teller(ctx context.Context, _ string) error {
	store, err := l.outbox(ctx)
	if err != nil {
		return err
	}
	postings := ferry.New(store, codec.JSON[Posting](), ferry.Route[Posting]{
		Topic: l.postings(),
		Key:   func(p Posting) string { return p.Account },
	})
	for range time.Tick(5 * time.Millisecond) {
		pair, cents := rand.Perm(accounts)[:2], rand.Int64N(20_001)-10_000
		transfer := []Posting{ // in a fixed order, so that tellers cannot deadlock
			{fmt.Sprintf("a%02d", min(pair[0], pair[1])), cents},
			{fmt.Sprintf("a%02d", max(pair[0], pair[1])), -cents},
		}
		err := pgx.BeginFunc(ctx, l.db, func(tx pgx.Tx) error {
			for _, p := range transfer {
				_, err := tx.Exec(ctx, `INSERT INTO accounts AS a VALUES ($1, $2, 1)
					ON CONFLICT (id) DO UPDATE SET balance = a.balance + $2, postings = a.postings + 1`, p.Account, p.Cents)
				if err != nil {
					return err
				}
			}
			return postings.Enqueue(ctx, store.Tx(tx), transfer...)
		})
		if err != nil {
			return err
		}
		fmt.Println(worked)
	}
	return nil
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

// fold keeps each account's balance, and emits a statement for each posting.
func (l *ledger) fold(ctx context.Context, instance string) error {
	balances, err := flow.New(l.cluster, l.foldGroup(), l.postings(), flow.Fold[int64, Posting]{
		Events: codec.JSON[Posting](),
		State:  codec.JSON[int64](),
		OnEvent: func(_ context.Context, account *flow.Entry[int64], e ferry.Event[Posting]) error {
			balance, _ := account.State()
			balance += e.Value.Cents
			account.Set(balance)
			return flow.Emit(account, codec.JSON[Statement](), ferry.Event[Statement]{
				Topic: l.statements(),
				Value: Statement{e.Value, balance},
			})
		},
	}, flow.Config{
		FlushInterval: 50 * time.Millisecond,
		GroupOptions:  membership(instance),
		Hooks:         []flow.Hooks{{OnFlushed: func(flow.FlushInfo) { fmt.Println(worked) }}},
	})
	if err != nil {
		return err
	}
	return balances.Run(ctx)
}

// inbox adds the statements up again in PostgreSQL. A consumer that was killed
// gets its latest events again, and the inbox turns them away.
func (l *ledger) inbox(ctx context.Context, instance string) error {
	inbox, err := postgres.OpenInbox(ctx, l.db, "ledger", postgres.InboxConfig{})
	if err != nil {
		return err
	}
	handler := ferry.Handle(codec.JSON[Statement](), func(ctx context.Context, e ferry.Event[Statement]) error {
		ran, err := inbox.Once(ctx, e.ID, func(ctx context.Context, tx pgx.Tx) error {
			_, err := tx.Exec(ctx, `INSERT INTO copies AS c VALUES ($1, $2, $3, 1)
				ON CONFLICT (id) DO UPDATE SET summed = c.summed + $2, folded = $3, postings = c.postings + 1`,
				e.Value.Account, e.Value.Cents, e.Value.Balance)
			return err
		})
		if ran {
			fmt.Println(worked)
		} else if err == nil {
			fmt.Println(repeated)
		}
		return err
	})
	consumer, err := kafka.NewConsumer(l.cluster, l.inboxGroup(), []string{l.statements()}, handler, kafka.ConsumerConfig{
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
