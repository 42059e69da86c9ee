package storetest

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

// A Package is a store's functions, bound to one database.
type Package struct {
	Migrate, ResetID func(ctx context.Context, name string, lanes int) error
	Open             func(ctx context.Context, name string, lanes int) (Store, error)

	MigrateInbox, OpenInbox func(ctx context.Context, name string) error

	// Name returns an unused name, and removes what gets it when the test ends.
	Name func(t *testing.T) string

	// SetFormat overwrites the stored version of an outbox and of an inbox.
	SetFormat func(t *testing.T, name string, format int)
}

// Errors calls every function, those that create something last.
func (p Package) Errors(ctx context.Context, name string) (opening, creating []error) {
	_, err := p.Open(ctx, name, 0)
	return []error{err, p.ResetID(ctx, name, 0), p.OpenInbox(ctx, name)},
		[]error{p.Migrate(ctx, name, 0), p.MigrateInbox(ctx, name)}
}

// WantErrors is [testkit.WantError] for every function. No error may show a password
// that contains "secret".
func (p Package) WantErrors(t *testing.T, name string, target error, mention string) {
	t.Helper()
	opening, creating := p.Errors(t.Context(), name)
	for _, err := range append(opening, creating...) {
		testkit.WantError(t, err, target, mention)
		if strings.Contains(err.Error(), "secret") {
			t.Errorf("the error shows a password: %v", err)
		}
	}
}

// Lifecycle checks migration, opening and resetting the id.
func (p Package) Lifecycle(t *testing.T) {
	t.Run("BadNamesAreRefused", p.badNames)
	t.Run("MissingOutboxSaysMigrate", p.missing)
	t.Run("NewerFormatIsRefused", p.newerFormat)
	t.Run("LanesNeverChange", p.lanes)
	t.Run("ConcurrentMigrationsAgree", p.concurrentMigrations)
	t.Run("ResetIDKeepsAllElse", p.resetID)
}

func (p Package) create(t *testing.T, lanes int) (Store, string) {
	t.Helper()
	name := p.Name(t)
	testkit.Must(t, p.Migrate(t.Context(), name, lanes))
	s, err := p.Open(t.Context(), name, 0)
	testkit.Must(t, err)
	return s, name
}

func (p Package) badNames(t *testing.T) {
	for _, name := range []string{"", "Orders", "a.b", "a:b", "{a}", "$a", "a\x00", strings.Repeat("a", 41)} {
		p.WantErrors(t, name, ferry.ErrInvalid, "name")
	}
}

func (p Package) missing(t *testing.T) {
	opening, creating := p.Errors(t.Context(), p.Name(t))
	for _, err := range opening {
		testkit.WantError(t, err, ferry.ErrNotMigrated, "migrate it first")
	}
	testkit.Must(t, errors.Join(creating...))
}

func (p Package) newerFormat(t *testing.T) {
	s, name := p.create(t, 1)
	testkit.Must(t, p.MigrateInbox(t.Context(), name))
	p.SetFormat(t, name, 2)
	p.WantErrors(t, name, ferry.ErrNewerFormat, "format 2")
	WantFinding(t, s, "format", ferry.SeverityProblem, "format 2")
	testkit.WantError(t, testkit.NewRelay(t, s, new(testkit.Publisher), ferry.RelayConfig{}).Run(t.Context()), ferry.ErrNewerFormat, "format 2")
}

func (p Package) lanes(t *testing.T) {
	s, name := p.create(t, 3)
	testkit.Must(t, p.Migrate(t.Context(), name, 0))
	testkit.WantError(t, p.Migrate(t.Context(), name, 4), ferry.ErrInvalid, "has 3")
	testkit.WantError(t, p.Migrate(t.Context(), p.Name(t), 257), ferry.ErrInvalid, "lanes 257")
	_, err := p.Open(t.Context(), name, 4)
	testkit.WantError(t, err, ferry.ErrInvalid, "has 3")
	_, err = s.Claim(t.Context(), ferry.Claim{Lane: 3, Token: "t"})
	testkit.WantError(t, err, ferry.ErrInvalid, "lane 3")
	testkit.WantError(t, s.NoTx().Append(t.Context(), append(Rows("a"), ferry.Row{Lane: -1})), ferry.ErrInvalid, "lane -1")
	WantNext(t, s)
}

func (p Package) concurrentMigrations(t *testing.T) {
	ctx, name := t.Context(), p.Name(t)
	stores, errs := make([]Store, 8), make([]error, 8)
	var wg sync.WaitGroup
	for i := range stores {
		wg.Go(func() {
			if errs[i] = errors.Join(p.Migrate(ctx, name, 0), p.MigrateInbox(ctx, name), p.OpenInbox(ctx, name)); errs[i] == nil {
				stores[i], errs[i] = p.Open(ctx, name, 0)
			}
		})
	}
	wg.Wait()
	testkit.Must(t, errors.Join(errs...))
	for _, s := range stores {
		if s.Meta() != stores[0].Meta() || s.Meta().Lanes != 8 {
			t.Fatalf("opened both %+v and %+v", stores[0].Meta(), s.Meta())
		}
	}
	Add(t, stores[0], "a")
	testkit.Must(t, p.Migrate(ctx, name, 8))
	WantNext(t, stores[1], "a")
}

func (p Package) resetID(t *testing.T) {
	ctx := t.Context()
	old, name := p.create(t, 2)
	Add(t, old, "a", "b")
	Claim(t, old, ferry.Claim{Writer: "old-writer", MaxRows: 1})
	before, err := old.Load(ctx, 0)
	testkit.Must(t, err)

	testkit.Must(t, p.ResetID(ctx, name, 0))
	_, err = old.Lease(ctx, ferry.Lease{Relay: "r", TTL: time.Hour})
	testkit.WantError(t, err, nil, "id has changed")
	WantFinding(t, old, "format", ferry.SeverityProblem, "id has changed")

	s, err := p.Open(ctx, name, 2)
	testkit.Must(t, err)
	after, err := s.Load(ctx, 0)
	testkit.Must(t, err)
	leases, err := s.Lease(ctx, ferry.Lease{})
	testkit.Must(t, err)
	if s.Meta().ID == old.Meta().ID || !reflect.DeepEqual(before, after) || len(leases) > 0 {
		t.Fatalf("after the reset: %+v, the batch %+v in place of %+v, and the leases %+v", s.Meta(), after, before, leases)
	}
	WantNext(t, s, "b")
}
