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

// A database is a place for an outbox and an inbox of one name, and today's
// release's ways to them.
type database struct {
	url, name string
	// migrate calls Migrate and MigrateInbox.
	migrate func() error
	open    func() outbox
	// handle opens the inbox, and reports whether id was new to it.
	handle func(id string) (bool, error)
}

// create migrates the outbox, and opens it.
func (d database) create(t *testing.T) outbox {
	testkit.Must(t, d.migrate())
	return d.open()
}

// sharedPostgres is a schema of its own on the shared server.
func sharedPostgres(t *testing.T) database {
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
	return postgresDatabase(t, connectPostgres(t, u.String()))
}

func connectPostgres(t *testing.T, url string) *pgxpool.Pool {
	pool, err := pgxpool.New(t.Context(), url)
	testkit.Must(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func postgresDatabase(t *testing.T, pool *pgxpool.Pool) database {
	ctx, url, name, cfg := t.Context(), pool.Config().ConnString(), testkit.Name(t), postgres.Config{Lanes: lanes}
	return database{
		url: url, name: name,
		migrate: func() error {
			return errors.Join(postgres.Migrate(ctx, pool, name, cfg), postgres.MigrateInbox(ctx, pool, name, postgres.InboxConfig{}))
		},
		open: func() outbox {
			store, err := postgres.Open(ctx, pool, name, cfg)
			testkit.Must(t, err)
			return outbox{url: url, store: store, transact: func(ctx context.Context, fn func(ferry.Appender) error) error {
				return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error { return fn(store.Tx(tx)) })
			}}
		},
		handle: func(id string) (bool, error) {
			inbox, err := postgres.OpenInbox(ctx, pool, name, postgres.InboxConfig{})
			testkit.Must(t, err)
			return inbox.Once(ctx, id, func(context.Context, pgx.Tx) error { return nil })
		},
	}
}

// sharedMongo is a database of its own on the shared server.
func sharedMongo(t *testing.T) database {
	u, err := url.Parse(testkit.MongoURL(t))
	testkit.Must(t, err)
	name := testkit.Name(t)
	u.Path = "/" + name
	db := connectMongo(t, u.String()).Database(name)
	t.Cleanup(func() { testkit.Must(t, db.Drop(context.Background())) })
	return mongoDatabase(t, u.String(), db)
}

func connectMongo(t *testing.T, url string) *mongodriver.Client {
	client, err := mongodriver.Connect(options.Client().ApplyURI(url).SetWriteConcern(writeconcern.Majority()))
	testkit.Must(t, err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = client.Disconnect(ctx) // private servers may be away
	})
	return client
}

func mongoDatabase(t *testing.T, url string, db *mongodriver.Database) database {
	ctx, name, cfg := t.Context(), testkit.Name(t), mongo.Config{Lanes: lanes}
	return database{
		url: url, name: name,
		migrate: func() error {
			return errors.Join(mongo.Migrate(ctx, db, name, cfg), mongo.MigrateInbox(ctx, db, name, mongo.InboxConfig{}))
		},
		open: func() outbox {
			store, err := mongo.Open(ctx, db, name, cfg)
			testkit.Must(t, err)
			// WithTransaction would run fn again.
			return outbox{url: url, store: store, transact: func(ctx context.Context, fn func(ferry.Appender) error) error {
				session, err := db.Client().StartSession()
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
			}}
		},
		handle: func(id string) (bool, error) {
			inbox, err := mongo.OpenInbox(ctx, db, name, mongo.InboxConfig{})
			testkit.Must(t, err)
			return inbox.Once(ctx, id, func(context.Context, *mongodriver.Session) error { return nil })
		},
	}
}

func init() { logging.Disable() } // go-redis would print every failed dial

// sharedRedis is keys of its own on the shared server.
func sharedRedis(t *testing.T) database {
	url := testkit.RedisURL(t)
	client := connectRedis(t, url)
	d := redisDatabase(t, url, client)
	t.Cleanup(func() {
		keys, err := client.Keys(context.Background(), "*"+d.name+"*").Result()
		if testkit.Must(t, err); len(keys) > 0 {
			testkit.Must(t, client.Del(context.Background(), keys...).Err())
		}
	})
	return d
}

func connectRedis(t *testing.T, url string) *goredis.Client {
	opts, err := goredis.ParseURL(url)
	testkit.Must(t, err)
	client := goredis.NewClient(opts)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func redisDatabase(t *testing.T, url string, client *goredis.Client) database {
	ctx, name, cfg := t.Context(), testkit.Name(t), redis.Config{Lanes: lanes}
	return database{
		url: url, name: name,
		migrate: func() error {
			return errors.Join(redis.Migrate(ctx, client, name, cfg), redis.MigrateInbox(ctx, client, name, redis.InboxConfig{}))
		},
		open: func() outbox {
			store, err := redis.Open(ctx, client, name, cfg)
			testkit.Must(t, err)
			return outbox{url: url, store: store, transact: func(ctx context.Context, fn func(ferry.Appender) error) error {
				_, err := client.TxPipelined(ctx, func(pipe goredis.Pipeliner) error { return fn(store.Tx(pipe)) })
				return err
			}}
		},
		handle: func(id string) (bool, error) {
			inbox, err := redis.OpenInbox(ctx, client, name, redis.InboxConfig{})
			testkit.Must(t, err)
			return inbox.Once(ctx, id, func(context.Context, *goredis.Tx, goredis.Pipeliner) error { return nil })
		},
	}
}
