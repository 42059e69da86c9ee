package chaos

import (
	"context"
	"errors"
	"net/url"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	mongodriver "go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/mongo"
	"github.com/ferry-outbox/ferry-go/stores/postgres"
	"github.com/ferry-outbox/ferry-go/stores/redis"
)

// An outbox is a store, with what writers and faults need of its server.
type outbox struct {
	url   string
	store ferry.Store
	// transact runs fn at most once, and commits unless it fails.
	transact func(ctx context.Context, fn func(ferry.Appender) error) error

	// The rest is set only if the server is the test's own.

	// proxied puts a claimProxy before it. MongoDB's driver would go around one.
	proxied  bool
	primary  func() *testkit.Server
	stepDown func()
}

// sharedPostgres makes an outbox in a schema of its own on the shared server.
func sharedPostgres(t *testing.T) outbox {
	u, err := url.Parse(testkit.PostgresURL(t))
	testkit.Must(t, err)
	conn, err := pgx.Connect(t.Context(), u.String())
	testkit.Must(t, err)
	schema := testkit.Name(t)
	t.Cleanup(func() {
		_, err := conn.Exec(context.Background(), "DROP SCHEMA "+schema+" CASCADE")
		testkit.Must(t, errors.Join(err, conn.Close(context.Background())))
	})
	_, err = conn.Exec(t.Context(), "CREATE SCHEMA "+schema)
	testkit.Must(t, err)

	query := u.Query()
	query.Set("search_path", schema)
	u.RawQuery = query.Encode()
	return openPostgres(t, u.String())
}

func ownPostgres(t *testing.T) outbox {
	server := testkit.StartPostgres(t)
	o := openPostgres(t, server.URL)
	o.proxied, o.primary = true, func() *testkit.Server { return server.Server }
	return o
}

func openPostgres(t *testing.T, url string) outbox {
	pool, err := pgxpool.New(t.Context(), url)
	testkit.Must(t, err)
	t.Cleanup(pool.Close)
	name, cfg := testkit.Name(t), postgres.Config{Lanes: lanes}
	testkit.Must(t, postgres.Migrate(t.Context(), pool, name, cfg))
	store, err := postgres.Open(t.Context(), pool, name, cfg)
	testkit.Must(t, err)
	return outbox{url: url, store: store, transact: func(ctx context.Context, fn func(ferry.Appender) error) error {
		return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error { return fn(store.Tx(tx)) })
	}}
}

// ownMongo starts a replica set of three.
func ownMongo(t *testing.T) outbox {
	set := testkit.StartMongo(t, 3)
	client, err := mongodriver.Connect(options.Client().ApplyURI(set.URL).SetWriteConcern(writeconcern.Majority()))
	testkit.Must(t, err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = client.Disconnect(ctx) // the servers are about to go
	})
	db, name, cfg := client.Database("ferry"), testkit.Name(t), mongo.Config{Lanes: lanes}
	testkit.Must(t, mongo.Migrate(t.Context(), db, name, cfg))
	store, err := mongo.Open(t.Context(), db, name, cfg)
	testkit.Must(t, err)

	// WithTransaction would run fn again.
	transact := func(ctx context.Context, fn func(ferry.Appender) error) error {
		session, err := client.StartSession()
		if err != nil {
			return err
		}
		defer session.EndSession(ctx) // which aborts what is not committed
		if err := session.StartTransaction(); err != nil {
			return err
		}
		if err := fn(store.Tx(session)); err != nil {
			return err
		}
		return session.CommitTransaction(ctx)
	}
	return outbox{url: set.URL, store: store, transact: transact, primary: set.Primary, stepDown: set.StepDown}
}

func init() { logging.Disable() } // go-redis would print every failed dial

func ownRedis(t *testing.T) outbox {
	server := testkit.StartRedis(t)
	client := goredis.NewClient(&goredis.Options{Addr: server.Addr})
	t.Cleanup(func() { _ = client.Close() })
	name, cfg := testkit.Name(t), redis.Config{Lanes: lanes}
	testkit.Must(t, redis.Migrate(t.Context(), client, name, cfg))
	store, err := redis.Open(t.Context(), client, name, cfg)
	testkit.Must(t, err)
	return outbox{
		url: server.URL, store: store, proxied: true,
		transact: func(ctx context.Context, fn func(ferry.Appender) error) error {
			_, err := client.TxPipelined(ctx, func(pipe goredis.Pipeliner) error { return fn(store.Tx(pipe)) })
			return err
		},
		primary: func() *testkit.Server { return server.Server },
	}
}
