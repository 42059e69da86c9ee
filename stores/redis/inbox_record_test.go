package redis_test

import (
	"testing"

	driver "github.com/redis/go-redis/v9"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

func TestRecordEndsWithTheCallersTransaction(t *testing.T) {
	everywhere(t, func(t *testing.T, db driver.UniversalClient) {
		ctx, name := t.Context(), newName(t, db)
		inbox, key := createInbox(t, db, name), "{"+name+"}:balance"
		// deliver counts the new ids, and calls beforeExec when all is queued.
		deliver := func(beforeExec func() error, ids ...string) error {
			return db.Watch(ctx, func(tx *driver.Tx) error {
				_, err := tx.TxPipelined(ctx, func(pipe driver.Pipeliner) error {
					for _, id := range ids {
						isNew, err := inbox.Record(ctx, tx, pipe, id)
						if testkit.Must(t, err); isNew {
							pipe.Incr(ctx, key)
						}
					}
					return beforeExec()
				})
				return err
			}, "{"+name+"}:unused")
		}
		proceed := func() error { return nil }

		testkit.WantError(t, deliver(func() error { return ferry.ErrTooLarge }, "a"), ferry.ErrTooLarge)
		testkit.Must(t, deliver(proceed, "a", "b", "a"))
		wantValue(t, db, key, "2")
		testkit.Must(t, deliver(func() error { return deliver(proceed, "a", "unrelated") }, "a", "c"))
		wantValue(t, db, key, "4")
		wantOnce(t, inbox, "c", increment(key), false)

		// The rival commits first, by either method.
		testkit.WantError(t, deliver(func() error { return deliver(proceed, "d") }, "d"), driver.TxFailedErr)
		testkit.WantError(t, deliver(func() error { wantOnce(t, inbox, "e", increment(key), true); return nil }, "e"), driver.TxFailedErr)
		testkit.Must(t, deliver(proceed, "d", "e"))
		wantValue(t, db, key, "6")
	})
}

func TestRecordRefusesAPipelineThatNoWatchGuards(t *testing.T) {
	everywhere(t, func(t *testing.T, db driver.UniversalClient) {
		ctx, name := t.Context(), newName(t, db)
		inbox := createInbox(t, db, name)
		testkit.Must(t, db.Watch(ctx, func(tx *driver.Tx) error {
			for _, pipe := range []driver.Pipeliner{nil, tx.Pipeline(), db.Pipeline(), db.TxPipeline()} {
				_, err := inbox.Record(ctx, tx, pipe, "id")
				testkit.WantError(t, err, ferry.ErrInvalid, "tx.TxPipeline")
			}
			_, err := inbox.Record(ctx, nil, tx.TxPipeline(), "id")
			testkit.WantError(t, err, ferry.ErrInvalid, "Watch")
			_, err = inbox.Record(ctx, tx, tx.TxPipeline(), "")
			testkit.WantError(t, err, ferry.ErrInvalid, "1024 bytes")
			return nil
		}, "{"+name+"}:unused"))
	})
}
