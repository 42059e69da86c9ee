// Package proc reads from Linux what processes use.
package proc

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// CPUTime returns how long a process's living threads have run, to the nanosecond.
func CPUTime(pid int) (time.Duration, error) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	var total time.Duration
	for _, path := range threads {
		var ran time.Duration
		text, _ := os.ReadFile(path) // a thread that has just ended counts for nothing
		_, _ = fmt.Sscan(string(text), &ran)
		total += ran
	}
	if total == 0 {
		return 0, fmt.Errorf("/proc has no CPU time for process %d", pid)
	}
	return total, nil
}

// FamilyCPUTime returns how long some processes and their children, living or
// not, have run. Each counts in hundredths of a second.
func FamilyCPUTime(pids ...int) time.Duration {
	var ticks int
	for _, pid := range all() {
		if s := readStat(pid); slices.Contains(pids, pid) || slices.Contains(pids, s.parent) {
			ticks += s.ticks
		}
	}
	return time.Duration(ticks) * 10 * time.Millisecond
}

type stat struct{ parent, ticks int }

// readStat returns zeros for a process that has gone.
func readStat(pid int) (s stat) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(text[strings.LastIndexByte(string(text), ')')+1:]))
	if len(fields) < 15 {
		return s
	}
	s.parent, _ = strconv.Atoi(fields[1])
	for _, field := range fields[11:15] { // user and system time, its own and its dead children's
		ticks, _ := strconv.Atoi(field)
		s.ticks += ticks
	}
	return s
}

func all() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, e := range entries {
		if pid, err := strconv.Atoi(e.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// PeakMemory returns the most bytes that a process has had resident.
func PeakMemory(pid int) (int, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	var kibibytes int
	_, peak, _ := strings.Cut(string(text), "VmHWM:")
	if _, err := fmt.Sscan(peak, &kibibytes); err != nil {
		return 0, fmt.Errorf("read the peak memory of process %d: %w", pid, err)
	}
	return kibibytes << 10, nil
}

// Listeners returns the processes that listen on the ports of addrs. It misses
// those of other machines, and without root those of other users.
func Listeners(addrs ...string) (pids []int) {
	const localAddr, listening = 1, "0A"
	sockets := socketsWith(localAddr, listening, addrs)
	return slices.DeleteFunc(all(), func(pid int) bool { return held(pid, sockets) == 0 })
}

// Connections returns how many connections a process has to the ports of addrs.
func Connections(pid int, addrs ...string) int {
	const remoteAddr, established = 2, "01"
	return held(pid, socketsWith(remoteAddr, established, addrs))
}

// socketsWith returns the TCP sockets in a state that have, in a column of the
// kernel's table, the port of one of addrs.
func socketsWith(column int, state string, addrs []string) map[string]bool {
	ports, sockets := map[string]bool{}, map[string]bool{}
	for _, addr := range addrs {
		_, text, _ := net.SplitHostPort(addr)
		port, _ := strconv.Atoi(text)
		ports[fmt.Sprintf("%04X", port)] = true
	}
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		text, _ := os.ReadFile(table)
		for line := range strings.Lines(string(text)) {
			if fields := strings.Fields(line); len(fields) > 9 && fields[3] == state {
				if _, port, _ := strings.Cut(fields[column], ":"); ports[port] {
					sockets["socket:["+fields[9]+"]"] = true
				}
			}
		}
	}
	return sockets
}

func held(pid int, sockets map[string]bool) (count int) {
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, file := range files {
		if target, _ := os.Readlink(file); sockets[target] {
			count++
		}
	}
	return count
}
