package mongo_test

import (
	"context"
	"testing"

	driver "go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/ferry-outbox/ferry-go/internal/testenv"
	"github.com/ferry-outbox/ferry-go/stores/mongo"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T, url string, opts ...*options.ClientOptions) *driver.Client {
	t.Helper()
	client, err := driver.Connect(append([]*options.ClientOptions{options.Client().ApplyURI(url)}, opts...)...)
	check(t, err)
	t.Cleanup(func() { _ = client.Disconnect(context.Background()) })
	return client
}

// newDatabase returns an empty database on the shared server.
func newDatabase(t *testing.T, opts ...*options.ClientOptions) *driver.Database {
	t.Helper()
	db := connect(t, testenv.MongoURL(t), opts...).Database(testenv.Name(t))
	t.Cleanup(func() { check(t, db.Drop(context.Background())) })
	return db
}

func create(t *testing.T, db *driver.Database, name string, cfg mongo.Config) *mongo.Store {
	t.Helper()
	check(t, mongo.Migrate(t.Context(), db, name, cfg))
	store, err := mongo.Open(t.Context(), db, name, cfg)
	check(t, err)
	return store
}

func createInbox(t *testing.T, db *driver.Database, name string) *mongo.Inbox {
	t.Helper()
	check(t, mongo.MigrateInbox(t.Context(), db, name, mongo.InboxConfig{}))
	inbox, err := mongo.OpenInbox(t.Context(), db, name, mongo.InboxConfig{})
	check(t, err)
	return inbox
}
