package system

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"
	"github.com/twmb/franz-go/pkg/kadm"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"github.com/ferry-outbox/ferry-go/internal/testkit/servers"
)

// A Lab holds the connections to the servers that the environment names. It
// connects to a store when an outbox first needs it, so create one at a time.
type Lab struct {
	Admin    *kadm.Client
	Postgres *pgxpool.Pool

	brokers  []string
	conns    int32
	mongo    *mongo.Client
	redis    *redis.Client
	worker   *connectWorker
	versions map[string]string
}

// NewLab returns a lab with a pool of conns PostgreSQL connections, or of the
// driver's default number for zero.
func NewLab(conns int32) (*Lab, error) {
	brokers, err := variable(servers.BrokersVar)
	if err != nil {
		return nil, err
	}
	l := &Lab{brokers: strings.Split(brokers, ","), conns: conns, versions: map[string]string{}}
	client, err := l.Client()
	if err != nil {
		return nil, err
	}
	l.Admin = kadm.NewClient(client)
	return l, nil
}

func variable(name string) (string, error) {
	value := os.Getenv(name)
	if value == "" {
		return "", fmt.Errorf("%s is not set; run this through make bench", name)
	}
	return value, nil
}

func (l *Lab) connect(ctx context.Context, store Store) error {
	url, err := variable([]string{Postgres: servers.PostgresVar, Mongo: servers.MongoVar, Redis: servers.RedisVar}[store])
	if err != nil {
		return err
	}
	switch {
	case store == Postgres && l.Postgres == nil:
		cfg, err := pgxpool.ParseConfig(url)
		if err != nil {
			return err
		}
		if l.conns > 0 {
			cfg.MaxConns = l.conns
		}
		l.Postgres, err = pgxpool.NewWithConfig(context.WithoutCancel(ctx), cfg)
		return err
	case store == Mongo && l.mongo == nil:
		l.mongo, err = mongo.Connect(options.Client().ApplyURI(url).SetWriteConcern(writeconcern.Majority()))
		return err
	case store == Redis && l.redis == nil:
		cfg, err := redis.ParseURL(url)
		if err != nil {
			return fmt.Errorf("%s is not a Redis URL", servers.RedisVar) // err would show a password
		}
		l.redis = redis.NewClient(cfg)
	}
	return nil
}

// Versions names the servers that the lab has used.
func (l *Lab) Versions() []string {
	var all []string
	for _, name := range slices.Sorted(maps.Keys(l.versions)) {
		all = append(all, name+" "+l.versions[name])
	}
	return all
}

// Close ends Kafka Connect, if it was started, and the connections.
func (l *Lab) Close(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), Patience)
	defer cancel()
	var errs []error
	if l.worker != nil {
		errs = append(errs, l.worker.remove(ctx))
	}
	if l.Postgres != nil {
		l.Postgres.Close()
	}
	if l.mongo != nil {
		errs = append(errs, l.mongo.Disconnect(ctx))
	}
	if l.redis != nil {
		errs = append(errs, l.redis.Close())
	}
	l.Admin.Close()
	return errors.Join(errs...)
}
