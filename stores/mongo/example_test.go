package mongo_test

import (
	"context"
	"log"
	"os"

	"go.mongodb.org/mongo-driver/v2/bson"
	driver "go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/stores/mongo"
)

type OrderPlaced struct{ ID string }

var route = ferry.Route[OrderPlaced]{Topic: "orders", Key: func(o OrderPlaced) string { return o.ID }}

// The order and its event are committed together, or not at all.
func Example() {
	ctx := context.Background()
	client, err := driver.Connect(options.Client().ApplyURI(os.Getenv("FERRY_MONGO_URL")))
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = client.Disconnect(ctx) }()
	db := client.Database("shop")
	if err := mongo.Migrate(ctx, db, "shop", mongo.Config{}); err != nil {
		log.Fatal(err)
	}
	store, err := mongo.Open(ctx, db, "shop", mongo.Config{})
	if err != nil {
		log.Fatal(err)
	}
	orders := ferry.New(store, codec.JSON[OrderPlaced](), route)

	session, err := client.StartSession()
	if err != nil {
		log.Fatal(err)
	}
	defer session.EndSession(ctx)
	_, err = session.WithTransaction(ctx, func(ctx context.Context) (any, error) {
		if _, err := db.Collection("orders").InsertOne(ctx, bson.M{"_id": "o-1"}); err != nil {
			return nil, err
		}
		return nil, orders.Enqueue(ctx, store.Tx(session), OrderPlaced{ID: "o-1"})
	})
	if err != nil {
		log.Fatal(err)
	}
}

// However often an order is delivered, it gets one invoice and one further event.
func ExampleInbox_Once() {
	var (
		db    *driver.Database
		store *mongo.Store // from Open
		inbox *mongo.Inbox // from OpenInbox
	)
	invoiced := ferry.New(store, codec.JSON[string](), ferry.Route[string]{Topic: "invoices"})

	handler := ferry.Handle(codec.JSON[OrderPlaced](), func(ctx context.Context, e ferry.Event[OrderPlaced]) error {
		_, err := inbox.Once(ctx, e.ID, func(ctx context.Context, session *driver.Session) error {
			if _, err := db.Collection("invoices").InsertOne(ctx, bson.M{"order": e.Value.ID}); err != nil {
				return err
			}
			return invoiced.Enqueue(ctx, store.Tx(session), e.Value.ID)
		})
		return err
	})
	_ = handler // give it to a consumer
}
