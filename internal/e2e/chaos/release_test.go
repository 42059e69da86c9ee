package chaos

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/rpc"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

const firstCommit = "8407134ed8c7d3527caf465e09c4737e783b33d5"

var errNoHistory = errors.New("the first release is built from commit " + firstCommit[:7] + ", which git cannot find here; " +
	`use a full clone, or run "git fetch --unshallow" in a shallow one`)

// firstRelease has the ferry command of that time, and testdata/service.
var firstRelease release = sync.OnceValues(func() (string, error) {
	module, dir := filepath.Join(binDir, "first-source"), filepath.Join(binDir, "first")
	if err := checkOut(root, firstCommit, module); err != nil {
		return "", err
	}
	if err := os.CopyFS(filepath.Join(module, "cmd", "service"), os.DirFS("testdata/service")); err != nil {
		return "", err
	}
	return dir, build(module, dir, "./cmd/ferry", "./cmd/service")
})

// checkOut writes the files of a commit to dir.
func checkOut(repository, commit, dir string) error {
	archive, err := output(exec.Command("git", "-C", repository, "archive", "--format=zip", "-0", commit))
	if err != nil {
		return fmt.Errorf("%w\n%w", errNoHistory, err)
	}
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return err
	}
	return os.CopyFS(dir, files)
}

// mustBuild ends the test if a build failed. Outside CI, a lack of history only skips it.
func mustBuild(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, errNoHistory) && os.Getenv("CI") == "" {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
}

// A service is a process of testdata/service: an application of the first release.
type service struct {
	t   *testing.T
	rpc *rpc.Client
}

// startService returns once the service has migrated and opened the outbox and the inbox.
func startService(t *testing.T, db database) service {
	cmd := firstRelease.command(t, "service", db.url, db.name, fmt.Sprint(lanes))
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	requests, err := cmd.StdinPipe()
	testkit.Must(t, err)
	replies, err := cmd.StdoutPipe()
	testkit.Must(t, err)
	testkit.Must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have exited by itself
		if _ = cmd.Wait(); stderr.Len() > 0 {
			t.Errorf("the first release's service complained:\n%s", &stderr)
		}
	})
	s := service{t, rpc.NewClient(struct {
		io.Reader
		io.WriteCloser
	}{replies, requests})}
	_, err = s.handle("start")
	testkit.Must(t, err)
	return s
}

// handle reports whether id was new to the inbox.
func (s service) handle(id string) (isNew bool, err error) {
	err = s.rpc.Call("Service.Write", transaction{InboxID: id}, &isNew)
	return isNew, err
}

// write is an [application]. It makes every other transaction inside the inbox,
// and may not fail.
func (s service) write(txn transaction) (outcome, error) {
	if txn.ID%2 == 1 {
		txn.InboxID = fmt.Sprint("transaction-", txn.ID)
	}
	var done bool
	if err := s.rpc.Call("Service.Write", txn, &done); err != nil || done == txn.RollBack {
		s.t.Errorf("transaction %d of the first release: committed %t, %v", txn.ID, done, err)
		return unknown, err
	}
	if done {
		return committed, nil
	}
	return rolledBack, nil
}

// An ending notes how a test would have ended.
type ending struct {
	testing.TB
	how string
}

func (e *ending) Skip(args ...any)  { e.how = "skip: " + fmt.Sprint(args...) }
func (e *ending) Fatal(args ...any) { e.how = "failure: " + fmt.Sprint(args...) }

func TestMissingHistoryIsExplainedAndFailsOnlyInCI(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("GIT_CEILING_DIRECTORIES", dir)
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	git := func(args ...string) string {
		out, err := output(exec.Command("git", append([]string{"-C", dir, "-c", "user.name=a", "-c", "user.email=a"}, args...)...))
		if errors.Is(err, exec.ErrNotFound) {
			err = fmt.Errorf("%w\n%w", errNoHistory, err)
		}
		mustBuild(t, err)
		return strings.TrimSpace(string(out))
	}
	git("init", "full")
	for _, release := range []string{"first", "second"} {
		testkit.Must(t, os.WriteFile(filepath.Join(dir, "full", "release"), []byte(release), 0o600))
		git("-C", "full", "add", "release")
		git("-C", "full", "commit", "-m", release)
	}
	first := git("-C", "full", "rev-parse", "HEAD~")
	git("clone", "--depth=1", "--no-local", "full", "shallow")

	// What is checked out is itself a tree without git.
	testkit.Must(t, checkOut(filepath.Join(dir, "full"), first, filepath.Join(dir, "plain")))
	if got, err := os.ReadFile(filepath.Join(dir, "plain", "release")); string(got) != "first" {
		t.Fatalf("a full clone gave the release %q, %v", got, err)
	}
	for _, tree := range []string{"shallow", "plain"} {
		for ci, want := range map[string]string{"": "skip: ", "1": "failure: "} {
			t.Setenv("CI", ci)
			end := &ending{TB: t}
			mustBuild(end, checkOut(filepath.Join(dir, tree), first, t.TempDir()))
			if !strings.HasPrefix(end.how, want+"the first release is built from") || !strings.Contains(end.how, "git fetch --unshallow") {
				t.Errorf("a %s tree with CI=%s: got %q; want a %swith the remedy", tree, ci, end.how, want)
			}
		}
	}
	git("-C", "shallow", "fetch", "--unshallow")
	testkit.Must(t, checkOut(filepath.Join(dir, "shallow"), first, t.TempDir()))
}
