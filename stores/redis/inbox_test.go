package redis_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	driver "github.com/redis/go-redis/v9"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/redis"
)

type handler = func(context.Context, *driver.Tx, driver.Pipeliner) error

func increment(keys ...string) handler {
	return func(ctx context.Context, _ *driver.Tx, pipe driver.Pipeliner) error {
		for _, key := range keys {
			pipe.Incr(ctx, key)
		}
		return nil
	}
}

func wantOnce(t *testing.T, inbox *redis.Inbox, id string, fn handler, want bool) {
	t.Helper()
	if ran, err := inbox.Once(t.Context(), id, fn); ran != want || err != nil {
		t.Fatalf("delivering %q gave %t and %v, want %t", id, ran, err, want)
	}
}

func TestHandlerRunsAgainWhenWhatItReadChanges(t *testing.T) {
	everywhere(t, func(t *testing.T, db driver.UniversalClient) {
		name := newName(t, db)
		inbox, key, runs := createInbox(t, db, name), "{"+name+"}:balance", 0
		wantOnce(t, inbox, "first", increment(key), true)
		wantOnce(t, inbox, "double", func(ctx context.Context, tx *driver.Tx, pipe driver.Pipeliner) error {
			testkit.Must(t, tx.Watch(ctx, key).Err())
			balance, err := tx.Get(ctx, key).Int()
			if runs++; runs == 1 {
				wantOnce(t, inbox, "rival", increment(key), true)
			} else {
				wantOnce(t, inbox, "unrelated", increment(), true)
			}
			pipe.Set(ctx, key, 2*balance, 0)
			return err
		}, true)
		wantValue(t, db, key, "4")
		if keys := keysOf(t, db, name); runs != 2 || len(keys) != 3 {
			t.Errorf("the handler ran %d times, want 2; the keys are %q, want the inbox's two and the balance", runs, keys)
		}
	})
}

func TestOnceReportsACommandThatFailsInExec(t *testing.T) {
	db := single(t)
	name := newName(t, db)
	inbox, key, text := createInbox(t, db, name), "{"+name+"}:balance", "{"+name+"}:text"
	testkit.Must(t, db.Set(t.Context(), text, "text", 0).Err())
	findNothing := func(ctx context.Context, _ *driver.Tx, pipe driver.Pipeliner) error {
		return pipe.LPop(ctx, "{"+name+"}:empty").Err()
	}
	wantOnce(t, inbox, "nil-reply", findNothing, true)

	ran, err := inbox.Once(t.Context(), "id", func(ctx context.Context, tx *driver.Tx, pipe driver.Pipeliner) error {
		return errors.Join(findNothing(ctx, tx, pipe), increment(text, key)(ctx, tx, pipe))
	})
	testkit.WantError(t, err, nil, "not an integer")
	if !ran {
		t.Error("Once denies a transaction that was executed")
	}
	wantOnce(t, inbox, "id", increment(key), false)
	wantValue(t, db, key, "1")
}

func TestHandlerInAnotherSlotLeavesNothing(t *testing.T) {
	db := cluster(t)
	name := newName(t, db)
	inbox := createInbox(t, db, name)
	for range 12 { // on the inbox's node and on others
		other := newName(t, db)
		if db.ClusterKeySlot(t.Context(), name).Val() == db.ClusterKeySlot(t.Context(), other).Val() {
			continue
		}
		_, err := inbox.Once(t.Context(), "id", increment("{"+other+"}"))
		testkit.WantError(t, err, nil, "needs the hash tag")
		wantValue(t, db, "{"+other+"}", "")
	}
	wantOnce(t, inbox, "id", increment(), true)
}

func TestInboxRefusesMisuse(t *testing.T) {
	db := single(t)
	inbox := createInbox(t, db, newName(t, db))
	for _, id := range []string{"", "\x00", "\xff", strings.Repeat("x", 1025)} {
		_, err := inbox.Once(t.Context(), id, increment())
		testkit.WantError(t, err, ferry.ErrInvalid, "1024 bytes")
	}
	_, err := inbox.Purge(t.Context(), -time.Second)
	testkit.WantError(t, err, ferry.ErrInvalid, "negative")

	_, err = inbox.Once(t.Context(), "id", func(_ context.Context, _ *driver.Tx, pipe driver.Pipeliner) error {
		pipe.Discard()
		return nil
	})
	testkit.WantError(t, err, ferry.ErrInvalid, "discarded")
}

func TestPurgeGoesOnPastOneStep(t *testing.T) {
	db := single(t)
	name := newName(t, db)
	inbox := createInbox(t, db, name)
	old := make([]driver.Z, 2500)
	for i := range old {
		old[i] = driver.Z{Score: float64(i), Member: i}
	}
	testkit.Must(t, db.ZAdd(t.Context(), "ferry:{"+name+"}:"+name+":inbox:ids", old...).Err())
	wantOnce(t, inbox, "young", increment(), true)
	if n, err := inbox.Purge(t.Context(), time.Hour); n != len(old) || err != nil {
		t.Fatalf("purged %d ids (%v), want %d", n, err, len(old))
	}
	wantOnce(t, inbox, "young", increment(), false)
}
