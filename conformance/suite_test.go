package conformance

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

// The toys pass without a flaw, so a flaw alone explains a failure.
func TestFlawlessToysPass(t *testing.T) {
	t.Parallel()
	Run(t, toyHarness(flawless))
	RunInbox(t, toyInboxHarness(flawless))
}

// A catch says which check must find a flaw, and which method it must blame.
type catch struct {
	flaw          flaw
	check, blamed string
}

var catches = []catch{
	{appendIgnoresTx, "OnlyCommittedRowsAppear", mAppend},
	{appendIgnoresTx, "OnlyCommittedEventsArrive", mStorage},
	{appendInParts, "AppendIsAllOrNothing", mAppend},
	{appendKeepsRows, "AppendBorrowsItsRows", mAppend},
	{nilBecomesEmpty, "RowsComeBackIntact", mStorage},
	{nilBecomesEmpty, "EventsArriveByteForByte", mStorage},
	{groupIsFloat, "RowsComeBackIntact", mStorage},
	{groupIsFloat, "BatchEqualsTransaction", mStorage},
	{positionFromBegin, "OrderFollowsAppendNotBegin", mAppend},
	{positionFromBegin, "EventsArriveInCommitOrder", mStorage},
	{positionFromClock, "OrderIgnoresClocks", mStorage},

	{noCompareAndSwap, "StaleClaimChangesNothing", mClaim},
	{noCompareAndSwap, "ResentClaimChangesNothing", mClaim},
	{noCompareAndSwap, "LostClaimReplyLosesNothing", mClaim},
	{noCompareAndSwap, "StaleSettlementIsRefusedOnTeardown", mClaim},
	{noCompareAndSwap, "StaleRelayCannotClaim", mClaim},
	{compareThenSwap, "RacingClaimsHaveOneWinner", mClaim},
	{emptyKeepsToken, "EmptyClaimSwapsTheToken", mClaim},
	{highWaterCursor, "LateCommitIsDelivered", mClaim},
	{removesRange, "LateCommitIsDelivered", mClaim},
	{removesRange, "OnlyALandedBatchIsRemoved", mClaim},
	{removesUnlanded, "OnlyALandedBatchIsRemoved", mClaim},
	{removesUnlanded, "HistoriesMatchTheModel", mClaim},
	{settlesSeparately, "ClaimIsAtomic", mClaim},
	{settlesSeparately, "BurialIsAtomic", mClaim},
	{scansLiveRows, "ClaimReadsOneSnapshot", mClaim},
	{ignoresMaxBytes, "BatchKeepsItsLimits", mClaim},
	{ignoresMaxBytes, "HistoriesMatchTheModel", mClaim},
	{ignoresAdd, "ClaimAppendsRows", mClaim},
	{ignoresAdd, "DeadLetterHoldsItsKeyUntilRedriven", mClaim},
	{neverHolds, "LetterHoldsItsGroup", mClaim},
	{neverHolds, "DeadLetterHoldsItsKeyUntilRedriven", mStorage},

	{sharesLimits, "ConvoyEqualsItsClaims", mClaimAll},
	{sharesHold, "ConvoyEqualsItsClaims", mClaimAll},
	{conflictFailsAll, "ConvoyConflictStaysInItsLane", mClaimAll},
	{conflictIsSkipped, "ConvoyConflictStaysInItsLane", mClaimAll},
	{skipsAdd, "ConvoySkipsOnlyEmptyLanes", mClaimAll},
	{skipsSettling, "ConvoySkipsOnlyEmptyLanes", mClaimAll},
	{skipSwapsToken, "ConvoySkipsOnlyEmptyLanes", mClaimAll},
	{comparesFirst, "RacingConvoysHaveOneWinner", mClaimAll},
	{addsFirst, "ConvoyIsAtomicInEachLane", mClaimAll},

	{forgetsWriter, "LoadReturnsTheOpenBatch", mLoad},
	{forgetsWriter, "CrashAtEveryStepOfABatch", mLoad},
	{forgetsWriter, "CrashAtEveryStepOfARecovery", mLoad},
	{forgetsWriter, "StaleWriterIsRefusedOnTeardown", mLoad},
	{readyHidesBatch, "ReadyNamesLanesWithRows", mReady},
	{heldCountsDead, "StatsCountEachLane", mStats},
	{redriveToBack, "RedriveKeepsThePosition", mResolve},
	{leasesLast, "LeaseExpires", mLease},
	{leaseReadsFirst, "LeaseIsWrittenBeforeItIsRead", mLease},

	{forgetsIDs, "EachIDRunsOnce", mOnce},
	{foldsCase, "EachIDRunsOnce", mOnce},
	{checksThenActs, "ConcurrentRedeliveryHasOneEffect", mOnce},
	{recordsFirst, "FailedHandlerLeavesNothing", mOnce},
	{recordsLast, "EventsCommitWithTheID", mOnce},
	{skipsWhileBusy, "FailureDoesNotSwallowARedelivery", mOnce},
	{purgesEverything, "PurgeGoesByAge", mPurge},
}

// stalls are flaws that show as a wait in vain.
var stalls = []catch{
	{appendTakesLock, "WritersDoNotContend", mAppend},
	{watchIsSilent, "WatchWakesAndStops", mWatch},
	{highWaterCursor, "OnlyCommittedEventsArrive", mClaim},
	{removesUnlanded, "CrashAtEveryStepOfABatch", mClaim},
	{leasesLast, "SilentRelayLosesItsLanes", mLease},
}

func TestEachFlawIsCaught(t *testing.T) {
	t.Parallel()
	for _, c := range catches {
		t.Run(c.name(), func(t *testing.T) { testkit.Must(t, c.run(t, patience)) })
	}
}

func TestEachStallIsCaught(t *testing.T) {
	t.Parallel()
	var wg sync.WaitGroup
	for _, c := range stalls {
		wg.Go(func() {
			t.Run(c.name(), func(t *testing.T) {
				testkit.Stretch(t, 6*time.Second, func(patience time.Duration) error { return c.run(t, patience) })
			})
		})
	}
	wg.Wait()
}

func (c catch) name() string { return fmt.Sprintf("%s/%s", c.flaw, c.check) }

// run returns an error if the check blames something else, as it may when a
// sound step outlasts its patience.
func (c catch) run(t *testing.T, patience time.Duration) error {
	all := slices.Concat(storeChecks(), inboxChecks)
	i := slices.IndexFunc(all, func(other check) bool { return other.name == c.check })
	if i < 0 {
		t.Fatal("there is no such check")
	}
	s := newSuite(t)
	s.harness, s.inboxes, s.patience = toyHarness(c.flaw), toyInboxHarness(c.flaw), patience
	s.seed = 1
	v := s.try(t, all[i])
	if v == nil {
		t.Fatal("the check passed")
	}
	report := v.report(all[i])
	t.Log(report)
	if !strings.Contains(v.method, c.blamed) || !strings.Contains(report, all[i].promise) {
		return fmt.Errorf("want the promise, and %s at fault", c.blamed)
	}
	return nil
}

func TestIncompleteHarnessIsNamed(t *testing.T) {
	s := newSuite(t)
	s.harness.New = func(t *testing.T, lanes int) Outbox { return Outbox{Store: newToy(t, flawless, lanes)} }
	if v := s.try(t, claimChecks[0]); v == nil || v.method != mNew {
		t.Errorf("got %+v, want %s at fault", v, mNew)
	}
}

func TestImportsNoStoreOrDriver(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	if err != nil || !strings.Contains(string(out), "ferry-go/ferry/kafka") {
		t.Fatalf("go list: %v\n%s", err, out)
	}
	for _, banned := range []string{"ferry-go/stores/", "internal/testkit", "internal/testkit/servers", "pgx", "mongo", "redis", "sqlite"} {
		if strings.Contains(string(out), banned) {
			t.Errorf("the suite depends on %s", banned)
		}
	}
}
