package testkit

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"
)

// StartPostgresWithStandby starts a private PostgreSQL and a synchronous standby
// of it, so commits wait for as long as the standby is stopped. Promote it with
// pg_promote(); it then waits for no standby of its own.
func StartPostgresWithStandby(t testing.TB) (primary, standby *Database) {
	t.Helper()
	ctx, s := t.Context(), site(t)
	first, err := s.Postgres(ctx)
	check(t, err)
	second, err := s.Standby(ctx, first)
	check(t, err)

	conn, err := pgx.Connect(ctx, first.URL)
	Must(t, err)
	defer conn.Close(context.Background())
	for _, sql := range []string{"ALTER SYSTEM SET synchronous_standby_names = '*'", "SELECT pg_reload_conf()"} {
		_, err = conn.Exec(ctx, sql)
		Must(t, err)
	}
	Eventually(t, "the standby is synchronous", func() (is bool) {
		Must(t, conn.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync')").Scan(&is))
		return is
	})
	owned := own(t, first.Process, second.Process)
	return &Database{owned[0], first.URL}, &Database{owned[1], second.URL}
}
