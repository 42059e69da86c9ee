package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/ferry-outbox/ferry-go/examples/ledger/events/ledgerpg"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/flow"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/stores/postgres"
)

const partitions = 4

func (l *ledger) create(ctx context.Context) error {
	_, err := l.db.Exec(ctx, `CREATE SCHEMA `+pgx.Identifier{l.name}.Sanitize()+`;
		CREATE TABLE accounts (id text PRIMARY KEY, balance bigint NOT NULL, postings bigint NOT NULL);
		CREATE TABLE copies (id text PRIMARY KEY, summed bigint NOT NULL, postings bigint NOT NULL, astray bigint NOT NULL)`)
	if err != nil {
		return err
	}
	for _, topic := range []string{l.postings(), l.statements()} {
		if _, err := kafka.EnsureTopic(ctx, l.cluster, topic, kafka.TopicConfig{Partitions: partitions}); err != nil {
			return err
		}
	}
	return errors.Join(
		ledgerpg.Migrate(ctx, l.db, postgres.Config{Lanes: partitions}),
		postgres.MigrateInbox(ctx, l.db, "ledger", postgres.InboxConfig{}),
	)
}

func (l *ledger) remove(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if _, err := l.db.Exec(ctx, `DROP SCHEMA IF EXISTS `+pgx.Identifier{l.name}.Sanitize()+` CASCADE`); err != nil {
		return err
	}
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(l.cluster.Brokers...))
	if err != nil {
		return err
	}
	defer admin.Close()
	_, err = admin.DeleteTopics(ctx, l.postings(), l.statements(), l.name+"-receipts", l.snapshots())
	return err
}

// awaitRest returns when the outbox is empty and each group in turn has committed
// the whole of its topic, so that nothing more can arrive.
func (l *ledger) awaitRest(ctx context.Context) error {
	store, err := l.outbox(ctx)
	if err != nil {
		return err
	}
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(l.cluster.Brokers...))
	if err != nil {
		return err
	}
	defer admin.Close()
	caughtUp := func(group, topic string) bool {
		ends, listErr := admin.ListEndOffsets(ctx, topic)
		committed, fetchErr := admin.FetchOffsets(ctx, group)
		done := cmp.Or(listErr, ends.Error(), fetchErr) == nil
		ends.Each(func(end kadm.ListedOffset) {
			offset, _ := committed.Lookup(topic, end.Partition)
			done = done && offset.At >= end.Offset
		})
		return done
	}
	for range time.Tick(100 * time.Millisecond) {
		status, err := ferry.ReadStatus(ctx, store)
		if err != nil {
			return err
		}
		if status.Pending == 0 && caughtUp(l.foldGroup(), l.postings()) && caughtUp(l.inboxGroup(), l.statements()) {
			break
		}
	}
	return nil
}

// audit compares the teller's accounts with the fold's state, read through a view,
// and with what the inbox made of the statements. It returns the number of postings.
func (l *ledger) audit(ctx context.Context, out io.Writer) (total int64, err error) {
	view, err := flow.NewView(l.cluster, l.snapshots(), balanceCodec, flow.ViewConfig{})
	if err != nil {
		return 0, err
	}
	ctx, stop := context.WithCancel(ctx)
	var following errgroup.Group
	following.Go(func() error { return view.Run(ctx) })
	defer func() { stop(); err = cmp.Or(following.Wait(), err) }()
	if err := view.CatchUp(ctx); err != nil {
		return 0, err
	}
	known, err := view.Keys("")
	if err != nil {
		return 0, err
	}

	rows, err := l.db.Query(ctx, `SELECT id, coalesce(a.balance, 0), coalesce(c.summed, 0), coalesce(a.postings, 0), coalesce(c.postings, 0), coalesce(c.astray, 0)
		FROM accounts a FULL JOIN copies c USING (id) FULL JOIN unnest($1::text[]) AS folded (id) USING (id) ORDER BY id`, known)
	if err != nil {
		return 0, err
	}
	const line = "%-8v %10v %10v %10v %10v %10v %13v\n"
	fmt.Fprintf(out, line, "account", "balance", "fold", "inbox", "postings", "arrived", "out of order")
	var id string
	var balance, summed, postings, arrived, astray int64
	var wrong []string
	_, err = pgx.ForEachRow(rows, []any{&id, &balance, &summed, &postings, &arrived, &astray}, func() error {
		folded, _, err := view.Get(id)
		fmt.Fprintf(out, line, id, balance, folded, summed, postings, arrived, astray)
		if total += postings; folded != balance || summed != balance || arrived != postings || astray > 0 {
			wrong = append(wrong, id)
		}
		return err
	})
	if err != nil {
		return total, err
	}
	if len(wrong) > 0 {
		return total, fmt.Errorf("accounts %v do not add up", wrong)
	}
	fmt.Fprintf(out, "\nEvery balance is exact after %d postings.\n", total)
	return total, nil
}
