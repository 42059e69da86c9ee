package servers

import (
	"errors"
	"os"
	"os/exec"
	"testing"
)

func TestComposeFileIsValid(t *testing.T) {
	ci := os.Getenv("CI") != ""
	if os.Getenv(CacheVar) == "" && !ci {
		t.Skip(CacheVar + " is not set; make test sets it")
	}
	compose, err := Program(t.Context(), "docker-compose", "docker-compose")
	if errors.Is(err, ErrUnavailable) && !ci {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
	if err := run(exec.CommandContext(t.Context(), compose, "--file", "../../../compose.yaml", "config", "--quiet")); err != nil {
		t.Error(err)
	}
}
