package chaos

import (
	"fmt"
	"slices"
	"sync"
	"testing"
)

// An event is known by its database transaction and its place in it. Each key
// has one writer, so for one key this is also the promised order.
type event struct {
	Txn   int `json:"txn"`
	Index int `json:"index"`
}

func (e event) before(o event) bool { return e.Txn < o.Txn || e.Txn == o.Txn && e.Index < o.Index }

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
	lanes   []int // of each event
	seen    []int // how often each event was read
	// batch says that the transaction is claimed as exactly one batch.
	batch bool
	// from is who sent the first event read, and mixed that another sent one too.
	from  *producer
	mixed bool
}

// A ledger sets what writers did against what a consumer read.
type ledger struct {
	mu         sync.Mutex
	txns       []*txn
	last       map[string]event // by key
	outOfOrder int
	invented   int
	records    int
	backlog    [lanes]int // events begun and not yet read
	newest     [lanes]int // the transactions begun, when the latest one read was
}

func newLedger() *ledger { return &ledger{last: map[string]event{}} }

// begin records a transaction with one event for each of the lanes given.
func (l *ledger) begin(eventLanes []int, batch bool) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.txns = append(l.txns, &txn{lanes: eventLanes, seen: make([]int, len(eventLanes)), batch: batch})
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
		if o != committed && t.seen[i] == 0 {
			l.backlog[lane]--
		}
	}
}

func (l *ledger) read(key string, e event, from producer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.records++
	if e.Txn < 0 || e.Txn >= len(l.txns) || e.Index < 0 || e.Index >= len(l.txns[e.Txn].seen) {
		l.invented++
		return
	}
	t := l.txns[e.Txn]
	if t.seen[e.Index]++; t.seen[e.Index] > 1 {
		return
	}
	if t.from == nil {
		t.from = &from
	}
	t.mixed = t.mixed || *t.from != from

	lane := t.lanes[e.Index]
	l.newest[lane] = max(l.newest[lane], e.Txn+1)
	if t.outcome == open || t.outcome == committed {
		l.backlog[lane]--
	}
	if last, ok := l.last[key]; !ok || last.before(e) {
		l.last[key] = e
	} else if t.outcome != unknown {
		l.outOfOrder++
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
	return l.records
}

// harm counts the ways in which a promise can be broken.
type harm struct {
	lost, repeated, outOfOrder int
	// phantom events were read though never committed.
	phantom int
	// torn batches were read in part, or came from more than one producer epoch.
	torn int
	dead int
}

func (h harm) String() string {
	return fmt.Sprintf("lost %d, repeated %d, out of order %d, phantom %d, torn batches %d, dead letters %d",
		h.lost, h.repeated, h.outOfOrder, h.phantom, h.torn, h.dead)
}

// balance returns the number of events committed, and the harm done to them.
func (l *ledger) balance() (events int, h harm) {
	l.mu.Lock()
	defer l.mu.Unlock()
	h.outOfOrder, h.phantom = l.outOfOrder, l.invented
	for _, t := range l.txns {
		missing := 0
		for _, n := range t.seen {
			if n == 0 {
				missing++
			}
			h.repeated += max(n-1, 0)
		}
		anyRead := missing < len(t.seen)
		switch {
		case t.outcome == rolledBack:
			h.phantom += len(t.seen) - missing
		case t.outcome == committed || anyRead:
			events += len(t.seen)
			h.lost += missing
		}
		if t.batch && anyRead && (missing > 0 || t.mixed) {
			h.torn++
		}
	}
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
		want    harm
	}{
		"all once":          {committed, []sighting{{0, 0}, {1, 0}}, harm{}},
		"none":              {committed, nil, harm{lost: 2}},
		"half":              {committed, []sighting{{0, 0}}, harm{lost: 1, torn: 1}},
		"in two pieces":     {committed, []sighting{{0, 0}, {1, 1}}, harm{torn: 1}},
		"one twice":         {committed, []sighting{{0, 0}, {1, 0}, {0, 1}}, harm{repeated: 1}},
		"swapped":           {committed, []sighting{{1, 0}, {0, 0}}, harm{outOfOrder: 1}},
		"never written":     {committed, []sighting{{0, 0}, {1, 0}, {2, 0}}, harm{phantom: 1}},
		"rolled back":       {rolledBack, []sighting{{0, 0}, {1, 0}}, harm{phantom: 2}},
		"unknown, not read": {unknown, nil, harm{}},
		"unknown, half":     {unknown, []sighting{{0, 0}}, harm{lost: 1, torn: 1}},
	} {
		l := newLedger()
		id := l.begin([]int{0, 0}, true)
		l.end(id, c.outcome)
		for _, s := range c.read {
			l.read("key", event{id, s.index}, producer{epoch: s.epoch})
		}
		if _, got := l.balance(); got != c.want {
			t.Errorf("%s: got %v; want %v", name, got, c.want)
		}
	}
}
