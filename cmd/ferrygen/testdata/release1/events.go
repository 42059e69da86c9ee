// Package previous has what the first release of ferrygen wrote. Never generate it again.
package previous

import (
	"errors"
	"time"
)

// OrderPlaced says that a customer has ordered.
//
//ferry:event topic=orders key=OrderID
type OrderPlaced struct {
	OrderID  string    `json:"order_id" ferry:",index"`
	Customer string    `json:"customer"`
	Items    []Item    `json:"items"`
	PlacedAt time.Time `json:"placed_at"`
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
