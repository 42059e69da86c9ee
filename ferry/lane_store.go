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
	return inTurn(ctx, s.calls, func(ctx context.Context) (Batch, error) { return s.Store.Load(ctx, lane) })
}

func (s laneStore) Claim(ctx context.Context, c Claim) (Claimed, error) {
	return inTurn(ctx, s.calls, func(ctx context.Context) (Claimed, error) { return s.Store.Claim(ctx, c) })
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
