// Command ledger moves money between accounts while it kills every one of its
// own processes at random, and then checks that no cent was lost or counted twice.
//
//	teller → PostgreSQL outbox → relays → Kafka → folds → Kafka → inbox → PostgreSQL
//
// The file roles.go has the four programs, written as a service would write them,
// and balances.go the fold, whose tests need no servers. The rest starts, kills and
// audits them. It needs FERRY_POSTGRES_URL and FERRY_BROKERS, and removes the
// schema, the topics and the directory that it makes:
//
//	go run ./examples/ledger -kills 5
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ferry-outbox/ferry-go/ferry/kafka"
)

// childVariable tells a process which part to play: "ledger role instance".
const childVariable = "FERRY_LEDGER_CHILD"

func main() {
	kills := flag.Int("kills", 5, "how often to kill each process")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	var err error
	if child := os.Getenv(childVariable); child != "" {
		err = play(ctx, child)
	} else {
		_, err = run(ctx, *kills, os.Stdout)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "ledger:", err)
		os.Exit(1)
	}
}

// A ledger is one run's schema, topics and groups, which all start with its name.
type ledger struct {
	name    string
	caches  string // the directory of the folds' disk caches
	db      *pgxpool.Pool
	cluster kafka.Cluster
}

func (l *ledger) postings() string   { return l.name + "-postings" }
func (l *ledger) statements() string { return l.name + "-statements" }
func (l *ledger) snapshots() string  { return l.name + "-snapshots" }
func (l *ledger) foldGroup() string  { return l.name + "-fold" }
func (l *ledger) inboxGroup() string { return l.name + "-inbox" }

func connect(ctx context.Context, name string) (*ledger, error) {
	url, brokers := os.Getenv("FERRY_POSTGRES_URL"), os.Getenv("FERRY_BROKERS")
	if url == "" || brokers == "" {
		return nil, errors.New("set FERRY_POSTGRES_URL and FERRY_BROKERS; make services writes them to .services/env")
	}
	cfg, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	cfg.ConnConfig.RuntimeParams["search_path"] = name
	db, err := pgxpool.NewWithConfig(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return &ledger{name, filepath.Join(os.TempDir(), name), db, kafka.Cluster{Brokers: strings.Split(brokers, ",")}}, nil
}

// play runs one role until the process is killed or its parent has gone.
func play(ctx context.Context, child string) error {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	var name, role, instance string
	if _, err := fmt.Sscan(child, &name, &role, &instance); err != nil || roles[role] == nil {
		return fmt.Errorf("%s is for the ledger's own use; unset it", childVariable)
	}
	l, err := connect(ctx, name)
	if err != nil {
		return err
	}
	defer l.db.Close()
	return roles[role](l, ctx, instance)
}

// run makes a ledger, puts it through the kills and audits it.
func run(ctx context.Context, kills int, out io.Writer) (r report, err error) {
	l, err := connect(ctx, "ledger_"+strings.ToLower(rand.Text()[:10]))
	if err != nil {
		return r, err
	}
	defer l.db.Close()
	if err := l.db.Ping(ctx); err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, l.remove(context.WithoutCancel(ctx)), os.RemoveAll(l.caches)) }()
	if err := l.create(ctx); err != nil {
		return r, err
	}
	if r, err = l.supervise(ctx, kills); err != nil {
		return r, err
	}
	fmt.Fprintf(out, "%d processes were killed, and the folds recovered %d times from a disk cache.\n", r.kills, r.warm)
	fmt.Fprintf(out, "The teller sent %d transfers twice, and the inbox turned away %d repeats.\n\n", r.resent, r.repeats)
	r.postings, err = l.audit(ctx, out)
	return r, err
}
