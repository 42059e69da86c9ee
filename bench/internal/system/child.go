package system

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime/pprof"
)

// RelayVar holds the [Spec] when this program is started again as a relay.
const RelayVar = "FERRY_BENCH_RELAY"

func (o *Outbox) startChild(context.Context) (Relay, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	spec, err := json.Marshal(o.Spec)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self)
	cmd.Env, cmd.Stderr = append(os.Environ(), RelayVar+"="+string(spec)), os.Stderr
	return launch(cmd)
}

// RunRelay is the main function of a relay's process. It returns when ctx ends.
func RunRelay(ctx context.Context, encoded string) (err error) {
	var spec Spec
	if err := json.Unmarshal([]byte(encoded), &spec); err != nil {
		return fmt.Errorf("%s: %w", RelayVar, err)
	}
	var conns int32
	if spec.Lanes > 0 {
		conns = int32(spec.Lanes) + 2 // one for each lane, the lease and the poll
	}
	lab, err := NewLab(conns)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lab.Close(ctx)) }()
	if err := lab.connect(ctx, spec.Store); err != nil {
		return err
	}
	relay := map[Kind]func(context.Context, Spec) error{Ferry: lab.runFerry, Bare: lab.runBare, Watermill: lab.runWatermill}[spec.Kind]
	if spec.Profile == "" {
		return relay(ctx, spec)
	}
	return profile(fmt.Sprint(spec.Profile, "-", os.Getpid()), func() error { return relay(ctx, spec) })
}

func profile(prefix string, work func() error) error {
	cpu, err := os.Create(prefix + ".cpu.prof")
	if err != nil {
		return err
	}
	defer cpu.Close()
	allocs, err := os.Create(prefix + ".allocs.prof")
	if err != nil {
		return err
	}
	defer allocs.Close()
	if err := pprof.StartCPUProfile(cpu); err != nil {
		return err
	}
	err = work()
	pprof.StopCPUProfile()
	return errors.Join(err, pprof.Lookup("allocs").WriteTo(allocs, 0))
}
