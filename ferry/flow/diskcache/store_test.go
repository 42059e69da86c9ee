package diskcache

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/flow/internal/kv"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

var quiet = slog.New(slog.DiscardHandler)

func openSpace(t *testing.T, dir string, fsys vfs.FS) (*store, kv.Space) {
	t.Helper()
	s, err := Cache{Dir: dir, Memory: leastMemory}.open(quiet, fsys)
	testkit.Must(t, err)
	return s, spaceOf(t, s, 0)
}

func spaceOf(t *testing.T, s *store, partition int32) kv.Space {
	t.Helper()
	space, err := s.Space(partition)
	testkit.Must(t, err)
	return space
}

const batchSize = 50

// batch has keys that no other batch has.
func batch(n int) (changes []kv.Change) {
	for i := range batchSize {
		changes = append(changes, kv.Change{Key: fmt.Appendf(nil, "key %d of batch %d", i, n), Value: fmt.Appendf(nil, "value %d", n*batchSize+i)})
	}
	return changes
}

// wholeBatches counts the batches that a space has. It fails the test unless
// they are the first ones, whole and right.
func wholeBatches(t *testing.T, space kv.Space, written int) (int, error) {
	t.Helper()
	found := 0
	for n := range written {
		for i, c := range batch(n) {
			switch value, err := space.Get(c.Key); {
			case err != nil:
				return 0, err
			case value == nil:
			case !bytes.Equal(value, c.Value) || found != n*batchSize+i:
				t.Fatalf("%q is %q, and %d keys before it were found", c.Key, value, found)
			default:
				found++
			}
		}
	}
	if found%batchSize != 0 {
		t.Fatalf("found %d keys, which is part of a batch", found)
	}
	return found / batchSize, nil
}

func wantBatches(t *testing.T, space kv.Space, written, want int) {
	t.Helper()
	if got, err := wholeBatches(t, space, written); got != want || err != nil {
		t.Fatalf("found %d batches and %v, want %d", got, err, want)
	}
}

func TestDamageIsAnErrorOrAnEarlierState(t *testing.T) {
	const written = 3
	sound := t.TempDir()
	s, space := openSpace(t, sound, vfs.Default)
	for n := range written {
		testkit.Must(t, space.Write(batch(n)))
		s.db.save()
	}
	testkit.Must(t, s.Close())
	files, err := filepath.Glob(filepath.Join(sound, storeDir, "*"))
	testkit.Must(t, err)

	random, failed, earlier := rand.New(rand.NewPCG(1, 2)), 0, 0
	for _, file := range files {
		data, err := os.ReadFile(file)
		testkit.Must(t, err)
		versions := [][]byte{nil} // the file is missing
		for i := 0; i < 6 && len(data) > 0; i++ {
			flipped := bytes.Clone(data)
			flipped[random.IntN(len(data))] ^= 1 << random.IntN(8)
			if versions = append(versions, flipped); i == 0 {
				versions = append(versions, data[:len(data)/2])
			}
		}
		for _, version := range versions {
			dir := t.TempDir()
			testkit.Must(t, os.CopyFS(dir, os.DirFS(sound)))
			path := filepath.Join(dir, storeDir, filepath.Base(file))
			if testkit.Must(t, os.Remove(path)); version != nil {
				testkit.Must(t, os.WriteFile(path, version, 0o600))
			}
			s, space := openSpace(t, dir, vfs.Default)
			if found, err := wholeBatches(t, space, written); err != nil {
				failed++
				testkit.WantError(t, err, kv.ErrFailed)
				wantBatches(t, spaceOf(t, s, 0), written, 0)
			} else if found < written {
				earlier++
			}
			_ = s.Close() // it may have come upon the damage since
		}
	}
	if failed == 0 || earlier == 0 {
		t.Fatalf("%d reads failed and %d found an earlier state; want some of each", failed, earlier)
	}
}

func TestFullDiskFailsTheStoreAndNotTheProcess(t *testing.T) {
	// The disk fills up at each step of a save in turn, until none is left.
	for step := int64(1); ; step++ {
		var left atomic.Int64
		left.Store(1 << 30)
		dir := t.TempDir()
		s, space := openSpace(t, dir, errorfs.Wrap(vfs.Default, errorfs.InjectorFunc(func(op errorfs.Op) error {
			switch op.Kind {
			case errorfs.OpCreate, errorfs.OpFileWrite, errorfs.OpFileSync, errorfs.OpFileSyncData:
				if left.Add(-1) <= 0 {
					return syscall.ENOSPC
				}
			}
			return nil
		})))
		testkit.Must(t, space.Write(batch(0)))
		left.Store(step)
		s.db.save()
		err := space.Write(batch(1))
		if left.Store(1 << 30); err == nil {
			if step < 4 {
				t.Fatalf("a save took only %d steps", step-1)
			}
			_ = s.Close()
			return
		}
		if testkit.WantError(t, err, kv.ErrFailed); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("got %v, want the disk's error", err)
		}
		again := spaceOf(t, s, 0)
		wantBatches(t, again, 2, 0)
		testkit.Must(t, again.Write(batch(0)))
		testkit.WantError(t, space.Write(batch(1)), kv.ErrFailed)
		testkit.Must(t, s.Close())

		s, space = openSpace(t, dir, vfs.Default)
		wantBatches(t, space, 2, 1)
		testkit.Must(t, s.Close())
	}
}

func TestPartitionsAreApart(t *testing.T) {
	s, _ := openSpace(t, t.TempDir(), vfs.Default)
	for partition := range int32(3) {
		testkit.Must(t, spaceOf(t, s, partition).Write(batch(0)))
	}
	testkit.Must(t, spaceOf(t, s, 1).Clear())
	for partition, want := range []int{1, 0, 1} {
		wantBatches(t, spaceOf(t, s, int32(partition)), 1, want)
	}
	testkit.Must(t, s.Close())
}

func TestOpenRefuses(t *testing.T) {
	used, newer, file := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "file")
	s, _ := openSpace(t, used, vfs.Default)
	defer s.Close()
	testkit.Must(t, os.WriteFile(filepath.Join(newer, versionFile), []byte("ferry flow cache, format 2\n"), 0o600))
	testkit.Must(t, os.WriteFile(file, nil, 0o600))
	for _, c := range []struct {
		cache Cache
		kind  error
		words string
	}{
		{Cache{}, ferry.ErrInvalid, "directory"},
		{Cache{Dir: t.TempDir(), Keys: -1}, ferry.ErrInvalid, "keys"},
		{Cache{Dir: t.TempDir(), Memory: 64}, ferry.ErrInvalid, "8 MiB"},
		{Cache{Dir: used + "/."}, ferry.ErrInvalid, "another flow"},
		{Cache{Dir: newer}, ferry.ErrNewerFormat, "format 2"},
		{Cache{Dir: file}, syscall.ENOTDIR, file},
	} {
		_, err := c.cache.Open(quiet)
		testkit.WantError(t, err, c.kind, c.words)
	}
}

func TestOtherFilesInTheDirectoryStay(t *testing.T) {
	dir := t.TempDir()
	s, space := openSpace(t, dir, vfs.Default)
	testkit.Must(t, errors.Join(space.Write(batch(0)), s.Close()))
	other := filepath.Join(dir, "000001.sst")
	testkit.Must(t, errors.Join(os.WriteFile(other, nil, 0o600), os.WriteFile(filepath.Join(dir, versionFile), []byte("?"), 0o600)))

	s, space = openSpace(t, dir, vfs.Default)
	wantBatches(t, space, 1, 0)
	_, err := os.Stat(other)
	testkit.Must(t, errors.Join(err, s.Close()))
}

func TestAFlowWithoutACacheCompilesNoStore(t *testing.T) {
	for pkg, want := range map[string]bool{"..": false, ".": true} {
		out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", pkg).Output()
		testkit.Must(t, err)
		if got := strings.Contains(string(out), "cockroachdb"); got != want {
			t.Errorf("whether package %q depends on Pebble: got %v, want %v", pkg, got, want)
		}
	}
}
