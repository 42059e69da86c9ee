package servers

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// CacheVar names the variable that overrides where servers are installed.
const CacheVar = "FERRY_SERVERS_DIR"

// cacheDir returns the directory that holds installed servers. Root's is not
// in its home, because PostgreSQL then runs as a user who cannot enter it.
func cacheDir() (string, error) {
	dir := os.Getenv(CacheVar)
	switch {
	case dir != "":
	case os.Geteuid() == 0:
		dir = "/var/cache/ferry-servers"
	default:
		base, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("find a cache directory; set %s: %w", CacheVar, err)
		}
		dir = filepath.Join(base, "ferry-servers")
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	return filepath.Abs(dir)
}

// lock waits for an exclusive lock on path, which closing the file releases.
func lock(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(fmt.Errorf("lock %s: %w", path, err), f.Close())
	}
	return f, nil
}

// locked reports whether some process holds the lock on path.
func locked(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_SH|syscall.LOCK_NB); err != nil {
		return errors.Is(err, syscall.EWOULDBLOCK)
	}
	// A child being forked right now shares f, so closing would not unlock it.
	_ = syscall.Flock(int(f.Fd()), syscall.LOCK_UN)
	return false
}

// installOnce returns the cache's directory for name, calling install to fill
// it unless an earlier call, in any process, finished doing so.
func installOnce(name string, install func(dir string) error) (string, error) {
	cache, err := cacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, name)
	held, err := lock(dir + ".lock")
	if err != nil {
		return "", err
	}
	defer held.Close()

	marker := filepath.Join(dir, ".installed")
	if _, err := os.Stat(marker); !errors.Is(err, fs.ErrNotExist) {
		return dir, err
	}
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	if err := install(dir); err != nil {
		return "", fmt.Errorf("install %s: %w", name, err)
	}
	return dir, os.WriteFile(marker, nil, 0o644)
}
