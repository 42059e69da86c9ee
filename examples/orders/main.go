// Command orders is an order service built with ferrygen, taken through a change
// of schema while events are pending.
//
// Package events has the structs and what ferrygen made of them, service.go uses
// that, and upgrade.go plays the two releases. It needs FERRY_POSTGRES_URL and
// FERRY_BROKERS, and removes the schema and the topic that it makes:
//
//	go run ./examples/orders
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry/kafka"
)

var quiet = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Getenv("FERRY_POSTGRES_URL"), os.Getenv("FERRY_BROKERS"), os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "orders:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, postgresURL, brokers string, out io.Writer) (err error) {
	if postgresURL == "" || brokers == "" {
		return errors.New("set FERRY_POSTGRES_URL and FERRY_BROKERS; make services writes them to .services/env")
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	name := "orders_" + strings.ToLower(rand.Text()[:10])

	config, err := pgxpool.ParseConfig(postgresURL)
	if err != nil {
		return err
	}
	config.ConnConfig.RuntimeParams["search_path"] = name
	db, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := db.Exec(ctx, "CREATE SCHEMA "+name); err != nil {
		return err
	}
	cluster := kafka.Cluster{Brokers: strings.Split(brokers, ",")}
	defer func() { err = errors.Join(err, cleanUp(db, cluster, name)) }()
	if _, err := kafka.EnsureTopic(ctx, cluster, name, kafka.TopicConfig{Partitions: 1}); err != nil {
		return err
	}
	return upgrade(ctx, db, cluster, name, out)
}

func cleanUp(db *pgxpool.Pool, cluster kafka.Cluster, name string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if _, err := db.Exec(ctx, "DROP SCHEMA "+name+" CASCADE"); err != nil {
		return err
	}
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(cluster.Brokers...))
	if err != nil {
		return err
	}
	defer admin.Close()
	_, err = admin.DeleteTopic(ctx, name)
	return err
}
