// Service is an application written for the first release, and is built inside
// that release's module. Like most, it migrates at every start. It then makes
// the transactions that it is asked for, by net/rpc on its standard streams.
//
//	service STORE_URL NAME LANES
package main

import (
	"context"
	"errors"
	"io"
	"log"
	"net/rpc"
	"net/url"
	"os"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	goredis "github.com/redis/go-redis/v9"
	mongodriver "go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/stores/mongo"
	"github.com/ferry-outbox/ferry-go/stores/postgres"
	"github.com/ferry-outbox/ferry-go/stores/redis"
)

func main() {
	open := map[string]func(ctx context.Context, address, name string, lanes int) Service{
		"postgres": openPostgres, "postgresql": openPostgres, "mongodb": openMongo, "redis": openRedis,
	}[must(url.Parse(os.Args[1])).Scheme]
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	check(rpc.Register(open(ctx, os.Args[1], os.Args[2], must(strconv.Atoi(os.Args[3])))))
	rpc.ServeConn(struct {
		io.Reader
		io.WriteCloser
	}{os.Stdin, os.Stdout})
}

type event struct {
	Txn   int `json:"txn"`
	Index int `json:"index"`
}

// A Transaction has an event for each key. With an InboxID, it is made only if
// that is new to the inbox.
type Transaction struct {
	ID             int
	Topic, InboxID string
	Keys           []string
	RollBack       bool
}

type enqueue func(context.Context, ferry.Appender) error

type Service struct {
	store    ferry.Store
	transact func(context.Context, enqueue) error
	once     func(context.Context, string, enqueue) (bool, error)
}

var errRollBack = errors.New("the writer changed its mind")

// Write makes a transaction, and tells whether it committed.
func (s Service) Write(txn Transaction, committed *bool) (err error) {
	fn := func(ctx context.Context, tx ferry.Appender) error {
		events := make([]ferry.Event[event], len(txn.Keys))
		for i, key := range txn.Keys {
			events[i] = ferry.Event[event]{Key: []byte(key), Value: event{txn.ID, i}}
		}
		if len(events) == 0 {
			return nil
		}
		err := ferry.New(s.store, codec.JSON[event](), ferry.Route[event]{Topic: txn.Topic}).EnqueueEvents(ctx, tx, events...)
		if err == nil && txn.RollBack {
			return errRollBack
		}
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if txn.InboxID != "" {
		*committed, err = s.once(ctx, txn.InboxID, fn)
	} else {
		err = s.transact(ctx, fn)
		*committed = err == nil
	}
	if errors.Is(err, errRollBack) {
		return nil
	}
	return err
}

func openPostgres(ctx context.Context, address, name string, lanes int) Service {
	db, cfg := must(pgxpool.New(ctx, address)), postgres.Config{Lanes: lanes}
	check(postgres.Migrate(ctx, db, name, cfg))
	check(postgres.MigrateInbox(ctx, db, name, postgres.InboxConfig{}))
	store, inbox := must(postgres.Open(ctx, db, name, cfg)), must(postgres.OpenInbox(ctx, db, name, postgres.InboxConfig{}))
	return Service{
		store: store,
		transact: func(ctx context.Context, fn enqueue) error {
			return pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error { return fn(ctx, store.Tx(tx)) })
		},
		once: func(ctx context.Context, id string, fn enqueue) (bool, error) {
			return inbox.Once(ctx, id, func(ctx context.Context, tx pgx.Tx) error { return fn(ctx, store.Tx(tx)) })
		},
	}
}

func openMongo(ctx context.Context, address, name string, lanes int) Service {
	client, cfg := must(mongodriver.Connect(options.Client().ApplyURI(address))), mongo.Config{Lanes: lanes}
	db := client.Database(must(url.Parse(address)).Path[1:])
	check(mongo.Migrate(ctx, db, name, cfg))
	check(mongo.MigrateInbox(ctx, db, name, mongo.InboxConfig{}))
	store, inbox := must(mongo.Open(ctx, db, name, cfg)), must(mongo.OpenInbox(ctx, db, name, mongo.InboxConfig{}))
	return Service{
		store: store,
		transact: func(ctx context.Context, fn enqueue) error {
			session := must(client.StartSession())
			defer session.EndSession(ctx)
			_, err := session.WithTransaction(ctx, func(ctx context.Context) (any, error) { return nil, fn(ctx, store.Tx(session)) })
			return err
		},
		once: func(ctx context.Context, id string, fn enqueue) (bool, error) {
			return inbox.Once(ctx, id, func(ctx context.Context, session *mongodriver.Session) error { return fn(ctx, store.Tx(session)) })
		},
	}
}

func openRedis(ctx context.Context, address, name string, lanes int) Service {
	opts := must(goredis.ParseURL(address))
	opts.ReadTimeout = time.Minute // on a busy machine, the default would resend a transaction
	db, cfg := goredis.NewClient(opts), redis.Config{Lanes: lanes}
	check(redis.Migrate(ctx, db, name, cfg))
	check(redis.MigrateInbox(ctx, db, name, redis.InboxConfig{}))
	store, inbox := must(redis.Open(ctx, db, name, cfg)), must(redis.OpenInbox(ctx, db, name, redis.InboxConfig{}))
	return Service{
		store: store,
		transact: func(ctx context.Context, fn enqueue) error {
			_, err := db.TxPipelined(ctx, func(pipe goredis.Pipeliner) error { return fn(ctx, store.Tx(pipe)) })
			return err
		},
		once: func(ctx context.Context, id string, fn enqueue) (bool, error) {
			return inbox.Once(ctx, id, func(ctx context.Context, _ *goredis.Tx, pipe goredis.Pipeliner) error { return fn(ctx, store.Tx(pipe)) })
		},
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T { check(err); return v }
