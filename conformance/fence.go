package conformance

import (
	"errors"

	"github.com/ferry-outbox/ferry-go/ferry"
)

var fenceChecks = []check{
	{"StaleWriterIsRefusedOnTeardown", "a relay that stops with a batch that is no longer its own has its send refused, and the next owner carries on exactly", checkStaleSend},
	{"StaleSettlementIsRefusedOnTeardown", "a relay that stops after it lost its lane cannot settle its successor's batch", checkStaleSettlement},
	{"StaleRelayCannotClaim", "a relay that wakes after a takeover, and fences the new owner, gets no batch", checkStaleStart},
}

func checkStaleSend(t *trial) {
	s := t.scene(1)
	s.commit("a1", "a2")
	stale := s.relay("stale")
	inHand := stale.holdAt(beforeSend)
	stale.start()
	inHand.wait()
	stale.evict()

	owner := s.relay("owner").start()
	s.commit("a3", "a4", "a5")
	s.verify("after a takeover from a frozen relay")

	sent := stale.holdAt(sendReturns)
	stale.terminate()
	inHand.release()
	if err := sent.result(); !errors.Is(err, ferry.ErrFenced) {
		t.blame(mRelay, "the stale relay's send returned %v, want ErrFenced", err)
	}
	sent.release()
	stale.thaw()
	stale.stop()
	s.commit("a6")
	s.verify("after the stale relay's teardown")

	owner.stop()
	s.commit("a7")
	s.relay("third").start()
	s.verify("after a third owner carried on")
}

// checkStaleSettlement has the stale claim arrive while the owner has a batch
// open and unsent. A store that took it would remove that batch.
func checkStaleSettlement(t *trial) {
	s := t.scene(1)
	s.commit("a1", "a2", "a3", "a4", "a5")
	stale := s.relay("stale")
	inHand, settling := stale.holdAt(beforeSend), stale.holdAt(beforeSettle)
	stale.start()
	inHand.wait()
	stale.terminate()
	inHand.release()
	settling.wait()
	stale.evict()

	owner := s.relay("owner")
	unsent := owner.holdAt(beforeSend)
	owner.start()
	unsent.wait()
	stale.wantConflict(settling)
	stale.stop()

	owner.kill()
	s.relay("third").start()
	s.verify("after a stale relay tried to settle, and the owner was killed")
}

// checkStaleStart wakes a relay that has not yet initialised its producer. So
// it has the newest epoch, and only the store can stop it.
func checkStaleStart(t *trial) {
	s := t.scene(1)
	s.commit("a1", "a2", "a3")
	stale := s.relay("stale")
	loaded := stale.holdAt(afterLoad)
	stale.start()
	loaded.wait()
	stale.evict()

	owner := s.relay("owner")
	unsent := owner.holdAt(beforeSend)
	owner.start()
	unsent.wait()
	stale.wantConflict(loaded)

	unsent.release()
	s.commit("a4")
	s.verify("after a stale relay fenced the owner")
}

// wantConflict releases an evicted relay, checks that its next claim is refused
// and changes nothing, and then lets it learn of its successor.
func (p *process) wantConflict(held *barrier) {
	before := p.load(0)
	claimed := p.holdAt(claimReturns)
	held.release()
	if err := claimed.result(); !errors.Is(err, ferry.ErrConflict) {
		p.t.blame(mClaim, "the stale relay's claim returned %v, want ErrConflict", err)
	}
	p.lane(0).wantBatch(mClaim, "after the stale relay's claim", before)
	p.thaw()
	claimed.release()
}
