package chaos

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

func TestRelaysShareLanesEvenlyAsTheyJoinAndLeave(t *testing.T) {
	t.Parallel()
	// The lease outlasts every wait, so lanes move only by being handed over.
	r := newRun(t, setup{
		outbox: sharedPostgres(t).create(t), cluster: cluster{brokers: testkit.Brokers(t)},
		lease: time.Hour, backlog: batchSize,
	})
	a, b, c := r.addRelay(), r.addRelay(), r.addRelay()
	a.start()
	r.awaitShares(a)
	b.start()
	r.awaitShares(a, b)
	c.start()
	r.awaitShares(a, b, c)
	a.stop()
	r.awaitShares(b, c)
	b.stop()
	r.awaitShares(c)

	result := r.finish(0)
	r.judge(result)
	if result.aborted > 0 {
		t.Errorf("handing lanes over aborted %d records; want every open batch finished", result.aborted)
	}
}

// awaitShares waits until the relays have equal shares of the lanes, and work.
func (r *run) awaitShares(relays ...*relay) {
	r.Helper()
	want := slices.Repeat([]int{lanes / len(relays)}, len(relays))
	r.await(fmt.Sprint("the relays have the shares ", want), func() bool {
		shares := map[string]int{}
		for _, lane := range r.status().Lanes {
			shares[lane.Owner]++
		}
		return shares[""] == 0 && slices.Equal(slices.Collect(maps.Values(shares)), want)
	})
	for _, x := range relays {
		r.busy(x)
	}
	r.catchUp()
}
