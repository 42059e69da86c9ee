package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

var errDiffer = errors.New("the consumer did not read exactly what was written")

// compare prints each order's events as written and as read, and counts the
// differences.
func compare(out io.Writer, written, read []OrderChanged) error {
	const row = "   %-10s %-21s %s\n"
	fmt.Fprintf(out, row, "", "written", "read")
	for i := range orders {
		want, got := history(written, orderID(i)), history(read, orderID(i))
		fmt.Fprintf(out, row, orderID(i), cmp.Or(strings.Join(want, " "), "(rolled back)"), cmp.Or(strings.Join(got, " "), "-"))
	}

	var audit testkit.Auditor
	for n := range written {
		audit.Commit(n)
	}
	for _, e := range read {
		audit.Read(e.Order, slices.Index(written, e))
	}
	harm := audit.Harm()
	fmt.Fprintf(out, "\n   written %d, read %d: lost %d, repeated %d, out of order %d, rolled back yet read %d\n\n",
		len(written), len(read), harm.Lost, harm.Repeated, harm.OutOfOrder, harm.Phantom)
	if harm != (testkit.Harm{}) {
		return errDiffer
	}
	return nil
}

// history returns the statuses in one order's events.
func history(events []OrderChanged, order string) []string {
	var statuses []string
	for _, e := range events {
		if e.Order == order {
			statuses = append(statuses, e.Status)
		}
	}
	return statuses
}
