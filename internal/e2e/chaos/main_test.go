package chaos

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/ferry-outbox/ferry-go/internal/testkit/servers"
)

// root is the top of the repository.
const root = "../../.."

// binDir holds what the tests build, for as long as they run.
var binDir string

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == blindVerb {
		log.Fatal(runBlindRelay(os.Args[2:]))
	}
	var err error
	if binDir, err = os.MkdirTemp("", "ferry-chaos-"); err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(binDir)
	m.Run()
}

// A release builds its programs once, and returns their directory.
type release func() (string, error)

var today release = sync.OnceValues(func() (string, error) { return binDir, build(root, binDir, "./cmd/ferry") })

// build compiles packages of a module into dir. It has the race detector if the
// test has, and so finds every dependency in the build cache.
func build(module, dir string, packages ...string) error {
	info, _ := debug.ReadBuildInfo()
	race := info != nil && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	args := []string{"-C", module, "build", fmt.Sprint("-race=", race), "-buildvcs=false", "-ldflags=-s -w", "-o", dir + "/"}
	_, err := output(exec.Command("go", append(args, packages...)...))
	return err
}

// command returns a command line of one of the release's programs.
func (rel release) command(t *testing.T, program string, args ...string) *exec.Cmd {
	dir, err := rel()
	mustBuild(t, err)
	return child(filepath.Join(dir, program), args...)
}

func child(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	// The command reads FERRY_* variables, and the race detector lingers at exit.
	cmd.Env = []string{"GORACE=atexit_sleep_ms=0"}
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	servers.DieWithParent(cmd.SysProcAttr)
	return cmd
}

// output runs cmd, and puts its complaints in the error.
func output(cmd *exec.Cmd) ([]byte, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", cmd, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return out, nil
}
