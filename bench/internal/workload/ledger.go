package workload

import (
	"bytes"
	"fmt"
	"strconv"
)

// A Tally counts what a consumer has seen.
type Tally struct {
	// Distinct events, and further copies of them.
	Distinct, Repeats int

	// Disordered events first appeared after a later one of their key.
	Disordered int

	// Foreign records are no event of the run, or a damaged one.
	Foreign int
}

// A Ledger checks a run's records, in the order in which they are consumed.
type Ledger struct {
	Tally
	seen    []bool
	newest  []int // for each key
	scratch []byte
}

// NewLedger returns a ledger for events numbered from zero to below limit.
func NewLedger(limit, keys int) *Ledger {
	return &Ledger{seen: make([]bool, limit), newest: make([]int, keys)}
}

// Add notes a record. If that is an event's first appearance, it says which.
func (l *Ledger) Add(key, value []byte) (seq int, first bool) {
	seq, ok := l.identify(key, value)
	switch {
	case !ok:
		l.Foreign++
		return 0, false
	case l.seen[seq]:
		l.Repeats++
		return 0, false
	}
	newest := &l.newest[seq%len(l.newest)]
	if seq < *newest {
		l.Disordered++
	}
	l.seen[seq], *newest = true, max(seq, *newest)
	l.Distinct++
	return seq, true
}

func (l *Ledger) identify(key, value []byte) (seq int, ok bool) {
	digits, _, _ := bytes.Cut(bytes.TrimPrefix(value, []byte(seqPrefix)), []byte(","))
	seq, err := strconv.Atoi(string(digits))
	if err != nil || seq < 0 || seq >= len(l.seen) {
		return 0, false
	}
	want := New(seq, len(l.newest))
	l.scratch = want.appendJSON(l.scratch[:0])
	return seq, string(key) == want.Customer && bytes.Equal(value, l.scratch)
}

// Check fails unless exactly the events below sent have appeared, each key's in
// order, and unless repeats are allowed, each once.
func (l *Ledger) Check(sent int, allowRepeats bool) error {
	lost := 0
	for _, seen := range l.seen[:sent] {
		if !seen {
			lost++
		}
	}
	foreign := l.Foreign + l.Distinct - (sent - lost)
	if lost > 0 || foreign > 0 || l.Disordered > 0 || l.Repeats > 0 && !allowRepeats {
		return fmt.Errorf("wrong output for %d events: %d lost, %d repeated, %d out of order, %d foreign or damaged",
			sent, lost, l.Repeats, l.Disordered, foreign)
	}
	return nil
}
