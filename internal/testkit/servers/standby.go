package servers

import (
	"context"
	"os/exec"
	"slices"
	"syscall"

	"github.com/jackc/pgx/v5"
)

// Standby starts a copy of a running primary, with the settings that the primary
// was started with. It follows the primary until it is promoted.
func (s Site) Standby(ctx context.Context, primary *Postgres) (*Postgres, error) {
	basebackup, err := PostgresTool(ctx, "pg_basebackup")
	if err != nil {
		return nil, err
	}
	p, err := s.process("standby")
	if err != nil {
		return nil, err
	}
	if err := p.dropRoot(); err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, basebackup, "--dbname", primary.URL, "--pgdata=data",
		"--write-recovery-conf", "--checkpoint=fast", "--no-sync")
	cmd.Dir, cmd.Env = p.dir, []string{"LC_ALL=C"} // no PG* variables of the caller's
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: p.user}
	if err := run(cmd); err != nil {
		return nil, err
	}

	standby := &Postgres{Process: p, URL: postgresURL(p.Addr)}
	p.argv = slices.Concat(primary.argv, []string{"-p", port(p.Addr)}) // the last port counts
	p.shutdown = primary.shutdown
	p.ready = func(ctx context.Context) error {
		conn, err := pgx.Connect(ctx, standby.URL)
		if err != nil {
			return err
		}
		return conn.Close(ctx)
	}
	return standby, p.Start(ctx)
}
