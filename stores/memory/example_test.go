package memory_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/stores/memory"
)

type OrderPlaced struct{ ID string }

func Example() {
	ctx := context.Background()
	store, err := memory.New("shop", memory.Config{})
	if err != nil {
		log.Fatal(err)
	}
	orders := ferry.New(store, codec.JSON[OrderPlaced](), ferry.Route[OrderPlaced]{Topic: "orders"})
	report := func(when string) {
		status, err := ferry.ReadStatus(ctx, store)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(status.Pending, "pending", when)
	}

	tx := store.Begin()
	defer tx.Rollback()
	if err := orders.Enqueue(ctx, store.Tx(tx), OrderPlaced{ID: "o-1"}, OrderPlaced{ID: "o-2"}); err != nil {
		log.Fatal(err)
	}
	report("before the commit")
	if err := tx.Commit(); err != nil {
		log.Fatal(err)
	}
	report("after it")
	// Output:
	// 0 pending before the commit
	// 2 pending after it
}
