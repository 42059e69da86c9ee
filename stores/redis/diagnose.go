package redis

import (
	"context"
	"errors"
	"fmt"
	"slices"

	driver "github.com/redis/go-redis/v9"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/stores/internal/storekit"
)

// Diagnose implements [ferry.Diagnoser]. It changes no key. A user who may not
// run INFO or CONFIG GET gets warnings for the settings that need them.
func (s *Store) Diagnose(ctx context.Context, _ ferry.Meta) ([]ferry.Finding, error) {
	server, err := readInfo(ctx, s.db, s.metaKey())
	if err != nil {
		return nil, wrapError("diagnose", s.meta.Name, err)
	}
	byInfo := func(check func(serverInfo) ferry.Finding) ferry.Finding {
		if len(server) == 0 {
			return storekit.Unchecked(errors.New("the server does not answer INFO"))
		}
		return check(server)
	}
	stored, err := readIdentity(ctx, s.db, s.metaKey())
	origin, revision := storekit.Origin(stored.origin, s.origin()), storekit.Revision(stored.revision, len(outboxUpgrades))
	if err != nil {
		origin, revision = storekit.Unchecked(err), storekit.Unchecked(err)
	}
	return []ferry.Finding{
		storekit.Named("format", storekit.Format(s.meta, format, stored.id, err)),
		storekit.Named("revision", revision),
		storekit.Named("rights", s.checkRights(ctx)),
		storekit.Named("positions", s.checkPositions(ctx)),
		storekit.Named("durability", byInfo(func(server serverInfo) ferry.Finding { return s.checkDurability(ctx, server) })),
		storekit.Named("replication", byInfo(checkReplication)),
		storekit.Named("eviction", byInfo(checkEviction)),
		storekit.Named("memory", byInfo(checkMemory)),
		storekit.Named("expiry", s.checkExpiry(ctx)),
		storekit.Named("wake-ups", s.checkChannel(ctx)),
		storekit.Named("clone", origin),
	}, nil
}

func (s *Store) checkRights(ctx context.Context) ferry.Finding {
	switch err := rightsScript.Run(ctx, s.db, s.lanes[0]).Err(); {
	case errors.Is(err, driver.Nil):
		return storekit.Passed("this user may claim and resolve")
	case driver.IsPermissionError(err):
		return storekit.Problem(err.Error(), "grant the rights that the manual lists")
	default:
		return storekit.Unchecked(err)
	}
}

func (s *Store) checkPositions(ctx context.Context) ferry.Finding {
	for lane := range s.lanes {
		if _, err := s.load(ctx, lane); errors.Is(err, errSetBack) {
			return storekit.Problem(err.Error(), "run ferry migrate --new-id")
		} else if err != nil {
			return storekit.Unchecked(err)
		}
	}
	return storekit.Passed("new events follow every stored one")
}

func (s *Store) checkDurability(ctx context.Context, server serverInfo) ferry.Finding {
	const remedy = "set appendonly yes, appendfsync always and no-appendfsync-on-rewrite no"
	if server["aof_enabled"] != "1" {
		return storekit.Problem("there is no append-only file: a restart can lose or repeat events", remedy)
	}
	if server["aof_last_write_status"] == "err" {
		return storekit.Problem("the last write to the append-only file failed", "free the server's disk")
	}
	master, err := s.master(ctx)
	if err != nil {
		return storekit.Unchecked(err)
	}
	settings, err := master.ConfigGet(ctx, "*appendfsync*").Result()
	switch {
	case err != nil:
		return storekit.Unchecked(err)
	case settings["appendfsync"] == "everysec":
		return storekit.Problem("appendfsync is everysec: a power cut can lose or repeat the last seconds' events", remedy)
	case settings["appendfsync"] != "always":
		return storekit.Problem(fmt.Sprintf("appendfsync is %q: a power cut can lose or repeat events", settings["appendfsync"]), remedy)
	case settings["no-appendfsync-on-rewrite"] == "yes":
		return storekit.Problem("no-appendfsync-on-rewrite is on: a power cut during a rewrite can lose or repeat events", remedy)
	}
	return storekit.Passed("every write is synced to the append-only file")
}

func checkReplication(server serverInfo) ferry.Finding {
	switch replicas := server.number("connected_slaves"); {
	case server["role"] != "master":
		return storekit.Problem("the server is a replica", "connect to the master, or through Sentinel")
	case replicas > 0:
		return storekit.Warning(fmt.Sprintf("replicas: %d. They follow asynchronously, so a failover can lose or repeat the last events", replicas),
			"let consumers drop repeats with an inbox, and bound the loss with min-replicas-to-write")
	}
	return storekit.Passed(fmt.Sprintf("Redis %s, a master without replicas", server["redis_version"]))
}

func checkEviction(server serverInfo) ferry.Finding {
	if server.evicts() {
		return storekit.Problem(fmt.Sprintf("maxmemory-policy is %q, which deletes keys when memory is full", server["maxmemory_policy"]),
			"set maxmemory-policy to noeviction or a volatile policy")
	}
	return storekit.Passed("maxmemory-policy is " + server["maxmemory_policy"])
}

func checkMemory(server serverInfo) ferry.Finding {
	const remedy = "raise maxmemory, or drain the backlog and discard dead letters"
	used, limit := server.number("used_memory")-server.number("mem_not_counted_for_evict"), server.number("maxmemory")
	detail := fmt.Sprintf("%d MiB of %d MiB are in use", used>>20, limit>>20)
	switch {
	case limit == 0:
		return storekit.Passed(fmt.Sprintf("%d MiB are in use, and there is no maxmemory", used>>20))
	case used >= limit:
		return storekit.Problem(detail+": enqueues fail", remedy)
	case used > limit/10*9:
		return storekit.Warning(detail+": enqueues will fail at the limit", remedy)
	}
	return storekit.Passed(detail)
}

var expiringScript = newScript(flagAnywhere, `
for _, key in ipairs(KEYS) do
  if redis.call('PTTL', key) >= 0 then return { key } end
end
return {}`)

func (s *Store) checkExpiry(ctx context.Context) ferry.Finding {
	r, err := runScript(ctx, s.db, expiringScript, append(slices.Concat(s.lanes...), s.metaKey()))
	switch {
	case err != nil:
		return storekit.Unchecked(err)
	case r.more():
		return storekit.Problem(fmt.Sprintf("the key %q is set to expire", r.text()), "run PERSIST on it")
	}
	return storekit.Passed("none of the outbox's keys expires")
}

func (s *Store) checkChannel(ctx context.Context) ferry.Finding {
	sub := s.db.SSubscribe(ctx, s.channel())
	defer sub.Close()
	_, err := sub.ReceiveTimeout(ctx, quiet)
	if err == nil {
		err = s.db.SPublish(ctx, s.channel(), echo).Err()
	}
	if err != nil {
		return storekit.Warning("no wake-ups, so a relay hears of other processes' events only by polling: "+err.Error(),
			"allow SPUBLISH and SSUBSCRIBE on the channel "+s.channel())
	}
	return storekit.Passed("wake-ups can be published and heard")
}
