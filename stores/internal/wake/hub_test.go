package wake_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/internal/wake"
)

// A link is a connection that the test drives.
type link struct {
	ctx      context.Context
	channels []string
	ready    func()
	heard    func(string)
	fail     chan error
}

type hub struct {
	wake.Hub[string]
	t     *testing.T
	links chan link
	open  atomic.Int64
}

func newHub(t *testing.T) *hub {
	t.Parallel()
	h := &hub{t: t, links: make(chan link, 16)}
	h.Connect = func(ctx context.Context, channels []string, ready func(), heard func(string)) error {
		h.open.Add(1)
		defer h.open.Add(-1)
		l := link{ctx, slices.Sorted(slices.Values(channels)), ready, heard, make(chan error, 1)}
		h.links <- l
		select {
		case err := <-l.fail:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return h
}

func (h *hub) listen(channel string) (*testkit.Task, *atomic.Int64) {
	wakes := new(atomic.Int64)
	return testkit.Go(h.t, func(ctx context.Context) error { return h.Listen(ctx, channel, func() { wakes.Add(1) }) }), wakes
}

func (h *hub) next(channels ...string) link {
	h.t.Helper()
	l := testkit.Receive(h.t, "a connection", h.links)
	if !slices.Equal(l.channels, channels) {
		h.t.Fatalf("a connection listens to %q, want %q", l.channels, channels)
	}
	return l
}

func TestHubHearsOnWhileOthersComeAndGo(t *testing.T) {
	h := newHub(t)
	a, wakesA := h.listen("a")
	first := h.next("a")
	first.ready()

	b, wakesB := h.listen("b")
	second := h.next("a", "b")
	if first.ctx.Err() != nil {
		t.Fatal("the connection was closed before the next one listened")
	}
	first.heard("a")
	second.ready()
	testkit.Receive(t, "the first connection's end", first.ctx.Done())

	testkit.WantError(t, b.Stop(), context.Canceled)
	third := h.next("a")
	second.heard("b")
	third.ready()
	if a, b := wakesA.Load(), wakesB.Load(); a != 2 || b != 1 {
		t.Errorf("a was woken %d times and b %d, want a greeting for each and one signal for a", a, b)
	}
	testkit.WantError(t, a.Stop(), context.Canceled)
	if n := h.open.Load(); n != 0 {
		t.Errorf("%d connections outlast the listeners", n)
	}
}

func TestHubTellsEveryListenerOfAFailureAndStartsOver(t *testing.T) {
	h, lost := newHub(t), errors.New("lost")
	a, _ := h.listen("a")
	h.next("a").ready()
	b, _ := h.listen("b")
	h.next("a", "b").fail <- lost
	testkit.WantError(t, a.Wait(), lost)
	testkit.WantError(t, b.Wait(), lost)

	b, wakes := h.listen("b")
	if h.next("b").ready(); wakes.Load() != 1 {
		t.Error("the listener was not greeted")
	}
	testkit.WantError(t, b.Stop(), context.Canceled)
}
