package mongo_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/event"
	driver "go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/mongo"
)

func connect(t *testing.T, url string, opts ...*options.ClientOptions) *driver.Client {
	t.Helper()
	client, err := driver.Connect(append([]*options.ClientOptions{options.Client().ApplyURI(url)}, opts...)...)
	testkit.Must(t, err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second) // the server may be gone
		defer cancel()
		_ = client.Disconnect(ctx)
	})
	return client
}

// newDatabase returns an empty database on the shared server.
func newDatabase(t *testing.T, opts ...*options.ClientOptions) *driver.Database {
	t.Helper()
	db := connect(t, testkit.MongoURL(t), opts...).Database(testkit.Name(t))
	t.Cleanup(func() { testkit.Must(t, db.Drop(context.Background())) })
	return db
}

func create(t *testing.T, db *driver.Database, name string, cfg mongo.Config) *mongo.Store {
	t.Helper()
	testkit.Must(t, mongo.Migrate(t.Context(), db, name, cfg))
	store, err := mongo.Open(t.Context(), db, name, cfg)
	testkit.Must(t, err)
	return store
}

func createInbox(t *testing.T, db *driver.Database, name string) *mongo.Inbox {
	t.Helper()
	testkit.Must(t, mongo.MigrateInbox(t.Context(), db, name, mongo.InboxConfig{}))
	inbox, err := mongo.OpenInbox(t.Context(), db, name, mongo.InboxConfig{})
	testkit.Must(t, err)
	return inbox
}

// newOutbox returns an outbox of one lane, named "orders", in a new database.
func newOutbox(t *testing.T, opts ...*options.ClientOptions) (*driver.Database, *mongo.Store) {
	t.Helper()
	db := newDatabase(t, opts...)
	return db, create(t, db, "orders", mongo.Config{Lanes: 1})
}

// reopen returns that outbox as another process would have it.
func reopen(t *testing.T, db *driver.Database, opts ...*options.ClientOptions) *mongo.Store {
	t.Helper()
	store, err := mongo.Open(t.Context(), connect(t, testkit.MongoURL(t), opts...).Database(db.Name()), "orders", mongo.Config{})
	testkit.Must(t, err)
	return store
}

const events = "ferry.orders.events"

func newSession(t *testing.T, db *driver.Database) *driver.Session {
	t.Helper()
	session, err := db.Client().StartSession()
	testkit.Must(t, err)
	t.Cleanup(func() { session.EndSession(context.Background()) })
	return session
}

// onCommand makes a client call fn before it sends a command.
func onCommand(fn func(*event.CommandStartedEvent)) *options.ClientOptions {
	return options.Client().SetMonitor(&event.CommandMonitor{Started: func(_ context.Context, e *event.CommandStartedEvent) { fn(e) }})
}

// A commandLog keeps the commands that a client sends.
type commandLog struct {
	mu       sync.Mutex
	commands []bson.Raw
}

func (l *commandLog) option() *options.ClientOptions {
	return onCommand(func(e *event.CommandStartedEvent) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.commands = append(l.commands, slices.Clone(e.Command))
	})
}

// take returns the commands since the last call, and their names.
func (l *commandLog) take() (commands []bson.Raw, names []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	commands, l.commands = l.commands, nil
	for _, command := range commands {
		names = append(names, command.Index(0).Key())
	}
	return commands, names
}

// run runs a command that is given in Extended JSON.
func run(t *testing.T, db *driver.Database, command string) bson.Raw {
	t.Helper()
	reply, err := db.RunCommand(context.Background(), document(t, command)).Raw()
	testkit.Must(t, err)
	return reply
}

func document(t *testing.T, text string) (doc bson.D) {
	t.Helper()
	testkit.Must(t, bson.UnmarshalExtJSON([]byte(text), false, &doc))
	return doc
}

func wantCount(t *testing.T, coll *driver.Collection, filter string, want int64) {
	t.Helper()
	if got, err := coll.CountDocuments(t.Context(), document(t, filter)); got != want || err != nil {
		t.Fatalf("%d documents match %s (%v), want %d", got, filter, err, want)
	}
}

// deposit is a business write, which adds one to the only account.
func deposit(ctx context.Context, db *driver.Database) error {
	_, err := db.Collection("accounts").UpdateByID(ctx, 1, bson.M{"$inc": bson.M{"balance": 1}}, options.UpdateOne().SetUpsert(true))
	return err
}

func wantBalance(t *testing.T, db *driver.Database, want int) {
	t.Helper()
	wantCount(t, db.Collection("accounts"), fmt.Sprintf(`{"balance": %d}`, want), 1)
}
