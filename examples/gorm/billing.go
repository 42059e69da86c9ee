// Package billing is a consumer whose transactions belong to GORM. Ferry's inbox
// and outbox join them, so each order gets one invoice and one event.
//
// It is a module of its own, which keeps GORM out of Ferry's requirements.
package billing

import (
	"context"

	"gorm.io/gorm"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/stores/postgres"
)

// OrderPlaced is the event that billing consumes.
type OrderPlaced struct {
	OrderID string
	Cents   int64
}

// An Invoice is a row of billing's own, and the event that announces it.
type Invoice struct {
	ID      int64
	OrderID string
	Cents   int64 `gorm:"check:cents > 0"`
}

// Handler returns the handler for a kafka.Consumer of orders. The inbox and the
// outbox must be in db's database.
func Handler(db *gorm.DB, inbox *postgres.Inbox, outbox *postgres.Store) ferry.Handler {
	invoices := ferry.New(outbox, codec.JSON[Invoice](), ferry.Route[Invoice]{Topic: "invoices"})
	return ferry.Handle(codec.JSON[OrderPlaced](), func(ctx context.Context, e ferry.Event[OrderPlaced]) error {
		return db.WithContext(ctx).Transaction(func(tx *gorm.DB) error {
			if isNew, err := inbox.RecordSQL(ctx, tx.Statement.ConnPool, e.ID); !isNew {
				return err
			}
			invoice := Invoice{OrderID: e.Value.OrderID, Cents: e.Value.Cents}
			if err := tx.Create(&invoice).Error; err != nil {
				return err
			}
			return invoices.Enqueue(ctx, outbox.SQLTx(tx.Statement.ConnPool), invoice)
		})
	})
}
