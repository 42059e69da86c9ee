package e2e

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

// warmRelay has delivered one batch, so the next EndTxn is a commit like any other.
func warmRelay(r *rig) *relay {
	a := r.relay("a").start()
	r.write(keys(4)...)
	r.await(0, 0)
	return a
}

func TestLostCommitIsNeitherLostNorRepeated(t *testing.T) {
	underBothProtocols(t, func(t *testing.T, brokers []string) {
		r := newRig(t, brokers, 1)
		a := warmRelay(r)
		reply := a.proxy.DropReply(kmsg.EndTxn)
		r.write(keys(4)...)
		r.wantAllOnce()
		request := a.proxy.DropRequest(kmsg.EndTxn)
		r.write(keys(4)...)
		r.wantAllOnce()
		if !reply.Happened() || !request.Happened() {
			t.Fatalf("reply dropped: %v; request dropped: %v", reply.Happened(), request.Happened())
		}
	})
}

// The client sends its commit again, and the first arrives in the middle of the
// next transaction.
func TestLateCommitCannotTearTheNextBatch(t *testing.T) {
	underBothProtocols(t, func(t *testing.T, brokers []string) {
		r := newRig(t, brokers, 1)
		a := warmRelay(r)
		late := a.proxy.Hold(kmsg.EndTxn)
		r.write(keys(4)...)
		testkit.Receive(t, "the commit", late.Hit())
		late.CutClient()
		r.await(0, 0)

		produced := a.proxy.HoldReply(kmsg.Produce)
		r.write(keys(4)...)
		testkit.Receive(t, "the next batch", produced.Hit())
		late.Release()
		if err := kerr.ErrorForCode(late.Reply().(*kmsg.EndTxnResponse).ErrorCode); !refusedOnEpoch(err) {
			t.Errorf("the broker answered the late commit with: %v", err)
		}
		produced.Release()
		r.wantAllOnce()
	})
}

func TestConsumerSeesNoPartOfAnAbortedBatch(t *testing.T) {
	underBothProtocols(t, func(t *testing.T, brokers []string) {
		r := newRig(t, brokers, 1)
		a := warmRelay(r)
		commit := a.proxy.Hold(kmsg.EndTxn)
		r.write(keys(20)...)
		testkit.Receive(t, "the commit", commit.Hit())
		again := a.holdAt("open")

		// Another producer of the id aborts the transaction.
		rival := r.relay("rival").publisher()
		defer rival.Close()
		producer, err := rival.Open(t.Context(), r.store.Meta(), 0)
		testkit.Must(t, err)
		producer.Close()
		commit.Release()
		testkit.Receive(t, "a new tenure", again.reached)
		visible := func() []*kgo.Record { return testkit.ReadCommitted(t, brokers, r.topic) }
		if seen, sent := len(visible()), r.sent(); seen != 4 || sent != 24 {
			t.Fatalf("read_committed sees %d records and read_uncommitted %d; want 4 and 24", seen, sent)
		}
		again.release()
		r.wantAllOnce()
	})
}
