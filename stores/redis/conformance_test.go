package redis_test

import (
	"context"
	"testing"

	driver "github.com/redis/go-redis/v9"

	"github.com/ferry-outbox/ferry-go/conformance"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testenv"
	"github.com/ferry-outbox/ferry-go/stores/redis"
)

func TestConformance(t *testing.T) {
	t.Run("Single", func(t *testing.T) { conform(t, single(t)) })
	t.Run("Cluster", func(t *testing.T) { conform(t, cluster(t)) })
}

func conform(t *testing.T, db driver.UniversalClient) {
	conformance.Run(t, conformance.Harness{
		Brokers: testenv.Brokers(t),
		New: func(t *testing.T, lanes int) conformance.Outbox {
			name := newName(t, db)
			store := create(t, db, name, redis.Config{Lanes: lanes})
			return conformance.Outbox{
				Store:  store,
				Reopen: func(ctx context.Context) (ferry.Store, error) { return redis.Open(ctx, db, name, redis.Config{}) },
				Begin: func(context.Context) (conformance.Tx, error) {
					pipe := db.TxPipeline()
					return conformance.Tx{
						Appender: store.Tx(pipe),
						Commit: func(ctx context.Context) error {
							_, err := pipe.Exec(ctx)
							return err
						},
						Rollback: func(context.Context) error { pipe.Discard(); return nil },
					}, nil
				},
			}
		},
	})
}
