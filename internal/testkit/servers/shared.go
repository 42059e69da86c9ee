package servers

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// envFile is where, within a checkout, [Up] lists its variables.
const envFile = ".services/env"

// A Result is what [Up] achieved.
type Result struct {
	// Env locates the services that are up.
	Env Env
	// Missing says, by service, why its programs could not be had.
	Missing map[string]error
}

// Up makes sure that the checkout's shared services run, detached, and lists
// them in its .services/env. It starts the named ones, or all if none is named.
// A service that is running stays as it is; one that died begins again, empty;
// one whose variable the user has set is taken from there.
func Up(ctx context.Context, checkout string, names ...string) (Result, error) {
	for _, name := range names {
		if name != pgBouncerName && !slices.ContainsFunc(catalog, func(s service) bool { return s.name == name }) {
			return Result{}, fmt.Errorf("no service is named %q", name)
		}
	}
	dir, held, err := lockCheckout(checkout)
	if err != nil {
		return Result{}, err
	}
	defer held.Close()

	var (
		wg       sync.WaitGroup
		mu       sync.Mutex
		result   = Result{Env: Env{}, Missing: map[string]error{}}
		failures []error
	)
	up := func(s service, given Env) {
		env, err := s.up(ctx, dir, given, len(names) == 0 || slices.Contains(names, s.name))
		mu.Lock()
		defer mu.Unlock()
		switch {
		case errors.Is(err, ErrUnavailable):
			result.Missing[s.name] = err
		case err != nil:
			failures = append(failures, fmt.Errorf("%s: %w", s.name, err))
		default:
			maps.Copy(result.Env, env)
		}
	}
	for _, s := range catalog {
		wg.Go(func() { up(s, nil) })
	}
	wg.Wait()
	if url := result.Env[PostgresVar]; url != "" {
		up(pgBouncerService(url), Env{PostgresVar: url})
	}

	if result.Env[CacheVar], err = cacheDir(); err != nil {
		return Result{}, err
	}
	return result, errors.Join(append(failures, result.Env.write(filepath.Join(checkout, envFile)))...)
}

// up returns the service's variables, starting it if it is wanted. One that was
// started on other values of the given variables is replaced.
func (s service) up(ctx context.Context, dir string, given Env, wanted bool) (Env, error) {
	site := Site{Dir: filepath.Join(dir, s.name), Detach: true}
	// A shell may still hold a value from an earlier .services/env. The history
	// tells it from one that the user chose.
	history := site.Dir + ".history"
	earlier, _ := os.ReadFile(history)
	ours := strings.Fields(string(earlier))
	if value := os.Getenv(s.variable); value != "" && !slices.Contains(ours, value) {
		return Env{s.variable: value}, nil
	}

	record := filepath.Join(site.Dir, "env")
	last := readEnv(record)
	current := last[s.variable] != "" && site.running()
	for name, value := range given {
		current = current && last[name] == value
	}
	if current {
		return last, nil
	}
	if !wanted {
		return nil, nil
	}
	if err := site.Remove(ctx); err != nil {
		return nil, err
	}
	env, err := s.start(ctx, site)
	if err != nil {
		return nil, errors.Join(err, site.Remove(context.WithoutCancel(ctx)))
	}
	slog.Info("started", "service", s.name, "dir", site.Dir)
	return env, errors.Join(writeFile(history, append(ours, env[s.variable])...), env.write(record))
}

// Down stops the checkout's shared services and deletes their data.
func Down(ctx context.Context, checkout string) error {
	dir, held, err := lockCheckout(checkout)
	if err != nil {
		return err
	}
	defer held.Close()

	errs := []error{Site{Dir: filepath.Join(dir, pgBouncerName)}.Remove(ctx)}
	for _, s := range catalog {
		errs = append(errs, Site{Dir: filepath.Join(dir, s.name)}.Remove(ctx))
	}
	if err := os.Remove(filepath.Join(checkout, envFile)); !errors.Is(err, fs.ErrNotExist) {
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// UseRelease makes this process and its children run another release of one
// server. It clears the variables that locate services, since a server that is
// running already would stand in for that release.
func UseRelease(name string) error {
	errs := []error{checkRelease(name), os.Setenv(ReleaseVar, name), os.Unsetenv(PgBouncerVar)}
	for _, s := range catalog {
		errs = append(errs, os.Unsetenv(s.variable))
	}
	return errors.Join(errs...)
}

// lockCheckout returns the directory of a checkout's services, and a lock on it.
// It lies in the cache, which PostgreSQL's user can enter, and is named for the
// checkout's path, so two checkouts never share a server.
func lockCheckout(checkout string) (string, *os.File, error) {
	cache, err := cacheDir()
	if err != nil {
		return "", nil, err
	}
	path, err := filepath.Abs(checkout)
	if err != nil {
		return "", nil, err
	}
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return "", nil, err
	}
	sum := sha256.Sum256([]byte(path))
	dir := filepath.Join(cache, "run", fmt.Sprintf("%x", sum[:6]))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", nil, err
	}
	held, err := lock(filepath.Join(dir, "lock"))
	return dir, held, err
}
