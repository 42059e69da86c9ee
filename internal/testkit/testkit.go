// Package testkit holds what Ferry's tests share: the real servers that
// "make services" runs, a fake [Publisher], an [Auditor], and the ways to wait.
// Every wait ends the test after 90 seconds.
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
	"slices"
	"strings"
	"testing"

	"github.com/ferry-outbox/ferry-go/internal/testkit/servers"
)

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

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WantError ends the test unless err is an error that mentions each text, and
// matches target if that is not nil.
func WantError(t testing.TB, err, target error, texts ...string) {
	t.Helper()
	if err == nil || target != nil && !errors.Is(err, target) ||
		slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(err.Error(), text) }) {
		t.Fatalf("got the error %v; want one that matches %v and mentions %q", err, target, texts)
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
	Must(t, err)
}
