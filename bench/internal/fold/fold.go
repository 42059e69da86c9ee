// Package fold adds deposits up into balances, with a flow or with a bare loop.
package fold

import (
	"context"
	"fmt"
	"time"
)

// A Deposit is an event of the input.
type Deposit struct {
	Cents int64 `json:"cents"`
}

// An Account is a key's state, and what is emitted.
type Account struct {
	Balance  int64 `json:"balance"`
	Deposits int64 `json:"deposits"`
}

func (a Account) add(d Deposit) Account { return Account{a.Balance + d.Cents, a.Deposits + 1} }

// Key returns the nth key. The keys come in no order, which is the harder case for a store.
func Key(n int) []byte { return fmt.Appendf(nil, "account-%016x", uint64(n)*0x9e3779b97f4a7c15) }

// A Job is one process's work.
type Job struct {
	Brokers []string

	// Input is also the group's name.
	Input, Snapshots string
	Partitions       int

	// Output, if set, gets each new state as an event.
	Output string

	// Events is how many to fold. With none, a flow ends once it has recovered.
	Events int64

	// Cache is the directory of the flow's disk cache, if it has one.
	Cache string

	Bare bool
}

// A Result is what a job measured.
type Result struct {
	// Recovery lasts from the call of Run until the last partition can fold.
	Recovery time.Duration

	// Keys were recovered, and Warm partitions took theirs from the cache.
	Keys, Warm int

	// Folding lasts from the first event to the last commit.
	Folding time.Duration

	// PeakMemory is the most bytes that the process had resident.
	PeakMemory int
}

// Run does the job.
func (j Job) Run(ctx context.Context) (Result, error) {
	if j.Bare {
		return j.runBare(ctx)
	}
	return j.runFlow(ctx)
}
