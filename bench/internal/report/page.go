package report

import (
	"fmt"
	"strings"
)

const (
	beginMarker = "<!-- results: written by make bench -->"
	endMarker   = "<!-- end of results -->"
)

// Splice returns the page with results in place of what lies between its markers.
func Splice(page, results string) (string, error) {
	before, rest, _ := strings.Cut(page, beginMarker)
	_, after, ok := strings.Cut(rest, endMarker)
	if !ok {
		return "", fmt.Errorf("the page needs the line %s and, below it, %s", beginMarker, endMarker)
	}
	return before + beginMarker + "\n\n" + strings.TrimSpace(results) + "\n\n" + endMarker + after, nil
}
