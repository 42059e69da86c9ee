package chaos

import (
	"context"
	"flag"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/stores/postgres"
)

// blindVerb, as the test binary's first argument, makes it a blind relay.
const blindVerb = "blind-relay"

// runBlindRelay is "ferry relay" on PostgreSQL, but for one thing: it never
// finds a receipt. It runs until it is killed.
func runBlindRelay(args []string) error {
	var (
		cfg     ferry.RelayConfig
		pubCfg  kafka.Config
		flags   = flag.NewFlagSet(blindVerb, flag.ExitOnError)
		url     = flags.String("store", "", "")
		name    = flags.String("outbox", "", "")
		brokers = flags.String("brokers", "", "")
	)
	flags.StringVar(&cfg.Name, "name", "", "")
	flags.IntVar(&cfg.BatchSize, "batch", 0, "")
	flags.DurationVar(&cfg.Lease, "lease", 0, "")
	flags.BoolVar(&pubCfg.Transactional, "transactional", false, "")
	flags.StringVar(&pubCfg.TransactionalID, "transactional-id", "", "")
	if err := flags.Parse(args); err != nil {
		return err
	}

	ctx := context.Background()
	pool, err := pgxpool.New(ctx, *url)
	if err != nil {
		return err
	}
	store, err := postgres.Open(ctx, pool, *name, postgres.Config{})
	if err != nil {
		return err
	}
	pub, err := kafka.NewPublisher(kafka.Cluster{Brokers: strings.Split(*brokers, ",")}, pubCfg)
	if err != nil {
		return err
	}
	relay, err := ferry.NewRelay(store, blindPublisher{pub}, cfg)
	if err != nil {
		return err
	}
	return relay.Run(ctx)
}

type blindPublisher struct{ ferry.Publisher }

func (p blindPublisher) Open(ctx context.Context, outbox ferry.Meta, lane int) (ferry.Producer, error) {
	producer, err := p.Publisher.Open(ctx, outbox, lane)
	if err != nil {
		return nil, err
	}
	return blindProducer{producer}, nil
}

type blindProducer struct{ ferry.Producer }

func (blindProducer) Receipt(context.Context, string) (string, error) { return "", nil }
