package testkit

import "fmt"

// An Auditor sets what was written against what was read. Events are numbered
// from zero, so that each key's numbers rise in the promised order. The zero
// value is ready for use, by one goroutine at a time.
type Auditor struct {
	Tally
	events []audited
	newest map[string]int // by key
}

type audited struct{ committed, inDoubt, read bool }

// A Tally counts the records read so far.
type Tally struct {
	// Distinct events, and further copies of them.
	Distinct, Repeats int
	// Disordered events were first read after a later one of their key.
	Disordered int
	// Foreign records are no event at all.
	Foreign int
}

// Harm counts broken promises. Phantoms were read, though never committed.
type Harm struct{ Lost, Repeated, OutOfOrder, Phantom int }

func (h Harm) String() string {
	return fmt.Sprintf("lost %d, repeated %d, out of order %d, phantom %d", h.Lost, h.Repeated, h.OutOfOrder, h.Phantom)
}

func (a *Auditor) event(n int) *audited {
	for len(a.events) <= n {
		a.events = append(a.events, audited{})
	}
	return &a.events[n]
}

// Commit notes that event n must be read. It may have been read already.
func (a *Auditor) Commit(n int) { a.event(n).committed = true }

// Doubt notes that event n's commit got no answer. It may land late, or never.
func (a *Auditor) Doubt(n int) { a.event(n).inDoubt = true }

// WasRead reports whether event n has been read.
func (a *Auditor) WasRead(n int) bool { return a.event(n).read }

// Read notes a record, and reports whether it is the first of event n.
// A negative n stands for a record that is no event.
func (a *Auditor) Read(key string, n int) (first bool) {
	if n < 0 {
		a.Foreign++
		return false
	}
	e := a.event(n)
	if e.read {
		a.Repeats++
		return false
	}
	e.read = true
	a.Distinct++
	if a.newest == nil {
		a.newest = map[string]int{}
	}
	if n >= a.newest[key] {
		a.newest[key] = n
	} else if !e.inDoubt {
		a.Disordered++
	}
	return true
}

// Harm judges what has been read so far.
func (a *Auditor) Harm() Harm {
	h := Harm{Repeated: a.Repeats, OutOfOrder: a.Disordered, Phantom: a.Foreign}
	for _, e := range a.events {
		if e.committed && !e.read {
			h.Lost++
		} else if e.read && !e.committed && !e.inDoubt {
			h.Phantom++
		}
	}
	return h
}
