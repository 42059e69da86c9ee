package ferry

import (
	"context"
	"fmt"
)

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
	return inTurn(ctx, s.calls, func() (Batch, error) { return s.Store.Load(ctx, lane) })
}

func (s laneStore) Claim(ctx context.Context, c Claim) (Claimed, error) {
	return inTurn(ctx, s.calls, func() (Claimed, error) { return s.Store.Claim(ctx, c) })
}

func inTurn[T any](ctx context.Context, calls chan struct{}, call func() (T, error)) (none T, _ error) {
	select {
	case calls <- struct{}{}:
		defer func() { <-calls }()
		return call()
	case <-ctx.Done():
		return none, fmt.Errorf("wait for other lanes' calls to the store: %w", ctx.Err())
	}
}
