package ferrytest_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/ferrytest"
)

type OrderPlaced struct{ ID string }

type OrderPaid struct{ ID string }

func Example() {
	t := new(exampleT) // in a test, its *testing.T
	store := ferrytest.New(t)
	orders := ferry.New(store, codec.JSON[OrderPlaced](), ferry.Route[OrderPlaced]{Topic: "orders"})

	_ = orders.Enqueue(t.Context(), store.NoTx(), OrderPlaced{ID: "o-1"})

	ferrytest.Enqueued(t, store, orders, OrderPlaced{ID: "o-1"})
	ferrytest.Enqueued(t, store, orders, OrderPlaced{ID: "o-2"})
	fmt.Println(t.failure)
	// Output:
	// ferrytest: OrderPlaced {ID:o-2} was not enqueued; the outbox has 1 pending
	// 	OrderPlaced to orders, key "": `{"ID":"o-1"}`
}

func ExampleNotEnqueued() {
	t := new(exampleT) // in a test, its *testing.T
	store := ferrytest.New(t)
	orders := ferry.New(store, codec.JSON[OrderPlaced](), ferry.Route[OrderPlaced]{Topic: "orders"})

	tx := store.Begin()
	_ = orders.Enqueue(t.Context(), store.Tx(tx), OrderPlaced{ID: "o-1"})
	tx.Rollback()

	ferrytest.NotEnqueued(t, store, orders)
	fmt.Println("failed:", t.failure != "")
	// Output: failed: false
}

func ExampleEvents() {
	t := new(exampleT) // in a test, its *testing.T
	store := ferrytest.New(t)
	orders := ferry.New(store, codec.JSON[OrderPlaced](), ferry.Route[OrderPlaced]{
		Topic: "orders", Key: func(o OrderPlaced) string { return "order/" + o.ID },
	})

	_ = orders.Enqueue(t.Context(), store.NoTx(), OrderPlaced{ID: "o-1"})

	for _, e := range ferrytest.Events(t, store, orders, codec.JSON[OrderPlaced]()) {
		fmt.Printf("%s %s %+v\n", e.Topic, e.Key, e.Value)
	}
	// Output: orders order/o-1 {ID:o-1}
}

// exampleT records a failure instead of failing.
type exampleT struct {
	testing.TB
	failure string
}

func (*exampleT) Helper()                             {}
func (*exampleT) Context() context.Context            { return context.Background() }
func (t *exampleT) Errorf(format string, args ...any) { t.failure += fmt.Sprintf(format, args...) }
func (t *exampleT) Fatalf(format string, args ...any) { t.Errorf(format, args...); runtime.Goexit() }

func failureOf(check func(testing.TB)) string {
	t, done := new(exampleT), make(chan struct{})
	go func() {
		defer close(done)
		check(t)
	}()
	<-done
	return t.failure
}

func TestAssertionsSeeCommittedEventsOfOneType(t *testing.T) {
	store := ferrytest.New(t)
	placed := ferry.New(store, codec.JSON[*OrderPlaced](), ferry.Route[*OrderPlaced]{
		Topic: "orders", Type: "placed.v1", Key: func(o *OrderPlaced) string { return o.ID },
	})
	paid := ferry.New(store, codec.JSON[OrderPaid](), ferry.Route[OrderPaid]{Topic: "orders"})
	a, b, undone := &OrderPlaced{"a"}, &OrderPlaced{"b"}, &OrderPlaced{"undone"}
	tx := store.Begin()
	for _, err := range []error{placed.Enqueue(t.Context(), store.NoTx(), a, b), placed.Enqueue(t.Context(), store.Tx(tx), undone)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	tx.Rollback()

	ferrytest.Enqueued(t, store, placed)
	ferrytest.Enqueued(t, store, placed, b, a)
	ferrytest.NotEnqueued(t, store, placed, undone)
	ferrytest.NotEnqueued(t, store, paid)
	for name, check := range map[string]func(testing.TB){
		"rolled back":             func(t testing.TB) { ferrytest.Enqueued(t, store, placed, undone) },
		"once, not twice":         func(t testing.TB) { ferrytest.Enqueued(t, store, placed, a, a) },
		"same bytes, other type":  func(t testing.TB) { ferrytest.Enqueued(t, store, paid, OrderPaid{"a"}) },
		"none of the type":        func(t testing.TB) { ferrytest.Enqueued(t, store, paid) },
		"the value is there":      func(t testing.TB) { ferrytest.NotEnqueued(t, store, placed, b) },
		"some of the type, there": func(t testing.TB) { ferrytest.NotEnqueued(t, store, placed) },
	} {
		if failure := failureOf(check); !strings.Contains(failure, "has 2 pending") {
			t.Errorf("%s: the failure is %q", name, failure)
		}
	}
	events := ferrytest.Events(t, store, placed, codec.JSON[*OrderPlaced]())
	if len(events) != 2 || *events[0].Value != *a || string(events[1].Key) != "b" {
		t.Errorf("events: %+v", events)
	}
}

func TestAnOutboxWithARelayIsLeftAlone(t *testing.T) {
	store := ferrytest.New(t)
	if _, err := store.Lease(t.Context(), ferry.Lease{Relay: "r", TTL: time.Hour}); err != nil {
		t.Fatal(err)
	}
	if failure := failureOf(func(t testing.TB) { ferrytest.Messages(t, store) }); !strings.Contains(failure, "stop the relay") {
		t.Errorf("the failure is %q", failure)
	}
}
