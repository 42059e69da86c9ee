package flow

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

// awaitPartition returns the stats of the node's only partition, once they satisfy cond.
func (n *node) awaitPartition(what string, cond func(PartitionStats) bool) (p PartitionStats) {
	n.rig.Helper()
	testkit.Eventually(n.rig, what, func() bool {
		held := n.Stats().Partitions
		if len(held) == 0 {
			return false
		}
		p = held[0]
		return cond(p)
	})
	return p
}

// awaitHealth waits for a fault with the given words, or without any for health.
func (n *node) awaitHealth(words string) {
	n.rig.Helper()
	testkit.Eventually(n.rig, fmt.Sprintf("Health says %q", words), func() bool {
		err := n.Health()
		return (err == nil) == (words == "") && strings.Contains(fmt.Sprint(err), words)
	})
}

func TestHungFoldShowsItsRecordAndTheTrueLag(t *testing.T) {
	r := setUp(t, 1)
	second, stall, before := r.on(testkit.Topic(t, r.brokers, 1)), r.gate(), time.Now()
	r.send(message("e1", "a", "1"), message("e2", "b", "hang"))
	a := r.node(concat(stallAt("hang", stall)), Config{FlushCount: 1, MoreInputs: []string{second.input}})
	a.awaitHealth("not running")
	a.start()
	stall.arrivals.Await(r, 1)
	r.write(0, slices.Repeat([]string{"x"}, 300)...)
	second.write(0, slices.Repeat([]string{"y"}, 200)...)

	call := a.awaitPartition("the lag is 501", func(p PartitionStats) bool { return p.Lag == 501 }).Folding
	r.equal("call", call, Call{Topic: r.input, Offset: 1, ID: "e2", Key: "b", Since: call.Since})
	r.equal("it began during the test", call.Since.After(before) && call.Since.Before(time.Now()), true)
	if err := a.healthAt(call.Since.Add(hungAfter - 1)); strings.Contains(fmt.Sprint(err), "has run for") {
		t.Errorf("too early: %v", err)
	}
	if err := a.healthAt(call.Since.Add(hungAfter)); !strings.Contains(fmt.Sprint(err), `key "b" at offset 1 of topic "`+r.input+`" has run for 30s`) {
		t.Errorf("got %v, want the hung record", err)
	}
}

func TestFailingRecordIsShownUntilItIsFolded(t *testing.T) {
	for name, fold := range map[string]func(fail func() error) textFold{
		"before it uses its entry": func(fail func() error) textFold {
			fold := concat()
			onEvent := fold.OnEvent
			fold.OnEvent = func(ctx context.Context, entry *textEntry, e ferry.Event[string]) error {
				if err := fail(); err != nil {
					return err
				}
				return onEvent(ctx, entry, e)
			}
			return fold
		},
		"after": func(fail func() error) textFold {
			return concat(func(context.Context, *textEntry, string) error { return fail() })
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := setUp(t, 1)
			var mended atomic.Bool
			r.send(message("e1", "a", "1"))
			a := r.start(fold(func() error {
				if mended.Load() {
					return nil
				}
				return fmt.Errorf("the registry is down: %w", codec.ErrUnavailable)
			}), Config{FlushCount: 1})
			first := a.awaitPartition("a record fails", func(p PartitionStats) bool { return p.Failing.ID != "" }).Failing
			r.equal("call", first, Call{Topic: r.input, ID: "e1", Key: "a", Since: first.Since})
			a.awaitHealth("the registry is down")

			r.write(0, "2", "3")
			a.folded.Await(r, len(a.folded.All())+2)
			later := a.awaitPartition("the lag is 3", func(p PartitionStats) bool { return p.Lag == 3 })
			r.equal("the call after more attempts", later.Failing, first)

			mended.Store(true)
			a.awaitPartition("all is folded", func(p PartitionStats) bool { return p == PartitionStats{Ready: true, Keys: 2, Offset: 3} })
			a.awaitHealth("")
		})
	}
}

func TestHealthReportsAnOutage(t *testing.T) {
	r := setUp(t, 1)
	a := r.start(concat(), Config{})
	a.recoveries.Await(r, 1)
	a.awaitHealth("")
	resume := a.proxy.Stall()
	a.awaitHealth("is unknown")
	resume()
	a.awaitHealth("")
}

func TestFoldThatPassesItsTimeoutIsUndoneAndTriedAgain(t *testing.T) {
	r := setUp(t, 1)
	var hung atomic.Bool
	r.write(0, "1", "2")
	a := r.start(concat(func(ctx context.Context, _ *textEntry, event string) error {
		if event == "2" && !hung.Swap(true) {
			<-ctx.Done()
		}
		return nil // which must not count, so late
	}), Config{FlushCount: 1, FoldTimeout: 200 * time.Millisecond})
	r.awaitCommit(0, 2)
	r.expectSaved(0, 2, "k=12")
	r.equal("folded again", len(a.folded.All()) > 2, true)
	testkit.WantError(t, errors.Join(a.errors.Await(r, 1)...), context.DeadlineExceeded, "FoldTimeout")
}

func TestFoldThatIgnoresItsTimeoutLosesThePartition(t *testing.T) {
	r := setUp(t, 1)
	stall := r.gate()
	r.write(0, "1", "2")
	a := r.start(concat(stallAt("2", stall)), Config{FlushCount: 1, FoldTimeout: 200 * time.Millisecond})
	r.refused(a, context.DeadlineExceeded, `key "k" at offset 1 of topic "`+r.input+`" took over 200ms`)
	r.expectSaved(0, 1, "k=1")

	r.write(0, "3")
	r.start(concat(), Config{FlushCount: 1})
	r.awaitCommit(0, 3)
	stall.open()
	a.folded.Await(r, 2)
	r.expectSaved(0, 3, "k=123")
}
