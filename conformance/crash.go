package conformance

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ferry-outbox/ferry-go/ferry"
)

var crashChecks = []check{
	{"CrashAtEveryStepOfABatch", "a relay that is killed at any step of a batch loses, repeats and reorders nothing", checkCrashInBatch},
	{"CrashAtEveryStepOfARecovery", "a relay that is killed while it takes a lane over loses, repeats and reorders nothing", checkCrashInRecovery},
	{"IdempotentModeRepeatsOnlyTheOpenBatch", "without transactions, a crash repeats the open batch, with its ids, and nothing else", checkIdempotentCrash},
	{"LostClaimReplyLosesNothing", "nothing is lost or repeated if the reply to a Claim is lost, or the Claim is sent again or arrives late", checkLostReply},
	{"SilentRelayLosesItsLanes", "the lanes of a dead relay pass to another when its lease expires", checkSilentRelay},
}

// crash starts a relay, and kills it at a moment.
func (p *process) crash(at moment) {
	held := p.holdAt(at)
	p.start()
	held.wait()
	p.kill()
}

func checkCrashInBatch(t *trial) {
	s := t.scene(1)
	p := s.relay("first").start()
	for round, at := range []moment{afterClaim, beforeCommit, duringCommit, afterCommit, afterSettle} {
		held := p.holdAt(at)
		all := series(fmt.Sprintf("a%d.", round), 5)
		s.commit(all...)
		held.wait()
		if at == beforeCommit {
			s.wantTransaction(stillOpen, all[:2]...)
		}
		p.kill()

		p = s.relay(fmt.Sprint("successor", round)).start()
		s.verify("after a relay was killed " + string(at))
		if at == beforeCommit {
			s.wantTransaction(aborted, all[:2]...)
		}
	}
}

func (s *scene) wantTransaction(with outcome, want ...string) {
	s.t.eventually(mRelay, fmt.Sprintf("the events %q are one transaction, which is %s", want, with), func() bool {
		return slices.ContainsFunc(s.inKafka(with), func(msgs []ferry.Message) bool { return slices.Equal(messageIDs(msgs), want) })
	})
}

// checkCrashInRecovery kills one successor after another, each a step further
// on. Each has its own transactional id, so only the store can tell it whom to
// fence and whose receipt to read.
func checkCrashInRecovery(t *trial) {
	s := t.scene(1)
	relays := 0
	next := func() *process {
		relays++
		p := s.relay(fmt.Sprint("relay", relays))
		p.kafkaConfig.TransactionalID = p.relayConfig.Name
		return p
	}
	s.commit(series("a", 7)...)
	for _, at := range []moment{
		beforeCommit, afterLoad, afterFence, afterReceipt, afterClaim, // a batch that did not land
		afterCommit, afterOpen, afterReceipt, afterSettle, // and one that did
	} {
		next().crash(at)
	}
	next().start()
	s.verify(fmt.Sprintf("after %d relays were killed in turn", relays-1))
}

func checkIdempotentCrash(t *trial) {
	s := t.scene(1)
	first, second := s.relay("first"), s.relay("second")
	for _, p := range []*process{first, second} {
		p.kafkaConfig.Transactional, p.kafkaConfig.ReceiptsTopic, p.kafkaConfig.TransactionTimeout = false, "", 0
	}
	s.commit("a1", "a2", "a3", "a4", "a5")
	first.crash(afterCommit)
	second.start()

	const when = "after a relay was killed between sending a batch and settling it"
	got := messageIDs(slices.Concat(s.delivered(when)...))
	if want := []string{"a1", "a2", "a1", "a2", "a3", "a4", "a5"}; !slices.Equal(got, want) {
		t.blame(mClaim, "%s, the events in Kafka: %s", when, contrast(got, want))
	}
}

var errLostReply = errors.New("the check lost the reply")

// checkLostReply disturbs each of the first claims that settle a batch, as a
// network and a driver would.
func checkLostReply(t *trial) {
	s := t.scene(1)
	var late ferry.Claim
	mishaps := []func(ferry.Claim, claimFunc) (ferry.Claimed, error){
		func(c ferry.Claim, claim claimFunc) (ferry.Claimed, error) { // the reply is lost
			_, err := claim(c)
			return ferry.Claimed{}, errors.Join(err, errLostReply)
		},
		func(c ferry.Claim, claim claimFunc) (ferry.Claimed, error) { // the driver sends it again
			if _, err := claim(c); err != nil {
				return ferry.Claimed{}, err
			}
			return claim(c)
		},
		func(c ferry.Claim, _ claimFunc) (ferry.Claimed, error) { // it is held up
			late = c
			return ferry.Claimed{}, errLostReply
		},
		func(c ferry.Claim, claim claimFunc) (ferry.Claimed, error) { // and arrives just after the next
			claimed, err := claim(c)
			if _, lateErr := claim(late); err == nil && !errors.Is(lateErr, ferry.ErrConflict) {
				t.accuse(mClaim, "a claim that arrived late returned %v, want ErrConflict", lateErr)
			}
			return claimed, err
		},
	}
	p := s.relay("relay")
	p.claimVia = func(c ferry.Claim, claim claimFunc) (ferry.Claimed, error) {
		if !c.Landed || len(mishaps) == 0 {
			return claim(c)
		}
		mishap := mishaps[0]
		mishaps = mishaps[1:]
		return mishap(c, claim)
	}
	s.commit(series("a", 12)...)
	p.start()
	s.verify("after claims were lost, repeated and late")
	if p.stop(); len(mishaps) > 0 {
		t.blame(mRelay, "too few batches were settled: %d mishaps were left", len(mishaps))
	}
}

func checkSilentRelay(t *trial) {
	s := t.scene(1)
	s.commit("a1", "a2", "a3")
	silent := s.relay("silent")
	held := silent.holdAt(afterCommit)
	silent.start()
	held.wait()
	silent.freeze()
	silent.die()

	// Its last heartbeat is made again, with a time to live that can be waited out.
	leases := s.lease(ferry.Lease{})
	if len(leases) != 1 {
		t.blame(mLease, "one relay has saved a lease, and %d are listed", len(leases))
	}
	leases[0].TTL = 500 * time.Millisecond
	s.lease(leases[0])

	successor := s.relay("successor")
	took := successor.holdAt(afterLoad)
	successor.start()
	t.await(mLease, "the silent relay's lease has expired, and its lane is taken", took.reached)
	took.release()
	s.verify("after a lease expired")
}
