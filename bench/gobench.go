package main

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
)

var (
	callTime    = metric{"time", "ns"}
	allocations = metric{"allocations", ""}
	timePerKey  = metric{"time", "ns/key"}
	heapPerKey  = metric{"heap", "bytes/key"}
)

// goBenchmark is an arm that runs a benchmark of Ferry's own module, and takes
// the figures with the given units from its output.
func goBenchmark(name, pkg, benchmark, benchtime string, units map[string]metric) *arm {
	return &arm{name: name, spec: ferryDefault, standalone: true, measure: func(ctx context.Context, _ *trial) (figures, error) {
		out, err := exec.CommandContext(ctx, "go", "-C", "..", "test", "-vet=off", "-run=^$",
			"-bench=^Benchmark"+benchmark+"$", "-benchtime="+benchtime, pkg).CombinedOutput()
		if err != nil {
			return nil, fmt.Errorf("go test: %w\n%s", err, out)
		}
		return parseBenchmark(string(out), units)
	}}
}

func parseBenchmark(out string, units map[string]metric) (figures, error) {
	words, found := strings.Fields(out), figures{}
	for unit, m := range units {
		i := slices.Index(words, unit)
		if i < 1 {
			return nil, fmt.Errorf("the benchmark reported no %s:\n%s", unit, out)
		}
		var err error
		if found[m], err = strconv.ParseFloat(words[i-1], 64); err != nil {
			return nil, err
		}
	}
	return found, nil
}
