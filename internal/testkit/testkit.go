// Package testkit gives tests the real servers that "make services" runs.
//
// A function that needs a server skips the test if there is none, so plain
// "go test ./..." passes with Go alone. When CI is set it fails the test instead.
// Shared servers serve many tests at once: use [Name] for whatever you create,
// and never stop or reconfigure them.
package testkit

import (
	"crypto/rand"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/ferry-outbox/ferry-go/internal/testkit/servers"
)

// patience is how long a test waits for something that must happen. It is a
// check of liveness, never of speed.
const patience = 90 * time.Second

// Name returns a new name of at most 30 characters from [a-z0-9_], starting
// with a letter, for an outbox, a topic or a schema.
func Name(t testing.TB) string {
	hint := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return -1
	}, strings.ToLower(strings.TrimPrefix(t.Name(), "Test")))
	return "t" + hint[:min(len(hint), 18)] + "_" + strings.ToLower(rand.Text()[:10])
}

// Eventually waits until cond holds, and fails the test after 90 seconds.
func Eventually(t testing.TB, what string, cond func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !cond(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v in vain: %s", patience, what)
		}
		time.Sleep(pause)
	}
}

// Long skips the test unless FERRY_LONG=1. "make chaos" sets that, and runs
// the tests named TestLong*.
func Long(t testing.TB) {
	t.Helper()
	if os.Getenv("FERRY_LONG") != "1" {
		t.Skip("a long test: run make chaos, or set FERRY_LONG=1")
	}
}

// require returns the value of a variable that locates a server.
func require(t testing.TB, variable string) string {
	t.Helper()
	value := os.Getenv(variable)
	if value == "" {
		missing(t, variable+" is not set; make test starts the servers")
	}
	return value
}

func missing(t testing.TB, why string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal("CI may not skip this test: " + why)
	}
	t.Skip(why)
}

// check ends the test on an error from package servers.
func check(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, servers.ErrUnavailable) {
		missing(t, err.Error())
	}
	if err != nil {
		t.Fatal(err)
	}
}
