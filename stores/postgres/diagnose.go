package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/stores/postgres/internal/query"
)

const oldestServer = 14

// Diagnose implements [ferry.Diagnoser]. It writes nothing.
func (s *Store) Diagnose(ctx context.Context, _ ferry.Meta) ([]ferry.Finding, error) {
	server, err := s.q.Server(ctx)
	if err != nil {
		return nil, s.fail("diagnose", err)
	}
	var findings []ferry.Finding
	add := func(check string, f ferry.Finding) {
		f.Check = check
		findings = append(findings, f)
	}
	add("format", s.checkFormat(ctx))
	add("server", checkServer(server))
	add("durability", checkDurability(server))
	add("primary", checkPrimary(server))
	add("autovacuum", checkAutovacuum(server))
	add("logged tables", s.checkLogged(ctx))
	add("sequence", s.checkSequence(ctx))
	add("pooler", s.checkPooler())
	add("clone", s.checkOrigin(ctx))
	return findings, nil
}

func passed(detail string) ferry.Finding {
	return ferry.Finding{Severity: ferry.SeverityOK, Detail: detail}
}

func warning(detail, remedy string) ferry.Finding {
	return ferry.Finding{Severity: ferry.SeverityWarning, Detail: detail, Remedy: remedy}
}

func problem(detail, remedy string) ferry.Finding {
	return ferry.Finding{Severity: ferry.SeverityProblem, Detail: detail, Remedy: remedy}
}

func unchecked(err error) ferry.Finding {
	return warning("could not be checked: "+err.Error(), "run the check again, as the role that the relay uses")
}

func (s *Store) checkFormat(ctx context.Context) ferry.Finding {
	stored, err := readOutbox(ctx, s.q, s.names, Config{})
	switch {
	case errors.Is(err, ferry.ErrNewerFormat):
		return problem(err.Error(), "run the release that migrated the outbox")
	case err != nil:
		return unchecked(err)
	case stored.version == 0:
		return problem("the outbox's tables are gone", "run ferry migrate")
	}
	if err := s.checkUnchanged(stored.ID, stored.version); err != nil {
		return problem(err.Error(), "restart the processes that use the outbox")
	}
	detail := fmt.Sprintf("format %d in schema %q", stored.version, s.names.Schema)
	if stored.TypedVersion > 0 {
		detail += fmt.Sprintf(", with typed columns at version %d", stored.TypedVersion)
	}
	return passed(detail)
}

func checkServer(server query.ServerRow) ferry.Finding {
	detail := fmt.Sprintf("PostgreSQL %s, encoding %s", server.Version, server.Encoding)
	switch {
	case server.VersionNumber < oldestServer*10000:
		return warning(detail, fmt.Sprintf("upgrade to PostgreSQL %d or later", oldestServer))
	case server.Encoding != "UTF8":
		return warning(detail+": ids, types and reasons outside it may be refused", "use a database with ENCODING 'UTF8'")
	}
	return passed(detail)
}

func checkDurability(server query.ServerRow) ferry.Finding {
	switch {
	case server.Fsync != "on":
		return problem("fsync is off: a power cut can lose or repeat events", "set fsync = on")
	case server.FullPageWrites != "on":
		return warning("full_page_writes is off: a power cut can corrupt the outbox",
			"set full_page_writes = on, unless the storage never tears a page")
	case server.SynchronousCommit == "off":
		return warning("synchronous_commit is off: claims still commit synchronously, but a crash can undo a writer's last transactions, with their events",
			"set synchronous_commit = on")
	}
	return passed("fsync and full_page_writes are on; synchronous_commit is " + server.SynchronousCommit)
}

func checkPrimary(server query.ServerRow) ferry.Finding {
	switch {
	case server.Standby:
		return problem("the server is a standby", "connect to the primary, for example with target_session_attrs=primary")
	case server.ReadOnly:
		return problem("transactions are read-only", "turn off default_transaction_read_only for this role and database")
	}
	return passed("the server is a primary")
}

func checkAutovacuum(server query.ServerRow) ferry.Finding {
	if server.Autovacuum != "on" {
		return warning("autovacuum is off: delivered events keep their space", "set autovacuum = on")
	}
	return passed("autovacuum is on")
}

func (s *Store) checkLogged(ctx context.Context) ferry.Finding {
	unlogged, err := s.q.Unlogged(ctx)
	switch {
	case err != nil:
		return unchecked(err)
	case len(unlogged) > 0:
		return problem("unlogged, and so emptied by a crash: "+strings.Join(unlogged, ", "), "ALTER TABLE ... SET LOGGED")
	}
	return passed("all tables are logged")
}

func (s *Store) checkSequence(ctx context.Context) ferry.Finding {
	name := s.names.Query("outbox_positions")
	sequence, err := s.q.Sequence(ctx)
	switch {
	case err != nil:
		return unchecked(err)
	case sequence.Cache != 1:
		return problem(fmt.Sprintf("the sequence has CACHE %d, which reorders events", sequence.Cache), "ALTER SEQUENCE "+name+" CACHE 1")
	case !sequence.Readable:
		return warning("this role may not read the sequence, so claims slow down while an old snapshot is open",
			"GRANT SELECT ON SEQUENCE "+name+" to the relay's role")
	}
	positions, err := s.q.Positions(ctx)
	switch {
	case err != nil:
		return unchecked(err)
	case positions.Drawn < positions.Highest:
		// RESTART begins a new era, which also clears the floors.
		return problem(fmt.Sprintf("the sequence was set back: it is at %d, and positions up to %d were used, so new events can be late or out of order",
			positions.Drawn, positions.Highest),
			fmt.Sprintf("stop the writers, then ALTER SEQUENCE %s RESTART WITH %d", name, positions.Highest+1))
	}
	return passed("the sequence has CACHE 1 and is ahead of every event")
}

func (s *Store) checkPooler() ferry.Finding {
	if s.pooled {
		return warning("connected through a pooler: every promise holds, but a relay hears of other processes' events only by polling",
			"for the lowest latency, connect the relay directly")
	}
	return passed("connected directly")
}

func (s *Store) checkOrigin(ctx context.Context) ferry.Finding {
	origin, err := s.q.Origin(ctx)
	if err != nil {
		return unchecked(err)
	}
	// An origin is "system identifier/database". A role may be denied the first.
	wasSystem, wasDatabase, _ := strings.Cut(origin.Recorded, "/")
	system, database, _ := strings.Cut(origin.Present, "/")
	if database != wasDatabase || system != wasSystem && system != "" && wasSystem != "" {
		return warning(fmt.Sprintf("this looks like a copy of another database: the outbox got its id in %q and is now in %q", origin.Recorded, origin.Present),
			"run ferry migrate --new-id here; if the original is still in use, do so before starting a relay")
	}
	return passed("the outbox is in the database where it got its id")
}
