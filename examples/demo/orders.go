package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
)

const orders = 10

var statuses = []string{"placed", "paid", "shipped"}

// OrderChanged is the service's event.
type OrderChanged struct {
	Order  string `json:"order"`
	Status string `json:"status"`
}

// Key keeps each order's events in order.
func (e OrderChanged) Key() string { return e.Order }

func orderID(i int) string { return fmt.Sprintf("order-%02d", i+1) }

var errOutOfStock = errors.New("out of stock")

// takeOrders moves each order through its statuses, with one transaction for
// each change. It returns the events of those that committed.
func takeOrders(ctx context.Context, db database, topic string) ([]OrderChanged, error) {
	events := ferry.New(db.outbox, codec.JSON[OrderChanged](), ferry.Route[OrderChanged]{Topic: topic, Key: OrderChanged.Key})

	var written []OrderChanged
	for i := range orders {
		for _, status := range statuses {
			change := OrderChanged{orderID(i), status}
			err := db.save(ctx, change, func(tx ferry.Appender) error {
				if err := events.Enqueue(ctx, tx, change); err != nil {
					return err
				}
				if i%4 == 3 {
					return errOutOfStock // too late: the event is enqueued, and must be rolled back too
				}
				return nil
			})
			if errors.Is(err, errOutOfStock) {
				break
			}
			if err != nil {
				return nil, err
			}
			written = append(written, change)
		}
	}
	return written, nil
}
