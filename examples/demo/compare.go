package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

var errDiffer = errors.New("the consumer did not read exactly what was written")

// compare prints each order's events as written and as read, and counts the
// differences.
func compare(out io.Writer, written, read []OrderChanged) error {
	const row = "   %-10s %-21s %s\n"
	fmt.Fprintf(out, row, "", "written", "read")
	var lost, repeated, disordered, uncommitted int
	for i := range orders {
		want, got := history(written, orderID(i)), history(read, orderID(i))
		fmt.Fprintf(out, row, orderID(i), cmp.Or(strings.Join(want, " "), "(rolled back)"), cmp.Or(strings.Join(got, " "), "-"))

		seen, latest := map[string]bool{}, -1
		for _, status := range got {
			switch place := slices.Index(want, status); {
			case place < 0:
				uncommitted++
				continue
			case seen[status]:
				repeated++
			case place < latest:
				disordered++
			default:
				latest = place
			}
			seen[status] = true
		}
		lost += len(want) - len(seen)
	}

	fmt.Fprintf(out, "\n   written %d, read %d: lost %d, repeated %d, out of order %d, rolled back yet read %d\n\n",
		len(written), len(read), lost, repeated, disordered, uncommitted)
	if lost+repeated+disordered+uncommitted > 0 {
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
