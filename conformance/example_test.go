package conformance_test

import (
	"context"
	"testing"

	"github.com/ferry-outbox/ferry-go/conformance"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/stores/memory"
)

// This is the body of a test that checks the memory store.
func ExampleRun() {
	var t *testing.T // the test's argument

	conformance.Run(t, conformance.Harness{
		New: func(t *testing.T, lanes int) conformance.Outbox {
			store, err := memory.New("orders", memory.Config{Lanes: lanes})
			if err != nil {
				t.Fatal(err)
			}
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
		},
	})
}
