package chaos

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
)

// binDir holds the ferry command for as long as the tests run.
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

// buildFerry builds the command once, with the race detector if the test has it.
var buildFerry = sync.OnceValues(func() (string, error) {
	info, _ := debug.ReadBuildInfo()
	race := info != nil && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	program := filepath.Join(binDir, "ferry")
	build := exec.Command("go", "build", fmt.Sprint("-race=", race), "-ldflags=-w", "-o", program, "../../../cmd/ferry")
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the ferry command: %w\n%s", err, out)
	}
	return program, nil
})
