package memory_test

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/ferry-outbox/ferry-go/conformance"
	"github.com/ferry-outbox/ferry-go/ferry"
)

func TestConformance(t *testing.T) {
	h := conformance.Harness{New: newOutbox}
	if brokers := os.Getenv("FERRY_BROKERS"); brokers != "" {
		h.Brokers = strings.Split(brokers, ",")
	}
	conformance.Run(t, h)
}

func newOutbox(t *testing.T, lanes int) conformance.Outbox {
	store := newStore(t, lanes)
	return conformance.Outbox{
		Store:  store,
		Reopen: func(context.Context) (ferry.Store, error) { return store, nil },
		Begin: func(context.Context) (conformance.Tx, error) {
			tx := store.Begin()
			return conformance.Tx{
				Appender: store.Tx(tx),
				Commit:   func(context.Context) error { return tx.Commit() },
				Rollback: func(context.Context) error { tx.Rollback(); return nil },
			}, nil
		},
	}
}
