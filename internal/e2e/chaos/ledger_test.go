package chaos

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

// An event is known by its database transaction and its place in it. Each key
// has one writer, so for one key this is also the promised order.
type event struct {
	Txn   int `json:"txn"`
	Index int `json:"index"`
}

type outcome int

const (
	open outcome = iota
	committed
	rolledBack
	// unknown is a commit that got no answer. It may land, late or never.
	unknown
)

// A producer is one epoch of a Kafka producer.
type producer struct {
	id    int64
	epoch int16
}

type txn struct {
	outcome outcome
	first   int   // the auditor's number for its first event
	lanes   []int // of each event
	read    int   // distinct events
	// batch says that the transaction is claimed whole, in one batch.
	batch bool
	// from is who sent the first event read, and mixed that another sent one too.
	from  producer
	mixed bool
	// seen is when the first event was read.
	seen time.Time
}

// A ledger is an auditor that also knows of transactions, batches and lanes.
type ledger struct {
	mu      sync.Mutex
	audit   testkit.Auditor
	txns    []*txn
	events  int        // begun
	backlog [lanes]int // events begun and not yet read
	newest  [lanes]int // the transactions begun, when the latest one read was

	// misaligned is when a relay first tried smaller batches in a lane, or zero.
	misaligned [lanes]time.Time
}

// begin records a transaction with one event for each of the lanes given.
func (l *ledger) begin(eventLanes []int, batch bool) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.txns = append(l.txns, &txn{first: l.events, lanes: eventLanes, batch: batch})
	l.events += len(eventLanes)
	for _, lane := range eventLanes {
		l.backlog[lane]++
	}
	return len(l.txns) - 1
}

func (l *ledger) end(id int, o outcome) {
	l.mu.Lock()
	defer l.mu.Unlock()
	t := l.txns[id]
	t.outcome = o
	for i, lane := range t.lanes {
		if o == unknown {
			l.audit.Doubt(t.first + i)
		}
		if o != committed && !l.audit.WasRead(t.first+i) {
			l.backlog[lane]--
		}
	}
}

func (l *ledger) read(key string, e event, from producer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e.Txn < 0 || e.Txn >= len(l.txns) || e.Index < 0 || e.Index >= len(l.txns[e.Txn].lanes) {
		l.audit.Read(key, -1)
		return
	}
	t := l.txns[e.Txn]
	if !l.audit.Read(key, t.first+e.Index) {
		return
	}
	if t.read++; t.read == 1 {
		t.from, t.seen = from, time.Now()
	}
	t.mixed = t.mixed || t.from != from

	lane := t.lanes[e.Index]
	l.newest[lane] = max(l.newest[lane], e.Txn+1)
	if t.outcome == open || t.outcome == committed {
		l.backlog[lane]--
	}
}

// deepest returns the largest backlog among the lanes.
func (l *ledger) deepest(among ...int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	deepest := 0
	for _, lane := range among {
		deepest = max(deepest, l.backlog[lane])
	}
	return deepest
}

// caughtUp returns a condition: that in every lane, an event begun after this
// call has been read.
func (l *ledger) caughtUp() func() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	begun := len(l.txns)
	return func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return slices.Min(l.newest[:]) > begun
	}
}

func (l *ledger) recordsRead() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.audit.Distinct + l.audit.Repeats + l.audit.Foreign
}

// misalign notes that batches which a lane claims from then on may begin and end
// anywhere. That lasts, even when they have their full size again.
func (l *ledger) misalign(lane int, at time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if first := &l.misaligned[lane]; first.IsZero() || at.Before(*first) {
		*first = at
	}
}

// wasOneBatch reports whether t was read, and is known to have been claimed whole.
// It needs l.mu.
func (l *ledger) wasOneBatch(t *txn) bool {
	since := l.misaligned[t.lanes[0]]
	return t.batch && t.read > 0 && (since.IsZero() || t.seen.Before(since))
}

// batchesChecked returns how many transactions are checked for tears, and how
// many would be if no lane were misaligned.
func (l *ledger) batchesChecked() (checked, all int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, t := range l.txns {
		if t.batch && t.read > 0 {
			all++
		}
		if l.wasOneBatch(t) {
			checked++
		}
	}
	return checked, all
}

// harm counts the ways in which a promise can be broken.
type harm struct {
	testkit.Harm
	// torn batches were read in part, or came from more than one producer epoch.
	torn int
	dead int
}

func (h harm) String() string {
	return fmt.Sprintf("%v, torn batches %d, dead letters %d", h.Harm, h.torn, h.dead)
}

// balance returns the number of events committed, and the harm done to them.
func (l *ledger) balance() (events int, h harm) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, t := range l.txns {
		if t.outcome == committed || t.outcome != rolledBack && t.read > 0 {
			events += len(t.lanes)
			for i := range t.lanes {
				l.audit.Commit(t.first + i)
			}
		}
		if l.wasOneBatch(t) && (t.read < len(t.lanes) || t.mixed) {
			h.torn++
		}
	}
	h.Harm = l.audit.Harm()
	return events, h
}

func TestLedgerCountsEachKindOfHarm(t *testing.T) {
	type sighting struct {
		index int
		epoch int16
	}
	for name, c := range map[string]struct {
		outcome outcome
		read    []sighting
		want    testkit.Harm
		torn    int
	}{
		"all once":          {committed, []sighting{{0, 0}, {1, 0}}, testkit.Harm{}, 0},
		"none":              {committed, nil, testkit.Harm{Lost: 2}, 0},
		"half":              {committed, []sighting{{0, 0}}, testkit.Harm{Lost: 1}, 1},
		"in two pieces":     {committed, []sighting{{0, 0}, {1, 1}}, testkit.Harm{}, 1},
		"one twice":         {committed, []sighting{{0, 0}, {1, 0}, {0, 1}}, testkit.Harm{Repeated: 1}, 0},
		"swapped":           {committed, []sighting{{1, 0}, {0, 0}}, testkit.Harm{OutOfOrder: 1}, 0},
		"never written":     {committed, []sighting{{0, 0}, {1, 0}, {2, 0}}, testkit.Harm{Phantom: 1}, 0},
		"rolled back":       {rolledBack, []sighting{{0, 0}, {1, 0}}, testkit.Harm{Phantom: 2}, 0},
		"unknown, not read": {unknown, nil, testkit.Harm{}, 0},
		"unknown, late":     {unknown, []sighting{{1, 0}, {0, 0}}, testkit.Harm{}, 0},
		"unknown, half":     {unknown, []sighting{{0, 0}}, testkit.Harm{Lost: 1}, 1},
	} {
		l := new(ledger)
		id := l.begin([]int{0, 0}, true)
		l.end(id, c.outcome)
		for _, s := range c.read {
			l.read("key", event{id, s.index}, producer{epoch: s.epoch})
		}
		if _, got := l.balance(); got != (harm{Harm: c.want, torn: c.torn}) {
			t.Errorf("%s: got %v; want %v, torn batches %d", name, got, c.want, c.torn)
		}
	}
}

func TestLedgerExemptsOnlyAMisalignedLaneAndOnlyFromThenOn(t *testing.T) {
	l := new(ledger)
	tear := func(lane int) {
		id := l.begin([]int{lane, lane}, true)
		l.end(id, committed)
		for i := range 2 {
			l.read(fmt.Sprint(lane), event{id, i}, producer{epoch: int16(i)})
		}
	}
	synctest.Test(t, func(*testing.T) {
		tear(0)
		time.Sleep(time.Second)
		l.misalign(0, time.Now())
		l.misalign(0, time.Now().Add(time.Hour))
		tear(0)
		tear(1)
	})
	checked, all := l.batchesChecked()
	if _, got := l.balance(); got != (harm{torn: 2}) || checked != 2 || all != 3 {
		t.Errorf("got %v, with %d of %d checked; want 2 torn batches, and 2 of 3 checked", got, checked, all)
	}
}
