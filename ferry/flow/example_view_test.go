package flow_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/flow"
)

func ExampleView() {
	cluster, stopKafka := startKafka("deposits", "10", "32")
	defer stopKafka()

	// The flow may be in another process. This one ends after its first flush.
	folding, flushed := context.WithCancel(context.Background())
	defer flushed()
	balances, err := flow.New(cluster, "balances", "deposits", flow.Fold[int, int]{
		Events: codec.JSON[int](),
		State:  codec.JSON[int](),
		OnEvent: func(_ context.Context, account *flow.Entry[int], deposit ferry.Event[int]) error {
			balance, _ := account.State()
			account.Set(balance + deposit.Value)
			return nil
		},
	}, flow.Config{FlushCount: 2, FlushInterval: time.Minute, Hooks: []flow.Hooks{{OnFlushed: func(flow.FlushInfo) { flushed() }}}})
	if err != nil {
		log.Fatal(err)
	}
	if err := balances.Run(folding); err != nil {
		log.Fatal(err)
	}

	view, err := flow.NewView(cluster, "balances-snapshots", codec.JSON[int](), flow.ViewConfig{})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- view.Run(ctx) }()
	if err := view.CatchUp(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Println(view.Keys(""))
	fmt.Println(view.Get("ada"))
	fmt.Println(view.Get("bob"))
	stop()
	fmt.Println(<-ended)
	// Output:
	// [ada] <nil>
	// 42 true <nil>
	// 0 false <nil>
	// <nil>
}
