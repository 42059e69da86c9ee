package redis_test

import (
	"context"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	driver "github.com/redis/go-redis/v9"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/internal/storetest"
	"github.com/ferry-outbox/ferry-go/stores/redis"
)

func bind(db driver.UniversalClient) storetest.Package {
	return storetest.Package{
		Migrate: func(ctx context.Context, name string, lanes int) error {
			return redis.Migrate(ctx, db, name, redis.Config{Lanes: lanes})
		},
		ResetID: func(ctx context.Context, name string, lanes int) error {
			return redis.ResetID(ctx, db, name, redis.Config{Lanes: lanes})
		},
		Open: func(ctx context.Context, name string, lanes int) (storetest.Store, error) {
			return redis.Open(ctx, db, name, redis.Config{Lanes: lanes})
		},
		MigrateInbox: func(ctx context.Context, name string) error {
			return redis.MigrateInbox(ctx, db, name, redis.InboxConfig{})
		},
		OpenInbox: func(ctx context.Context, name string) error {
			_, err := redis.OpenInbox(ctx, db, name, redis.InboxConfig{})
			return err
		},
		Name: func(t *testing.T) string { return newName(t, db) },
		SetFormat: func(t *testing.T, name string, format int) {
			for _, key := range []string{"meta", "inbox:meta"} {
				testkit.Must(t, db.HSet(t.Context(), "ferry:{"+name+"}:"+name+":"+key, "format", format).Err())
			}
		},
	}
}

func TestLifecycle(t *testing.T) {
	everywhere(t, func(t *testing.T, db driver.UniversalClient) { bind(db).Lifecycle(t) })
}

func TestBadArgumentsAreRefused(t *testing.T) {
	bind(nil).WantErrors(t, "orders", ferry.ErrInvalid, "nil")
	testkit.WantError(t, redis.Migrate(t.Context(), nil, "orders", redis.Config{HashTag: "{a}"}), ferry.ErrInvalid, "braces")
}

func TestErrorsShowNoPassword(t *testing.T) {
	t.Parallel()
	server := testkit.StartRedis(t, "--requirepass", "the-right-one")
	db := connect(t, "redis://:secret@"+server.Addr+"?max_retries=-1", func(o *driver.Options) { o.DialerRetries = 1 })
	bind(db).WantErrors(t, "orders", nil, "WRONGPASS")
	server.Kill()
	bind(db).WantErrors(t, "orders", nil, server.Addr)
}

func TestEvictingServerIsRefused(t *testing.T) {
	_, db, store := private(t)
	testkit.Must(t, db.ConfigSet(t.Context(), "maxmemory-policy", "allkeys-lru").Err())
	_, err := redis.Open(t.Context(), db, "orders", redis.Config{})
	testkit.WantError(t, err, nil, "set it to noeviction")
	_, err = redis.OpenInbox(t.Context(), db, "orders", redis.InboxConfig{})
	testkit.WantError(t, err, nil, "allkeys-lru")
	testkit.WantError(t, redis.Migrate(t.Context(), db, "other", redis.Config{}), nil, "allkeys-lru")
	storetest.WantFinding(t, store, "eviction", ferry.SeverityProblem, "allkeys-lru")
}

// loadFixture runs the commands that rebuild format 1, under a new hash tag.
// Never change the file: it stands for what users have stored.
func loadFixture(t *testing.T, db driver.UniversalClient) (tag string) {
	tag = newName(t, db)
	text, err := os.ReadFile("testdata/format1.tsv")
	testkit.Must(t, err)
	for line := range strings.Lines(strings.ReplaceAll(string(text), `"ferry:{orders}`, `"ferry:{`+tag+"}")) {
		var args []any
		for quoted := range strings.SplitSeq(strings.TrimSpace(line), "\t") {
			arg, err := strconv.Unquote(quoted)
			testkit.Must(t, err)
			args = append(args, arg)
		}
		testkit.Must(t, db.Do(t.Context(), args...).Err())
	}
	return tag
}

func TestFormat1IsDelivered(t *testing.T) {
	db := single(t)
	storetest.DeliverFixture(t, func(t *testing.T) storetest.Store {
		return create(t, db, "orders", redis.Config{HashTag: loadFixture(t, db)})
	})

	inbox, err := redis.OpenInbox(t.Context(), db, "orders", redis.InboxConfig{HashTag: loadFixture(t, db)})
	testkit.Must(t, err)
	wantOnce(t, inbox, "seen", increment(), false)
	if n, err := inbox.Purge(t.Context(), time.Hour); n != 1 || err != nil {
		t.Fatalf("purged %d ids (%v), want 1", n, err)
	}
}

func TestCopyIsReportedUntilItsIDIsReset(t *testing.T) {
	db := single(t)
	cfg := redis.Config{HashTag: loadFixture(t, db)}
	storetest.WantFinding(t, create(t, db, "orders", cfg), "clone", ferry.SeverityWarning, "copy")
	testkit.Must(t, redis.ResetID(t.Context(), db, "orders", cfg))
	storetest.WantFinding(t, create(t, db, "orders", cfg), "clone", ferry.SeverityOK, "")
}
