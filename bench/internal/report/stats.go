// Package report turns measurements into tables, a chart and a page.
package report

import (
	"math"
	"slices"
	"time"
)

// Runs are the values that one figure had in each run.
type Runs []float64

// Median needs at least one run.
func (r Runs) Median() float64 {
	sorted := slices.Sorted(slices.Values(r))
	return (sorted[(len(r)-1)/2] + sorted[len(r)/2]) / 2
}

// spread is half the range, as a share of the median.
func (r Runs) spread() float64 { return (slices.Max(r) - slices.Min(r)) / 2 / math.Abs(r.Median()) }

// Percentile returns the least of the values that the given share of them do
// not exceed. It needs at least one.
func Percentile(values []time.Duration, share float64) time.Duration {
	rank := int(math.Ceil(share * float64(len(values))))
	return slices.Sorted(slices.Values(values))[max(rank, 1)-1]
}

// SteadyRate returns how many things happened a second, leaving out the first
// and last tenth of them. Times may be coarse: those equal to the window's
// start count as before it. The rate is zero if the window has no length.
func SteadyRate(times []time.Duration) float64 {
	from, to := Percentile(times, 0.1), Percentile(times, 0.9)
	if from == to {
		return 0
	}
	count := 0
	for _, t := range times {
		if from < t && t <= to {
			count++
		}
	}
	return float64(count) / (to - from).Seconds()
}
