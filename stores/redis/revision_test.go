package redis

import (
	"context"
	"errors"
	"slices"
	"testing"

	driver "github.com/redis/go-redis/v9"

	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

func TestUpgradesResumeInOrderAndNeverLowerTheRevision(t *testing.T) {
	opts, err := driver.ParseURL(testkit.RedisURL(t))
	testkit.Must(t, err)
	ctx, db, name := t.Context(), driver.NewClient(opts), testkit.Name(t)
	key := "ferry:{" + name + "}:" + name + ":inbox:meta"
	defer db.Close()
	defer db.Del(ctx, key)
	migrate := func() error { return MigrateInbox(ctx, db, name, InboxConfig{}) }
	testkit.Must(t, migrate())

	var ran []int
	want := func(revision string, steps ...int) {
		t.Helper()
		if got := db.HGet(ctx, key, "revision").Val(); got != revision || !slices.Equal(ran, steps) {
			t.Fatalf("the revision is %q after the steps %v, want %q after %v", got, ran, revision, steps)
		}
	}
	interrupted := errors.New("interrupted")
	second := func() error { return interrupted }
	defer func(released []upgrade[*Inbox]) { inboxUpgrades = released }(inboxUpgrades)
	inboxUpgrades = []upgrade[*Inbox]{
		func(*Inbox, context.Context) error { ran = append(ran, 1); return nil },
		func(*Inbox, context.Context) error { ran = append(ran, 2); return second() },
		func(*Inbox, context.Context) error { ran = append(ran, 3); return nil },
	}
	testkit.WantError(t, migrate(), interrupted, "revision 2")
	want("1", 1, 2)

	// Another process overtakes this one, which then stops before its last step.
	second = func() error {
		second = func() error { return nil }
		testkit.Must(t, migrate())
		inboxUpgrades[2] = func(*Inbox, context.Context) error { return interrupted }
		return nil
	}
	testkit.WantError(t, migrate(), interrupted, "revision 3")
	testkit.Must(t, migrate())
	want("3", 1, 2, 2, 2, 3)
}
