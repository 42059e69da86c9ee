package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ferry-outbox/ferry-go/examples/orders/events"
	"github.com/ferry-outbox/ferry-go/examples/orders/previous"
	previouspg "github.com/ferry-outbox/ferry-go/examples/orders/previous/orderspg"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/stores/postgres"
)

// upgrade changes the schema while events are pending, and then delivers them.
func upgrade(ctx context.Context, db *pgxpool.Pool, cluster kafka.Cluster, topic string, out io.Writer) error {
	placeAsBefore, err := startPreviousRelease(ctx, db, topic)
	if err != nil {
		return err
	}
	if err := placeAsBefore("o-1"); err != nil {
		return err
	}
	fmt.Fprintln(out, "Release 1 has placed o-1. No relay runs, so its event is pending.")

	s, err := startService(ctx, db, topic)
	if err != nil {
		return err
	}
	order := events.OrderPlaced{OrderID: "o-2", Customer: "ada", Items: []events.Item{{SKU: "lamp", Quantity: 1, Cents: 8999}}, PlacedAt: time.Now(), Currency: "CHF"}
	if err := errors.Join(s.place(ctx, order), s.ship(ctx, "o-1", "post"), placeAsBefore("o-3")); err != nil {
		return err
	}
	fmt.Fprintln(out, "Release 2 has migrated, placed o-2 and shipped o-1. Release 1, still running, has placed o-3.")

	unsent, err := s.unsent(ctx, "ada")
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "Ada's unsent orders, by SQL: %q\n", unsent)

	if err := drain(ctx, s.store, cluster); err != nil {
		return err
	}
	return consume(ctx, cluster, topic, 4, out)
}

func startPreviousRelease(ctx context.Context, db *pgxpool.Pool, topic string) (place func(id string) error, err error) {
	if _, err := db.Exec(ctx, createOrders); err != nil {
		return nil, err
	}
	if err := previouspg.Migrate(ctx, db, postgres.Config{}); err != nil {
		return nil, err
	}
	store, err := previouspg.Open(ctx, db, postgres.Config{})
	if err != nil {
		return nil, err
	}
	outbox := previous.NewOrdersOutbox(store, previous.OrdersOutboxConfig{Topic: func(string) string { return topic }})
	return func(id string) error {
		return pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, "INSERT INTO orders (id) VALUES ($1)", id); err != nil {
				return err
			}
			return outbox.OrderPlaced.Enqueue(ctx, store.Tx(tx), previous.OrderPlaced{
				OrderID: id, Customer: "ada", Items: []previous.Item{{SKU: "mug", Quantity: 2, Cents: 1500}}, PlacedAt: time.Now(),
			})
		})
	}, nil
}

func drain(ctx context.Context, store ferry.Store, cluster kafka.Cluster) error {
	publisher, err := kafka.NewPublisher(cluster, kafka.Config{})
	if err != nil {
		return err
	}
	defer publisher.Close()
	relay, err := ferry.NewRelay(store, publisher, ferry.RelayConfig{Logger: quiet})
	if err != nil {
		return err
	}
	return relay.Drain(ctx)
}

// consume prints a number of events. The topic has one partition, so the
// handlers run one at a time.
func consume(ctx context.Context, cluster kafka.Cluster, topic string, count int, out io.Writer) error {
	running, stop := context.WithCancel(ctx)
	defer stop()
	report := func(format string, args ...any) error {
		if count--; count == 0 {
			stop()
		}
		_, err := fmt.Fprintf(out, "Consumed: "+format+"\n", args...)
		return err
	}
	handlers := events.OrdersHandlers{
		OrderPlaced: func(_ context.Context, e ferry.Event[events.OrderPlaced]) error {
			return report("%s placed in %s", e.Value.OrderID, cmp.Or(e.Value.Currency, "EUR"))
		},
		OrderShipped: func(_ context.Context, e ferry.Event[events.OrderShipped]) error {
			return report("%s shipped by %s", e.Value.OrderID, e.Value.Carrier)
		},
	}
	consumer, err := kafka.NewConsumer(cluster, topic, []string{topic}, handlers.Handler(), kafka.ConsumerConfig{Logger: quiet})
	if err != nil {
		return err
	}
	return cmp.Or(consumer.Run(running), ctx.Err())
}
