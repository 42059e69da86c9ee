package ferry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// storeTimeout bounds a call to the store, so that a dead connection cannot
// stall a lane for good.
const storeTimeout = 30 * time.Second

// laneCalls is how many calls all the lanes of a relay may have in the store at
// once. Hundreds of them would queue in the store's pool of connections, ahead
// of the lease's heartbeat.
const laneCalls = 8

// A laneStore is the store as a relay's lanes use it.
type laneStore struct {
	Store
	calls chan struct{}
}

func (s laneStore) Load(ctx context.Context, lane int) (Batch, error) {
	return inTurn(ctx, s.calls, func(ctx context.Context) (Batch, error) { return s.Store.Load(ctx, lane) })
}

func (s laneStore) Claim(ctx context.Context, c Claim) (Claimed, error) {
	return inTurn(ctx, s.calls, func(ctx context.Context) (Claimed, error) { return s.Store.Claim(ctx, c) })
}

// claimAll makes the claims in one write if the store can, and otherwise side by side.
func (s laneStore) claimAll(ctx context.Context, claims []Claim) []ClaimResult {
	results := make([]ClaimResult, len(claims))
	if len(claims) == 1 {
		results[0].Claimed, results[0].Err = s.Claim(ctx, claims[0])
		return results
	}
	if store, ok := s.Store.(ConvoyStore); ok && store.Self() == s.Store {
		all, err := inTurn(ctx, s.calls, func(ctx context.Context) ([]ClaimResult, error) { return store.ClaimAll(ctx, claims) })
		if err == nil && len(all) != len(claims) {
			err = fmt.Errorf("the store's ClaimAll gave %d results for %d claims", len(all), len(claims))
		}
		if err == nil {
			return all
		}
		if !errors.Is(err, errors.ErrUnsupported) {
			return slices.Repeat([]ClaimResult{{Err: err}}, len(claims))
		}
	}

	ready, unknown := inTurn(ctx, s.calls, s.Ready)
	var calls sync.WaitGroup
	for i, c := range claims {
		if results[i].Skipped = unknown == nil && len(c.Add) == 0 && !slices.Contains(ready, c.Lane); !results[i].Skipped {
			calls.Go(func() { results[i].Claimed, results[i].Err = s.Claim(ctx, c) })
		}
	}
	calls.Wait()
	return results
}

// inTurn starts a call's timeout when its turn comes. Otherwise a long queue would
// leave each call too little time, and a slow store would finish none.
func inTurn[T any](ctx context.Context, calls chan struct{}, call func(context.Context) (T, error)) (none T, _ error) {
	select {
	case calls <- struct{}{}:
	default: // with a turn free, it is for the store to see that ctx has ended
		select {
		case calls <- struct{}{}:
		case <-ctx.Done():
			return none, fmt.Errorf("wait for other lanes' calls to the store: %w", ctx.Err())
		}
	}
	defer func() { <-calls }()
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	return call(ctx)
}
