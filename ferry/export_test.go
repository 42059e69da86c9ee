package ferry

import (
	"context"
	"log/slog"
)

// Tenures returns a function that runs one tenure of lane 0 at each call, with
// no lease, goroutine or timer around it.
func Tenures(store Store, pub Publisher, cfg RelayConfig, await func(context.Context)) func(ctx, stop context.Context) error {
	cfg.Logger = slog.New(slog.DiscardHandler)
	cfg, err := cfg.withDefaults()
	if err != nil {
		panic(err)
	}
	s := &laneSender{store: store, pub: pub, cfg: cfg, size: batchSizer{fixed: cfg.BatchSize}, await: await, progress: func() {}}
	return s.tenure
}

// Sweep runs one sweep of all lanes.
func Sweep(ctx context.Context, store Store, pub Publisher) error {
	s := &sweeper{store: store, pub: pub, log: slog.New(slog.DiscardHandler), wake: func() {}, blocked: map[string]bool{}}
	_, err := s.sweep(ctx, allLanes(store))
	return err
}
