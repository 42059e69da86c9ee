package main

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ferry-outbox/ferry-go/examples/orders/events"
	"github.com/ferry-outbox/ferry-go/examples/orders/events/orderspg"
	"github.com/ferry-outbox/ferry-go/stores/postgres"
)

const createOrders = "CREATE TABLE IF NOT EXISTS orders (id text PRIMARY KEY, carrier text)"

// A service writes each order and its event in one transaction.
type service struct {
	db     *pgxpool.Pool
	store  *postgres.Store
	outbox *events.OrdersOutbox
}

func startService(ctx context.Context, db *pgxpool.Pool, topic string) (*service, error) {
	if _, err := db.Exec(ctx, createOrders); err != nil {
		return nil, err
	}
	if err := orderspg.Migrate(ctx, db, postgres.Config{}); err != nil {
		return nil, err
	}
	store, err := orderspg.Open(ctx, db, postgres.Config{})
	if err != nil {
		return nil, err
	}
	outbox := events.NewOrdersOutbox(store, events.OrdersOutboxConfig{Topic: func(string) string { return topic }})
	return &service{db, store, outbox}, nil
}

func (s *service) place(ctx context.Context, order events.OrderPlaced) error {
	return pgx.BeginFunc(ctx, s.db, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "INSERT INTO orders (id) VALUES ($1)", order.OrderID); err != nil {
			return err
		}
		return s.outbox.OrderPlaced.Enqueue(ctx, s.store.Tx(tx), order)
	})
}

func (s *service) ship(ctx context.Context, id, carrier string) error {
	return pgx.BeginFunc(ctx, s.db, func(tx pgx.Tx) error {
		updated, err := tx.Exec(ctx, "UPDATE orders SET carrier = $2 WHERE id = $1 AND carrier IS NULL", id, carrier)
		if err != nil {
			return err
		}
		if updated.RowsAffected() == 0 {
			return fmt.Errorf("order %q is not waiting to be shipped", id)
		}
		return s.outbox.OrderShipped.Enqueue(ctx, s.store.Tx(tx), events.OrderShipped{OrderID: id, Carrier: carrier})
	})
}

// unsent asks the typed columns which of a customer's orders Kafka has yet to hear of.
func (s *service) unsent(ctx context.Context, customer string) ([]string, error) {
	rows, _ := s.db.Query(ctx, `SELECT order_id || ' in ' || coalesce(currency, 'NULL') FROM orders_events_order_placed
		WHERE customer = $1 ORDER BY ferry_pos`, customer)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}
