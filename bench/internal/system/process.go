package system

import (
	"context"
	"fmt"
	"os/exec"
	"sync/atomic"
	"syscall"

	"github.com/ferry-outbox/ferry-go/internal/testkit/servers"
)

// A process is a child that ends with this one at the latest.
type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
	err    error // set before exited is closed
	killed atomic.Bool
	ended  atomic.Bool // on purpose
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
	p.ended.Store(true)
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
	p.ended.Store(true)
	_ = p.cmd.Process.Kill()
	<-p.exited
}
