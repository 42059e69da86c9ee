package redis_test

import (
	"context"
	"errors"
	"log"
	"os"

	driver "github.com/redis/go-redis/v9"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/stores/redis"
)

type OrderPlaced struct{ ID string }

var route = ferry.Route[OrderPlaced]{Topic: "orders", Key: func(o OrderPlaced) string { return o.ID }}

// The order and its event are written by one MULTI/EXEC.
func Example() {
	ctx := context.Background()
	opts, err := driver.ParseURL(os.Getenv("FERRY_REDIS_URL"))
	if err != nil {
		log.Fatal(err)
	}
	db := driver.NewClient(opts)
	defer db.Close()
	if err := redis.Migrate(ctx, db, "shop", redis.Config{}); err != nil {
		log.Fatal(err)
	}
	store, err := redis.Open(ctx, db, "shop", redis.Config{})
	if err != nil {
		log.Fatal(err)
	}

	orders := ferry.New(store, codec.JSON[OrderPlaced](), route)
	_, err = db.TxPipelined(ctx, func(pipe driver.Pipeliner) error {
		pipe.HSet(ctx, "{shop}:order:o-1", "state", "placed")
		return orders.Enqueue(ctx, store.Tx(pipe), OrderPlaced{ID: "o-1"})
	})
	if err != nil {
		log.Fatal(err)
	}
}

// The event is enqueued only if the stock is still what was read.
func ExampleStore_Tx() {
	var (
		ctx   = context.Background()
		db    driver.UniversalClient
		store *redis.Store // from Open
	)
	orders := ferry.New(store, codec.JSON[OrderPlaced](), route)

	err := db.Watch(ctx, func(tx *driver.Tx) error {
		stock, err := tx.Get(ctx, "{shop}:stock").Int()
		if err != nil || stock == 0 {
			return err
		}
		_, err = tx.TxPipelined(ctx, func(pipe driver.Pipeliner) error {
			pipe.Set(ctx, "{shop}:stock", stock-1, 0)
			return orders.Enqueue(ctx, store.Tx(pipe), OrderPlaced{ID: "o-1"})
		})
		return err
	}, "{shop}:stock")
	if errors.Is(err, driver.TxFailedErr) {
		log.Print("the stock has changed, and nothing was written: try again")
	} else if err != nil {
		log.Fatal(err)
	}
}

// However often an order is delivered, it is counted and passed on once.
func ExampleInbox_Once() {
	var (
		store *redis.Store // from Open
		inbox *redis.Inbox // from OpenInbox
	)
	counted := ferry.New(store, codec.JSON[string](), ferry.Route[string]{Topic: "counted"})

	handler := ferry.Handle(codec.JSON[OrderPlaced](), func(ctx context.Context, e ferry.Event[OrderPlaced]) error {
		_, err := inbox.Once(ctx, e.ID, func(ctx context.Context, _ *driver.Tx, pipe driver.Pipeliner) error {
			pipe.Incr(ctx, "{shop}:orders")
			return counted.Enqueue(ctx, store.Tx(pipe), e.Value.ID)
		})
		return err
	})
	_ = handler // give it to a consumer
}
