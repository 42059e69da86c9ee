// Package events declares what the order service tells others.
package events

import (
	"errors"
	"time"
)

//go:generate go run github.com/ferry-outbox/ferry-go/cmd/ferrygen --outbox orders --store postgres

// OrderPlaced says that a customer has ordered.
//
//ferry:event topic=orders key=OrderID
type OrderPlaced struct {
	OrderID  string    `json:"order_id" ferry:",index"`
	Customer string    `json:"customer"`
	Items    []Item    `json:"items"`
	PlacedAt time.Time `json:"placed_at"`

	// Currency is empty in the events of the first release, which knew only euros.
	Currency string `json:"currency"`
}

// An Item is one line of an order.
type Item struct {
	SKU      string `json:"sku"`
	Quantity int    `json:"quantity"`
	Cents    int64  `json:"cents"`
}

// Validate runs when the event is enqueued, and again when it is consumed.
func (o OrderPlaced) Validate() error {
	if len(o.Items) == 0 {
		return errors.New("an order needs an item")
	}
	return nil
}

// OrderShipped says that an order has left the warehouse.
//
//ferry:event topic=orders key=OrderID
type OrderShipped struct {
	OrderID string `json:"order_id"`
	Carrier string `json:"carrier"`
}
