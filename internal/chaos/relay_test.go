package chaos

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/ferry-outbox/ferry-go/internal/faultproxy"
	"github.com/ferry-outbox/ferry-go/internal/servers"
)

// A relay is one replica of a deployment: a succession of processes, which
// reach Kafka through a proxy of their own.
type relay struct {
	run    *run
	proxy  *faultproxy.Proxy
	seeds  []string
	prefix string
	log    *os.File

	cmd    *exec.Cmd
	exited chan struct{} // nil while no process should be running
}

// addRelay adds a replica to the run without starting it.
func (r *run) addRelay() *relay {
	// The first two share transactional ids, and the third has others.
	x := &relay{run: r, proxy: faultproxy.New(), prefix: "chaos" + strconv.Itoa(len(r.relays)/2)}
	r.Cleanup(x.proxy.Close)
	var err error
	x.seeds, err = x.proxy.Listen(r.cluster.brokers...)
	must(r, err)
	x.log, err = os.Create(filepath.Join(r.TempDir(), "relay.log"))
	must(r, err)

	number := len(r.relays)
	r.relays = append(r.relays, x)
	r.Cleanup(func() {
		if x.exited != nil {
			_ = x.cmd.Process.Kill() // it may have exited by itself
			<-x.exited
		}
		_ = x.log.Close()
		out, _ := os.ReadFile(x.log.Name())
		if i := bytes.Index(out, []byte("DATA RACE")); i >= 0 {
			r.Errorf("relay %d reported a %s", number, out[i:min(len(out), i+6000)])
		} else if r.Failed() {
			r.Logf("the end of relay %d's log:\n%s", number, out[max(0, len(out)-6000):])
		}
	})
	return x
}

func (x *relay) start() {
	x.cmd = x.run.command(x)
	x.cmd.Stdout, x.cmd.Stderr = x.log, x.log
	x.cmd.SysProcAttr = &syscall.SysProcAttr{}
	servers.DieWithParent(x.cmd.SysProcAttr)
	must(x.run, x.cmd.Start())
	cmd, exited := x.cmd, make(chan struct{})
	x.exited = exited
	go func() { _ = cmd.Wait(); close(exited) }()
}

func (x *relay) signal(sig syscall.Signal) {
	x.mustRun()
	must(x.run, x.cmd.Process.Signal(sig))
}

func (x *relay) kill() { x.end(syscall.SIGKILL) }

// stop ends the process as an orchestrator would, and expects a clean exit.
func (x *relay) stop() {
	if x.end(syscall.SIGTERM); !x.cmd.ProcessState.Success() {
		x.run.Fatalf("after SIGTERM the relay ended with %v", x.cmd.ProcessState)
	}
}

func (x *relay) end(sig syscall.Signal) {
	x.signal(sig)
	select {
	case <-x.exited:
		x.exited = nil
	case <-time.After(90 * time.Second):
		x.run.Fatalf("the relay outlived the signal %q", sig)
	}
}

// mustRun fails the test if the process ended of its own accord.
func (x *relay) mustRun() {
	select {
	case <-x.exited:
		x.run.Fatalf("a relay gave up: %v", x.cmd.ProcessState)
	default:
	}
}
