package workload

import (
	"bytes"
	"fmt"
	"strconv"

	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

// A Tally counts what a consumer has seen.
type Tally = testkit.Tally

// A Ledger is an auditor that knows the run's events byte for byte.
type Ledger struct {
	testkit.Auditor
	limit, keys int
	scratch     []byte
}

// NewLedger returns a ledger for events numbered from zero to below limit.
func NewLedger(limit, keys int) *Ledger { return &Ledger{limit: limit, keys: keys} }

// Add notes a record. If that is an event's first appearance, it says which.
func (l *Ledger) Add(key, value []byte) (seq int, first bool) {
	digits, _, _ := bytes.Cut(bytes.TrimPrefix(value, []byte(seqPrefix)), []byte(","))
	seq, err := strconv.Atoi(string(digits))
	if err != nil || seq < 0 || seq >= l.limit {
		return 0, l.Read("", -1)
	}
	want := New(seq, l.keys)
	if l.scratch = want.appendJSON(l.scratch[:0]); string(key) != want.Customer || !bytes.Equal(value, l.scratch) {
		return 0, l.Read("", -1)
	}
	return seq, l.Read(want.Customer, seq)
}

// Check fails unless exactly the events below sent have appeared, each key's in
// order, and unless repeats are allowed, each once.
func (l *Ledger) Check(sent int, allowRepeats bool) error {
	for seq := range sent {
		l.Commit(seq)
	}
	if h := l.Harm(); h.Lost > 0 || h.Phantom > 0 || h.OutOfOrder > 0 || h.Repeated > 0 && !allowRepeats {
		return fmt.Errorf("wrong output for %d events: %d lost, %d repeated, %d out of order, %d foreign or damaged",
			sent, h.Lost, h.Repeated, h.OutOfOrder, h.Phantom)
	}
	return nil
}
