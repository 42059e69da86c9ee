package ferry

import (
	"context"
	"sync"
)

// A fenceGuard keeps a relay's lanes from failing each other's trips. A lane that
// recovers fences the writer of its batch, and after a convoy that is another
// lane's id. If that failed a trip, its lanes would fence the id again, and so on.
//
// So a fence waits for the writer's trip, and the next trip gets a new producer.
// The lanes of one trip share one fence, because the id may by now be another
// relay's. This only saves work: every promise would hold without it.
type fenceGuard struct {
	mu      sync.Mutex
	sending map[string]int // by writer, as are the next three
	fencing map[string]int
	fenced  map[string]int    // the value of ended after the writer's latest fence
	trips   map[string]string // the token of the trip for which the writer was last fenced
	ended   int               // how many fences have ended
	changed chan struct{}     // closed when sending or fencing falls, if anyone waits
}

func newFenceGuard() *fenceGuard {
	return &fenceGuard{sending: map[string]int{}, fencing: map[string]int{}, fenced: map[string]int{}, trips: map[string]string{}}
}

// fence ends the trip with that token, which a Load has shown.
func (g *fenceGuard) fence(ctx context.Context, p Producer, writer, token string) error {
	if writer == p.Writer() {
		return p.Fence(ctx, writer)
	}
	g.mu.Lock()
	if last, ok := g.trips[writer]; ok && last == token {
		g.mu.Unlock()
		return nil
	}
	g.fencing[writer]++
	err := g.awaitNone(ctx, g.sending, writer)
	g.mu.Unlock()
	if err == nil {
		err = p.Fence(ctx, writer)
	}

	g.mu.Lock()
	defer g.mu.Unlock()
	if err == nil {
		g.trips[writer] = token
	}
	g.ended++
	g.fenced[writer] = g.ended
	g.lower(g.fencing, writer)
	return err
}

// now is to be noted before a producer is opened.
func (g *fenceGuard) now() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.ended
}

// enter keeps fences of writer waiting until leave. It reports false instead if
// there has been one since its producer was opened.
func (g *fenceGuard) enter(ctx context.Context, writer string, opened int) (bool, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.awaitNone(ctx, g.fencing, writer); err != nil || g.fenced[writer] > opened {
		return false, err
	}
	g.sending[writer]++
	return true, nil
}

func (g *fenceGuard) leave(writer string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.lower(g.sending, writer)
}

// awaitNone needs g.mu, and lets go of it while it waits.
func (g *fenceGuard) awaitNone(ctx context.Context, counts map[string]int, writer string) error {
	for counts[writer] > 0 {
		if err := ctx.Err(); err != nil {
			return err
		}
		if g.changed == nil {
			g.changed = make(chan struct{})
		}
		changed := g.changed
		g.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		g.mu.Lock()
	}
	return nil
}

// lower needs g.mu.
func (g *fenceGuard) lower(counts map[string]int, writer string) {
	if counts[writer]--; counts[writer] == 0 {
		delete(counts, writer)
	}
	if g.changed != nil {
		close(g.changed)
		g.changed = nil
	}
}
