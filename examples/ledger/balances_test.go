package main

import (
	"slices"
	"testing"
	"time"

	"github.com/ferry-outbox/ferry-go/examples/ledger/events"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/ferrytest"
	"github.com/ferry-outbox/ferry-go/ferry/flow"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

// These tests need no servers.

func newDriver(t *testing.T, deadLetters string) *flow.TestDriver[int64, ferry.Message] {
	fold, cfg := balances("statements")
	cfg.DeadLetterTopic = deadLetters
	driver, err := flow.NewTestDriver("postings", fold, cfg, time.Now())
	testkit.Must(t, err)
	return driver
}

func TestEachPostingChangesTheBalanceOnce(t *testing.T) {
	ctx, store, driver := t.Context(), ferrytest.New(t), newDriver(t, "")
	outbox := events.NewLedgerOutbox(store, events.LedgerOutboxConfig{})
	testkit.Must(t, outbox.Credited.Enqueue(ctx, store.NoTx(), events.Credited{Account: "ann", Cents: 500}))
	testkit.Must(t, outbox.Debited.Enqueue(ctx, store.NoTx(), events.Debited{Account: "ann", Cents: 120}))
	postings := ferrytest.Messages(t, store)
	for range 2 {
		testkit.Must(t, driver.SendMessages(ctx, postings...))
	}

	if balance, _ := driver.State("ann"); balance != 380 {
		t.Errorf("the balance is %d", balance)
	}
	var statements []Statement
	for _, m := range driver.Emitted() {
		e, err := ferry.Decode(statementCodec, m)
		testkit.Must(t, err)
		statements = append(statements, e.Value)
	}
	if want := []Statement{{"ann", 500, 500}, {"ann", -120, 380}}; !slices.Equal(statements, want) {
		t.Errorf("the statements are %v, want %v", statements, want)
	}
}

func TestUnknownPostingIsNotPassedOver(t *testing.T) {
	for _, eventType := range []string{"", "Reversed"} {
		posting := ferry.Message{Type: eventType, Key: []byte("ann"), Value: []byte(`{"cents":1}`)}
		testkit.WantError(t, newDriver(t, "").SendMessages(t.Context(), posting), ferry.ErrUndecodable, "type")

		driver := newDriver(t, "dead")
		testkit.Must(t, driver.SendMessages(t.Context(), posting))
		if sent := driver.Emitted(); len(sent) != 1 || sent[0].Topic != "dead" || len(driver.Keys()) > 0 {
			t.Errorf("a posting of type %q led to %+v, and the accounts %v", eventType, sent, driver.Keys())
		}
	}
}
