package flow_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/examples/orders/events"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/flow"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// spending adds up a card's payments, and reports the sum after a quiet hour.
var spending = flow.Fold[int, int]{
	Events: codec.JSON[int](),
	State:  codec.JSON[int](),
	OnEvent: func(_ context.Context, card *flow.Entry[int], payment ferry.Event[int]) error {
		sum, _ := card.State()
		card.Set(sum + payment.Value)
		card.SetTimer("quiet", card.Now().Add(time.Hour))
		return nil
	},
	OnTimer: func(_ context.Context, card *flow.Entry[int], _ flow.Timer) error {
		sum, _ := card.State()
		card.Delete()
		return flow.Emit(card, codec.JSON[int](), ferry.Event[int]{Topic: "sums", Value: sum})
	},
}

func ExampleTestDriver() {
	ctx, ada := context.Background(), []byte("ada")
	driver, err := flow.NewTestDriver("payments", spending, flow.Config{}, noon)
	must(err)

	must(driver.Send(ctx, ferry.Event[int]{Key: ada, Value: 10}, ferry.Event[int]{Key: ada, Value: 32}))
	fmt.Println(driver.State("ada"))

	must(driver.Advance(ctx, 24*time.Hour))
	for _, m := range driver.Emitted() {
		fmt.Printf("%s: %s spent %s by %s\n", m.Topic, m.Key, m.Value, m.Time.Format(time.Kitchen))
	}
	// Output:
	// 42 true
	// sums: ada spent 42 by 1:00PM
}

// A payment that is sent twice counts once, and folding it again gives its sum the same id.
func ExampleConfig_ids() {
	ctx := context.Background()
	fold := func() ferry.Message {
		driver, err := flow.NewTestDriver("payments", spending, flow.Config{DropRepeats: 100_000, StableIDs: "spending"}, noon)
		must(err)
		payment := ferry.Event[int]{ID: "payment-1", Key: []byte("ada"), Value: 10}
		must(driver.Send(ctx, payment, payment))
		must(driver.Advance(ctx, time.Hour))
		return driver.Emitted()[0]
	}
	first, again := fold(), fold()
	fmt.Println(string(first.Value), first.ID == again.ID)
	// Output: 10 true
}

// The handlers that ferrygen wrote fold two types of event, from two topics.
func ExampleFold_handler() {
	statuses := flow.Fold[string, ferry.Message]{
		State: codec.JSON[string](),
		Handler: func(order *flow.Entry[string]) ferry.Handler {
			return events.OrdersHandlers{
				OrderPlaced: func(context.Context, ferry.Event[events.OrderPlaced]) error {
					if _, shipped := order.State(); !shipped { // there is no order between topics
						order.Set("placed")
					}
					return nil
				},
				OrderShipped: func(_ context.Context, e ferry.Event[events.OrderShipped]) error {
					order.Set("shipped by " + e.Value.Carrier)
					return nil
				},
			}.StrictHandler()
		},
	}
	driver, err := flow.NewTestDriver("orders", statuses, flow.Config{MoreInputs: []string{"shipments"}, DeadLetterTopic: "dead"}, noon)
	must(err)
	must(driver.SendMessages(context.Background(),
		ferry.Message{Topic: "shipments", Type: events.OrderShippedEventType, Key: []byte("o1"), Value: []byte(`{"order_id":"o1","carrier":"sea"}`)},
		ferry.Message{Topic: "orders", Key: []byte("o1"), Value: []byte("of no type")},
	))
	fmt.Println(driver.State("o1"))
	fmt.Println(driver.Emitted()[0].Topic)
	// Output:
	// shipped by sea true
	// dead
}
