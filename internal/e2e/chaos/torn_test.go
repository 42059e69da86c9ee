package chaos

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

// shrank matches the line that a relay logs before it claims a smaller batch.
var shrank = regexp.MustCompile(`(?m)^time=(\S+) level=WARN msg="trying smaller batches".*? lane=(\d+)`)

// noteSmallerBatches tells the ledger when a lane's batches ceased to be its transactions.
func (r *run) noteSmallerBatches() {
	for _, x := range r.relays {
		for _, line := range shrank.FindAllStringSubmatch(x.readLog(), -1) {
			at, err := time.Parse(time.RFC3339, line[1])
			testkit.Must(r, err)
			lane, err := strconv.Atoi(line[2])
			testkit.Must(r, err)
			r.ledger.misalign(lane, at)
		}
	}
}

// A relay tries smaller batches after a send has timed out, and after claims have
// failed. This test takes the second way, which needs no short timeout.
func TestSmallerBatchesAreNotTakenForTornOnes(t *testing.T) {
	t.Parallel()
	r := newRun(t, setup{
		outbox: sharedPostgres(t).create(t), cluster: cluster{brokers: testkit.Brokers(t)},
		lease: time.Hour, backlog: batchSize, pause: 50 * time.Millisecond,
	})
	r.addRelay().start()
	r.catchUp()

	_, err := connectPostgres(t, r.outbox.url).Exec(t.Context(), fmt.Sprintf(
		"ALTER TABLE %s_lanes ADD CHECK (lane > 0 OR cardinality(positions) < %d) NOT VALID", r.outbox.store.Meta().Name, batchSize))
	testkit.Must(t, err)
	r.await("a transaction travels in several batches", func() bool {
		r.ledger.mu.Lock()
		defer r.ledger.mu.Unlock()
		return slices.ContainsFunc(r.ledger.txns, func(t *txn) bool { return t.batch && t.mixed })
	})
	result := r.finish(1)
	if r.judge(result); result.checked == result.batches {
		t.Error("no transaction was exempt from the check")
	}
}
