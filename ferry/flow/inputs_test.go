package flow

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/ferry-outbox/ferry-go/examples/orders/events"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

// on returns the rig with another topic as its input.
func (r *rig) on(topic string) *rig {
	other := *r
	other.input = topic
	return &other
}

// send writes messages to partition 0 of the input.
func (r *rig) send(msgs ...ferry.Message) {
	r.Helper()
	records := kafkax.Records(msgs)
	for _, record := range records {
		record.Topic = r.input
	}
	r.must(r.producer.ProduceSync(r.Context(), records...).FirstErr())
}

func message(id, key, value string) ferry.Message {
	return ferry.Message{ID: id, Key: []byte(key), Value: []byte(value)}
}

func TestSeveralInputsAreFoldedOnceIntoOneState(t *testing.T) {
	eachProtocol(t, 2, func(r *rig) {
		second := r.on(testkit.Topic(r, r.brokers, 2))
		both := Config{FlushCount: 1, MoreInputs: []string{second.input}}
		second.write(1, "a", "b")
		a := r.start(concat(), both)
		second.awaitCommit(1, 2)
		r.write(1, "1")
		r.awaitCommit(1, 1)
		r.must(a.stop())

		second.write(1, "c")
		b := r.start(concat(), both)
		second.awaitCommit(1, 3)
		r.expectSaved(1, 1, "k=ab1c")
		r.equal("folded after the restart", b.folded.All(), []string{"c"})
	})
}

func TestInputMayBeAddedDroppedAndAddedAgain(t *testing.T) {
	r := setUp(t, 1)
	r.foldAndStop()
	second := r.on(testkit.Topic(t, r.brokers, 1))
	both := Config{FlushCount: 1, MoreInputs: []string{second.input}}
	second.write(0, "a")
	a := r.start(concat(), both)
	second.awaitCommit(0, 1)
	r.must(a.stop())

	second.write(0, "b")
	r.write(0, "3")
	b := r.start(concat(), Config{FlushCount: 1})
	r.awaitCommit(0, 3)
	r.must(b.stop())

	r.start(concat(), both)
	second.awaitCommit(0, 2)
	r.expectSaved(0, 3, "k=12a3b")
}

func TestInputsMustHaveTheSamePartitions(t *testing.T) {
	r := setUp(t, 1)
	r.refused(r.start(concat(), Config{MoreInputs: []string{testkit.Topic(t, r.brokers, 2)}}), ferry.ErrInvalid, "would not meet")
}

func TestGeneratedHandlersFoldSeveralTypesOfSeveralTopics(t *testing.T) {
	r := setUp(t, 1)
	shipments, dead := r.on(testkit.Topic(t, r.brokers, 1)), testkit.Topic(t, r.brokers, 1)
	fold := textFold{State: text{}, Handler: func(order *textEntry) ferry.Handler {
		add := func(what string) error {
			state, _ := order.State()
			order.Set(state + what)
			return nil
		}
		return events.OrdersHandlers{
			OrderPlaced: func(_ context.Context, e ferry.Event[events.OrderPlaced]) error { return add(e.Value.Customer) },
			OrderShipped: func(_ context.Context, e ferry.Event[events.OrderShipped]) error {
				return add(" by " + e.Value.Carrier)
			},
		}.StrictHandler()
	}}
	typed := func(eventType, value string) ferry.Message {
		return ferry.Message{Type: eventType, Key: []byte("o1"), Value: []byte(value)}
	}
	r.send(typed(events.OrderPlacedEventType, `{"order_id":"o1","customer":"ada","items":[{"sku":"tea","quantity":1}]}`), typed("", "untyped"))
	cfg := Config{FlushCount: 1, MoreInputs: []string{shipments.input}}
	r.refused(r.start(fold, cfg), ferry.ErrUndecodable, "it has no type")

	cfg.DeadLetterTopic = dead
	r.start(fold, cfg)
	r.awaitCommit(0, 2)
	shipments.send(typed(events.OrderShippedEventType, "{"), typed(events.OrderShippedEventType, `{"order_id":"o1","carrier":"sea"}`))
	shipments.awaitCommit(0, 2)
	r.expectSaved(0, 2, "o1=ada by sea")
	r.equal("dead letters", r.values(dead), []string{"untyped", "{"})
}

// asHandler moves a fold's Events and OnEvent into its Handler.
func asHandler(fold textFold) textFold {
	return textFold{State: fold.State, OnTimer: fold.OnTimer, Handler: func(entry *textEntry) ferry.Handler {
		return ferry.Handle(fold.Events, func(ctx context.Context, e ferry.Event[string]) error { return fold.OnEvent(ctx, entry, e) })
	}}
}

func TestOnEventCannotSetARecordAside(t *testing.T) {
	r := setUp(t, 1)
	dead := testkit.Topic(t, r.brokers, 1)
	fold := concat()
	fold.OnEvent = func(context.Context, *textEntry, ferry.Event[string]) error { return ferry.ErrUndecodable }
	r.write(0, "1")
	a := r.start(fold, Config{FlushCount: 1, DeadLetterTopic: dead})
	testkit.Eventually(r, "the flow flushes or stops", func() bool { return len(a.flushes.All())+len(a.errors.All()) > 0 })
	r.equal("dead letters", len(r.values(dead)), 0)
	r.refused(a, ferry.ErrUndecodable, "Handler can")
}

func TestRecordThatAHandlerFindsUndecodableLeavesNoTrace(t *testing.T) {
	r := setUp(t, 1)
	out, dead := testkit.Topic(t, r.brokers, 1), testkit.Topic(t, r.brokers, 1)
	var calls testkit.Log[string]
	fold := concat(emitTo(out), func(_ context.Context, _ *textEntry, event string) error {
		if calls.Add(event); event == "bad" { // after it has set the state and emitted
			return fmt.Errorf("by hand: %w", ferry.ErrUndecodable)
		}
		return nil
	})
	r.write(0, "1", "bad", "new=bad", "2")
	a := r.start(asHandler(fold), Config{FlushCount: 4, DeadLetterTopic: dead})
	testkit.Eventually(r, "the flow flushes or stops", func() bool {
		return len(a.flushes.All()) > 0 || isFinal(errors.Join(a.errors.All()...))
	})
	r.expectSaved(0, 4, "k=12")
	r.equal("emitted", r.values(out), []string{"1", "12"})
	r.equal("dead letters", r.values(dead), []string{"bad", "bad"})
	r.equal("folded, going back only once", calls.All(), []string{"1", "bad", "1", "bad", "bad", "2"})
}
