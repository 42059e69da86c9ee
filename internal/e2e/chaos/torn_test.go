package chaos

import (
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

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

func TestSmallerBatchesAfterATimeoutAreNotTakenForTornOnes(t *testing.T) {
	t.Parallel()
	r := newRun(t, setup{
		outbox: sharedPostgres(t).create(t), cluster: cluster{brokers: testkit.Brokers(t)},
		lease: time.Hour, backlog: 2 * batchSize, pause: 50 * time.Millisecond,
	})
	x := r.addRelay()
	x.start()
	r.catchUp()
	x.stop()

	x.flags = []string{"--send-timeout", "1s"}
	x.start()
	r.busy(x)
	r.await("a transaction travels in several batches", func() bool {
		for range lanes {
			defer r.hit(x.proxy.Hold(kmsg.Produce)).Release()
		}
		r.catchUp()
		r.ledger.mu.Lock()
		defer r.ledger.mu.Unlock()
		return slices.ContainsFunc(r.ledger.txns, func(t *txn) bool { return t.batch && t.mixed })
	})
	result := r.finish(1)
	if r.judge(result); result.checked == result.batches {
		t.Error("no transaction was exempt from the check")
	}
}
