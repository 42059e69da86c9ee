package ferryotel_test

import (
	"context"
	"errors"
	"testing"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/ferryotel"
	"github.com/ferry-outbox/ferry-go/ferry/ferrytest"
)

func TestOutboxesOfOneNameMakeTwoSeries(t *testing.T) {
	b, namesake := newBench(t, ferryotel.Config{}), ferrytest.New(t)
	first, second := "ferry.outbox.id="+b.store.Meta().ID, "ferry.outbox.id="+namesake.Meta().ID
	check(b.orders("t").Enqueue(t.Context(), b.store.NoTx(), make([]OrderPlaced, 5)...))
	defer must(b.Observe(b.store))()
	hooks := b.RelayHooks(b.store)
	if _, points := b.measure("ferry.outbox.pending", first); points != 0 {
		t.Error("a lone outbox's series has a new attribute")
	}

	defer must(b.Observe(namesake))()
	b.expect(5, "ferry.outbox.pending", "ferry.outbox=test", first)
	b.expect(0, "ferry.outbox.pending", "ferry.outbox=test", second)
	hooks.OnError(ferry.LaneInfo{}, errors.New("x"))
	b.RelayHooks(namesake).OnDead(ferry.Letter{})
	b.expect(1, "ferry.relay.errors", first)
	b.expect(1, "ferry.relay.dead_letters", second)
}

// A gatedStore can be counted only once the gate is open.
type gatedStore struct {
	ferry.Store
	pass func(context.Context) error
}

func (s gatedStore) Stats(ctx context.Context) ([]ferry.LaneStats, error) {
	if err := s.pass(ctx); err != nil {
		return nil, err
	}
	return s.Store.Stats(ctx)
}

func TestOutboxThatHangsDoesNotHideTheNext(t *testing.T) {
	b, gate := newBench(t, ferryotel.Config{}), make(chan struct{})
	defer must(b.Named("acme").Observe(gatedStore{b.store, func(ctx context.Context) error {
		select {
		case <-gate:
		case <-ctx.Done():
		}
		return ctx.Err()
	}}))()
	defer must(b.Named("globex").Observe(gatedStore{ferrytest.New(t), func(context.Context) error {
		close(gate)
		return nil
	}}))()
	b.expect(1, "ferry.outbox.up", "ferry.outbox=acme")
}
