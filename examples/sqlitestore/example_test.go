package sqlitestore_test

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/examples/sqlitestore"
	"github.com/ferry-outbox/ferry-go/ferry"
)

type OrderPlaced struct{ ID string }

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "shop")
	check(err)
	defer os.RemoveAll(dir)
	db, err := sql.Open("sqlite", filepath.Join(dir, "shop.db")+sqlitestore.Options)
	check(err)
	defer db.Close()

	store, err := sqlitestore.Open(ctx, db, "orders", 0)
	check(err)
	orders := ferry.New(store, codec.JSON[OrderPlaced](), ferry.Route[OrderPlaced]{Topic: "orders"})

	tx, err := db.BeginTx(ctx, nil)
	check(err)
	check(orders.Enqueue(ctx, store.Tx(tx), OrderPlaced{ID: "o-1"}))
	check(tx.Commit())

	status, err := ferry.ReadStatus(ctx, store)
	check(err)
	fmt.Println("pending:", status.Pending)
	// Output: pending: 1
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
