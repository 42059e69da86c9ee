package main

import (
	"context"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/examples/ledger/events"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/flow"
)

// A Statement is a change to an account, with the balance that it led to.
type Statement struct {
	Account        string
	Cents, Balance int64
}

var (
	balanceCodec   = codec.JSON[int64]()
	statementCodec = codec.JSON[Statement]()
)

// balances keeps each account's balance, and emits a statement for each posting.
// A posting of a type that it does not know stops it, since any later balance
// might be wrong.
func balances(statements string) (flow.Fold[int64, ferry.Message], flow.Config) {
	handler := func(account *flow.Entry[int64]) ferry.Handler {
		post := func(cents int64) error {
			balance, _ := account.State()
			balance += cents
			account.Set(balance)
			return flow.Emit(account, statementCodec, ferry.Event[Statement]{Topic: statements, Value: Statement{account.Key(), cents, balance}})
		}
		return events.LedgerHandlers{
			Credited: func(_ context.Context, e ferry.Event[events.Credited]) error { return post(e.Value.Cents) },
			Debited:  func(_ context.Context, e ferry.Event[events.Debited]) error { return post(-e.Value.Cents) },
		}.StrictHandler()
	}
	return flow.Fold[int64, ferry.Message]{State: balanceCodec, Handler: handler}, flow.Config{DropRepeats: 10_000}
}
