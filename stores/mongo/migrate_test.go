package mongo_test

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	driver "go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/internal/storetest"
	"github.com/ferry-outbox/ferry-go/stores/mongo"
)

func bind(db *driver.Database) storetest.Package {
	return storetest.Package{
		Migrate: func(ctx context.Context, name string, lanes int) error {
			return mongo.Migrate(ctx, db, name, mongo.Config{Lanes: lanes})
		},
		ResetID: func(ctx context.Context, name string, lanes int) error {
			return mongo.ResetID(ctx, db, name, mongo.Config{Lanes: lanes})
		},
		Open: func(ctx context.Context, name string, lanes int) (storetest.Store, error) {
			return mongo.Open(ctx, db, name, mongo.Config{Lanes: lanes})
		},
		MigrateInbox: func(ctx context.Context, name string) error {
			return mongo.MigrateInbox(ctx, db, name, mongo.InboxConfig{})
		},
		OpenInbox: func(ctx context.Context, name string) error {
			_, err := mongo.OpenInbox(ctx, db, name, mongo.InboxConfig{})
			return err
		},
		Name: func(t *testing.T) string { return testkit.Name(t) },
		SetFormat: func(t *testing.T, name string, format int) {
			for _, part := range []string{".state", ".inbox_state"} {
				_, err := db.Collection("ferry."+name+part).UpdateByID(t.Context(), "meta", bson.M{"$set": bson.M{"format": format}})
				testkit.Must(t, err)
			}
		},
	}
}

func TestLifecycle(t *testing.T) {
	t.Parallel()
	bind(newDatabase(t)).Lifecycle(t)
}

func TestNilDatabaseIsRefused(t *testing.T) {
	bind(nil).WantErrors(t, "orders", ferry.ErrInvalid, "nil")
}

func TestUnfitServersGiveClearErrors(t *testing.T) {
	t.Parallel()
	server := testkit.StartMongo(t, testkit.Standalone)
	bind(connect(t, server.URL).Database("shop")).WantErrors(t, "orders", nil, "need a replica set")

	withPassword := "mongodb://user:secret@" + server.Addr
	bind(connect(t, withPassword).Database("shop")).WantErrors(t, "orders", nil, "Authentication failed")
	server.Kill()
	bind(connect(t, withPassword+"/?serverSelectionTimeoutMS=50").Database("shop")).WantErrors(t, "orders", nil, server.Addr)
}

// loadFixture runs the commands that rebuild format 1, in a new database.
// Never change the file: it stands for what users have stored.
func loadFixture(t *testing.T) *driver.Database {
	db := newDatabase(t)
	text, err := os.ReadFile("testdata/format1.jsonl")
	testkit.Must(t, err)
	for command := range strings.Lines(string(text)) {
		run(t, db, command)
	}
	return db
}

func TestFormat1IsDelivered(t *testing.T) {
	t.Parallel()
	storetest.DeliverFixture(t, func(t *testing.T) storetest.Store { return create(t, loadFixture(t), "orders", mongo.Config{}) })

	db := loadFixture(t)
	inbox := createInbox(t, db, "orders")
	wantOnce(t, db, inbox, "seen", false)
	if n, err := inbox.Purge(t.Context(), time.Hour); n != 1 || err != nil {
		t.Fatalf("purged %d ids (%v), want 1", n, err)
	}
}

func TestCopyIsReportedUntilItsIDIsReset(t *testing.T) {
	t.Parallel()
	db := loadFixture(t)
	storetest.WantFinding(t, reopen(t, db), "clone", ferry.SeverityWarning, "copy")
	testkit.Must(t, mongo.ResetID(t.Context(), db, "orders", mongo.Config{}))
	storetest.WantFinding(t, reopen(t, db), "clone", ferry.SeverityOK, "")
}
