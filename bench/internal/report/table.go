package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A Figure is something that was measured. It has no runs if that failed.
type Figure struct {
	Name string
	Runs Runs
}

// A Target bounds a row's ratio, or its figure if it is compared with nothing.
// The zero value is no target.
type Target struct {
	relation string
	bound    float64
}

func AtLeast(bound float64) Target { return Target{"≥", bound} }
func AtMost(bound float64) Target  { return Target{"≤", bound} }
func Below(bound float64) Target   { return Target{"<", bound} }

func (t Target) met(value float64) bool {
	switch t.relation {
	case "≥":
		return value >= t.bound
	case "≤":
		return value <= t.bound
	}
	return value < t.bound
}

// A Row is one line of the table.
type Row struct {
	What, Unit string
	Runs       Runs

	// Against, if there are any, are what the row is compared with.
	// The highest counts.
	Against []Figure

	Target Target
}

func (r Row) cells() []string {
	failed := len(r.Runs) == 0
	var best Figure
	for i, f := range r.Against {
		if len(f.Runs) == 0 {
			best, failed = f, true
			break
		}
		if i == 0 || f.Runs.Median() > best.Runs.Median() {
			best = f
		}
	}
	var theirs, ratio, target, verdict string
	if len(r.Against) > 0 {
		theirs = best.Name + ": " + show(best.Runs, r.Unit)
	}
	if r.Target != (Target{}) {
		target = fmt.Sprintf("%s %g", r.Target.relation, r.Target.bound)
	}
	if failed {
		return []string{r.What, show(r.Runs, r.Unit), theirs, "", target, "FAILED"}
	}

	judged := r.Runs.Median()
	if len(r.Against) > 0 {
		judged /= best.Runs.Median()
		ratio = Number(judged)
	}
	switch {
	case target == "":
	case r.Target.met(judged):
		verdict = "met"
	default:
		verdict = "**missed**"
	}
	return []string{r.What, show(r.Runs, r.Unit), theirs, ratio, target, verdict}
}

func show(runs Runs, unit string) string {
	if len(runs) == 0 {
		return "failed"
	}
	text := strings.TrimSpace(Number(runs.Median()) + " " + unit)
	if len(runs) > 1 && runs.Median() != 0 {
		text += fmt.Sprintf(" ±%.0f%%", 100*runs.spread())
	}
	return text
}

// Number writes a whole number in full, and any other to three digits.
func Number(v float64) string {
	decimals := 0
	if v != math.Trunc(v) {
		decimals = 2 - int(math.Floor(math.Log10(math.Abs(v))))
		v = math.Round(v*math.Pow10(decimals)) / math.Pow10(decimals)
	}
	text := strconv.FormatFloat(v, 'f', min(max(decimals, 0), 3), 64)
	for i := len(text) - 3; v >= 1000 && i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// Table returns the rows beside their targets, in Markdown.
func Table(rows []Row) string {
	lines := [][]string{{"what", "measured", "compared with", "ratio", "target", "result"}}
	for _, row := range rows {
		lines = append(lines, row.cells())
	}
	return markdown(lines)
}

// Grid returns a line for each list of figures, under the name of its first.
func Grid(heads []string, figures [][]Figure) string {
	lines := [][]string{append([]string{""}, heads...)}
	for _, list := range figures {
		line := []string{list[0].Name}
		for _, f := range list {
			line = append(line, show(f.Runs, ""))
		}
		lines = append(lines, line)
	}
	return markdown(lines)
}

// markdown lines the columns up for a terminal. The first line is the heading.
func markdown(lines [][]string) string {
	lines = slices.Insert(lines, 1, slices.Repeat([]string{"-"}, len(lines[0])))
	widths := make([]int, len(lines[0]))
	for _, line := range lines {
		for i, cell := range line {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	var table strings.Builder
	for n, line := range lines {
		for i, cell := range line {
			if n == 1 {
				cell = strings.Repeat(cell, widths[i])
			}
			fmt.Fprintf(&table, "| %-*s ", widths[i], cell)
		}
		table.WriteString("|\n")
	}
	return table.String()
}
