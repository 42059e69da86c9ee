// Package diskcache keeps a flow's state on a local disk, so that it may be
// larger than memory and a restart need not read it all from Kafka.
//
// Set a [Cache] in the flow's Config. Kafka stays the record: the flow checks
// the cache against the snapshot topic each time it takes a partition, and the
// directory may be deleted whenever the flow is not running.
//
// The store is Pebble. Only a program that imports this package compiles it.
package diskcache

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/flow/internal/kv"
)

// A Cache describes a flow's disk cache. The flow opens it when its Run begins,
// and closes it when that ends.
type Cache struct {
	// Dir is created if it is missing. It serves one running flow at a time.
	// It is required.
	Dir string

	// Keys is how many keys each partition may keep in memory after a flush.
	// Zero means 10,000.
	Keys int

	// Memory is how many bytes the store uses for its buffers and for what it
	// has read, for all partitions together. It is at least 8 MiB. Zero means
	// 32 MiB.
	Memory int64
}

// The directory's format. The version covers the store's files and the keys and
// values that package flow puts in them.
const (
	formatVersion = 1

	versionFile = "ferry.version"
	versionLine = "ferry flow cache, format %d\n"
	storeDir    = "ferry.store"
)

const leastMemory = 8 << 20

// Open is for package flow to call.
func (c Cache) Open(log *slog.Logger) (kv.Store, error) {
	s, err := c.open(log, vfs.Default)
	if err != nil {
		return nil, fmt.Errorf("disk cache %q: %w", c.Dir, err)
	}
	return s, nil
}

func (c Cache) open(log *slog.Logger, fsys vfs.FS) (*store, error) {
	switch {
	case c.Dir == "":
		return nil, fmt.Errorf("%w directory: it is empty", ferry.ErrInvalid)
	case c.Keys < 0:
		return nil, fmt.Errorf("%w number of keys %d: it is negative", ferry.ErrInvalid, c.Keys)
	case c.Memory != 0 && c.Memory < leastMemory:
		return nil, fmt.Errorf("%w memory of %d bytes: use at least 8 MiB", ferry.ErrInvalid, c.Memory)
	}
	dir, err := makeDir(c.Dir)
	if err != nil {
		return nil, err
	}
	lock, err := pebble.LockDirectory(dir, vfs.Default)
	if _, cannotCreate := errors.AsType[*fs.PathError](err); cannotCreate {
		return nil, err
	}
	if err != nil {
		return nil, fmt.Errorf("%w directory: another flow or process is using it; give each its own: %w", ferry.ErrInvalid, err)
	}
	s := &store{
		fs: fsys, dir: filepath.Join(dir, storeDir), lock: lock, log: log.With("cache", c.Dir),
		keys: cmp.Or(c.Keys, 10_000), memory: cmp.Or(c.Memory, 32<<20),
	}
	if err = checkFormat(dir); err == nil {
		err = s.open()
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return s, nil
}

// makeDir returns the directory's one true name, by which a lock is known
// within a process.
func makeDir(dir string) (string, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

// checkFormat refuses a newer format, and removes a store whose format is unknown.
func checkFormat(dir string) error {
	path := filepath.Join(dir, versionFile)
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var version int
	_, _ = fmt.Sscanf(string(text), versionLine, &version) // zero stands for anything else
	switch {
	case version == formatVersion:
		return nil
	case version > formatVersion:
		return fmt.Errorf("it has format %d and this release reads %d; upgrade Ferry, or delete the directory: %w", version, formatVersion, ferry.ErrNewerFormat)
	}
	if err := os.RemoveAll(filepath.Join(dir, storeDir)); err != nil {
		return err
	}
	return os.WriteFile(path, fmt.Appendf(nil, versionLine, formatVersion), 0o600)
}
