package billing

import (
	"context"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	dialect "gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/postgres"
)

// A service is billing, in a schema of its own.
type service struct {
	*testing.T
	schema string
	db     *gorm.DB
	inbox  *postgres.Inbox
	outbox *postgres.Store
}

// eachMode runs a test with and without PrepareStmt, under which GORM wraps its handles.
func eachMode(t *testing.T, test func(service)) {
	for _, prepare := range []bool{false, true} {
		t.Run(fmt.Sprint("PrepareStmt=", prepare), func(t *testing.T) {
			ctx, s := t.Context(), service{T: t, schema: testkit.Name(t)}
			cfg, err := pgxpool.ParseConfig(testkit.PostgresURL(t))
			testkit.Must(t, err)
			cfg.ConnConfig.RuntimeParams["search_path"], cfg.ConnConfig.RuntimeParams["application_name"] = s.schema, s.schema
			pool, err := pgxpool.NewWithConfig(ctx, cfg)
			testkit.Must(t, err)
			t.Cleanup(func() {
				_, err := pool.Exec(context.Background(), "DROP SCHEMA "+s.schema+" CASCADE")
				pool.Close()
				testkit.Must(t, err)
			})
			testkit.Must(t, postgres.Migrate(ctx, pool, "billing", postgres.Config{Schema: s.schema}))
			testkit.Must(t, postgres.MigrateInbox(ctx, pool, "billing", postgres.InboxConfig{}))
			s.outbox, err = postgres.Open(ctx, pool, "billing", postgres.Config{})
			testkit.Must(t, err)
			s.inbox, err = postgres.OpenInbox(ctx, pool, "billing", postgres.InboxConfig{})
			testkit.Must(t, err)
			s.db, err = gorm.Open(dialect.New(dialect.Config{Conn: stdlib.OpenDBFromPool(pool)}), &gorm.Config{PrepareStmt: prepare, Logger: logger.Discard})
			testkit.Must(t, err)
			testkit.Must(t, s.db.AutoMigrate(&Invoice{}))
			test(s)
		})
	}
}

// deliver handles an event on db. If that is in a transaction, GORM uses a savepoint.
func (s service) deliver(db *gorm.DB, id string, cents int) error {
	return Handler(db, s.inbox, s.outbox)(s.Context(), ferry.Message{ID: id, Value: fmt.Appendf(nil, `{"Cents":%d}`, cents)})
}

func (s service) wantInvoices(want int64) {
	s.Helper()
	var rows int64
	testkit.Must(s, s.db.Model(&Invoice{}).Count(&rows).Error)
	if events := testkit.Status(s, s.outbox).Pending; rows != want || int64(events) != want {
		s.Fatalf("there are %d invoices and %d events, want %d of each", rows, events, want)
	}
}

func TestRollbackForgetsTheIDAndCommitKeepsIt(t *testing.T) {
	eachMode(t, func(s service) {
		testkit.WantError(s, s.deliver(s.db, "a", -1), nil, "check constraint")
		s.wantInvoices(0)
		for range 2 {
			testkit.Must(s, s.deliver(s.db, "a", 1))
			s.wantInvoices(1)
		}
	})
}

func TestOverlappingDeliveriesMakeOneInvoice(t *testing.T) {
	eachMode(t, func(s service) {
		for i, end := range []func(*gorm.DB) *gorm.DB{(*gorm.DB).Commit, (*gorm.DB).Rollback} {
			id, first := fmt.Sprint(i), s.db.WithContext(s.Context()).Begin()
			testkit.Must(s, s.deliver(first, id, 1))
			second := testkit.Go(s, func(context.Context) error { return s.deliver(s.db, id, 1) })
			testkit.Eventually(s, "the second waits for the first", func() (waits bool) {
				const query = "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'transactionid' AND application_name = ?)"
				testkit.Must(s, s.db.Raw(query, s.schema).Scan(&waits).Error)
				return waits
			})
			testkit.Must(s, end(first).Error)
			testkit.Must(s, second.Wait())
			s.wantInvoices(int64(i + 1))
		}
	})
}

func TestHandleOutsideATransactionIsRefused(t *testing.T) {
	eachMode(t, func(s service) {
		_, err := s.inbox.RecordSQL(s.Context(), s.db.Statement.ConnPool, "a")
		testkit.WantError(s, err, ferry.ErrInvalid, "is not in one")
		testkit.Must(s, s.deliver(s.db, "a", 1))
		s.wantInvoices(1)
	})
}
