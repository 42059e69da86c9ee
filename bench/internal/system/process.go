package system

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/ferry-outbox/ferry-go/internal/testkit/servers"
)

// A process is a child that ends with this one at the latest.
type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
	err    error // set before exited is closed
	killed atomic.Bool
}

func launch(cmd *exec.Cmd) (*process, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // like the servers, and deaf to the terminal's Ctrl-C
	servers.DieWithParent(cmd.SysProcAttr)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{cmd: cmd, exited: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		close(p.exited)
	}()
	return p, nil
}

func (p *process) PID() int { return p.cmd.Process.Pid }

func (p *process) alive() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *process) Stop(ctx context.Context) error {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // it may have gone already
	select {
	case <-p.exited:
	case <-ctx.Done():
		p.Kill()
		return fmt.Errorf("stop the relay: %w", ctx.Err())
	}
	if p.err != nil && !p.killed.Load() {
		return fmt.Errorf("relay: %w", p.err)
	}
	return nil
}

func (p *process) Kill() {
	p.killed.Store(true)
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// CPUTime returns how long a relay's threads have run. It needs Linux.
func CPUTime(r Relay) (time.Duration, error) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", r.PID()))
	var total time.Duration
	for _, path := range threads {
		var ran time.Duration
		text, _ := os.ReadFile(path) // a thread that has just ended counts for nothing
		_, _ = fmt.Sscan(string(text), &ran)
		total += ran
	}
	if total == 0 {
		return 0, fmt.Errorf("/proc has no CPU time for process %d", r.PID())
	}
	return total, nil
}

// PeakMemory returns the most bytes that a relay has had resident. It needs Linux.
func PeakMemory(r Relay) (int, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.PID()))
	if err != nil {
		return 0, err
	}
	var kibibytes int
	_, peak, _ := strings.Cut(string(text), "VmHWM:")
	if _, err := fmt.Sscan(peak, &kibibytes); err != nil {
		return 0, fmt.Errorf("read the relay's peak memory: %w", err)
	}
	return kibibytes << 10, nil
}
