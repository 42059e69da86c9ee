// Command services runs the servers that Ferry's tests share. The Makefile
// calls it from the root of the checkout.
//
//	services up [NAME...]          start services; write .services/env
//	services down                  stop them and delete their data
//	services run [FLAGS] COMMAND   start services; run COMMAND with their variables
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/ferry-outbox/ferry-go/internal/testkit/servers"
)

var errUsage = errors.New("usage: services up [NAME...] | down | run [-only NAMES] [-partial] [-release NAME] COMMAND")

func main() {
	log.SetFlags(0)
	syscall.Umask(0o022) // PostgreSQL may run as another user
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := dispatch(ctx, os.Args[1:])
	stop()
	if err != nil {
		log.Fatal("services: ", err)
	}
}

func dispatch(ctx context.Context, args []string) error {
	if len(args) == 0 {
		return errUsage
	}
	switch args[0] {
	case "up":
		result, err := up(ctx, ".", args[1:], false)
		if err != nil {
			return err
		}
		reportMissing(result)
		log.Print("Services are up. To use them: set -a; . .services/env; set +a")
		return nil
	case "down":
		return servers.Down(ctx, ".")
	case "run":
		return run(ctx, args[1:])
	}
	return errUsage
}

// up starts services. Outside CI, PgBouncer may be missing, and with partial so
// may any other.
func up(ctx context.Context, checkout string, names []string, partial bool) (servers.Result, error) {
	result, err := servers.Up(ctx, checkout, names...)
	errs := []error{err}
	for _, name := range slices.Sorted(maps.Keys(result.Missing)) {
		if optional := partial || name == "pgbouncer"; !optional || os.Getenv("CI") != "" {
			errs = append(errs, fmt.Errorf("%s: %w", name, result.Missing[name]))
		}
	}
	return result, errors.Join(errs...)
}

func run(ctx context.Context, args []string) (err error) {
	flags := flag.NewFlagSet("run", flag.ContinueOnError)
	only := flags.String("only", "", "start just these `services`, separated by spaces")
	partial := flags.Bool("partial", false, "outside CI, go on without services that cannot be installed")
	release := flags.String("release", "", "run this `release` of one server, such as postgres-14; all are started afresh, and stopped afterwards")
	if err := flags.Parse(args); err != nil || flags.NArg() == 0 {
		return errUsage
	}
	checkout := "."
	if *release != "" {
		if err := servers.UseRelease(*release); err != nil {
			return err
		}
		// The checkout's own services may be running, and are left alone.
		checkout = filepath.Join(".services", *release)
		if err := os.MkdirAll(checkout, 0o755); err != nil {
			return err
		}
		defer func() {
			err = errors.Join(err, servers.Down(context.WithoutCancel(ctx), checkout), os.RemoveAll(checkout))
		}()
	}
	result, err := up(ctx, checkout, strings.Fields(*only), *partial)
	if err != nil {
		return err
	}
	defer reportMissing(result)

	cmd := exec.CommandContext(ctx, flags.Arg(0), flags.Args()[1:]...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.Env = append(os.Environ(), result.Env.Pairs()...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return cmd.Run()
}

func reportMissing(result servers.Result) {
	for _, name := range slices.Sorted(maps.Keys(result.Missing)) {
		log.Printf("LEFT OUT: %s and the tests that need it (%v)", name, result.Missing[name])
	}
}
