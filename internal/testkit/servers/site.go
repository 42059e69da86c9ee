package servers

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
)

const loopback = "127.0.0.1"

// A Site is a directory in which servers keep their data and logs. When one of
// its methods fails, servers may be left running: call [Site.Remove].
type Site struct {
	Dir string
	// Detach lets the servers outlive this process.
	Detach bool
}

// Remove kills the site's servers and deletes their data.
func (s Site) Remove(ctx context.Context) error {
	for _, dir := range s.serverDirs() {
		if err := end(ctx, dir, syscall.SIGKILL); err != nil {
			return err
		}
	}
	return os.RemoveAll(s.Dir)
}

// running reports whether the site has servers, and all are alive.
func (s Site) running() bool {
	dirs := s.serverDirs()
	for _, dir := range dirs {
		if !alive(dir) {
			return false
		}
	}
	return len(dirs) > 0
}

func (s Site) serverDirs() []string {
	var dirs []string
	entries, _ := os.ReadDir(s.Dir)
	for _, e := range entries {
		dir := filepath.Join(s.Dir, e.Name())
		if _, err := os.Stat(filepath.Join(dir, pidFile)); e.IsDir() && !errors.Is(err, fs.ErrNotExist) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// process makes the directory and picks the address of a new server.
func (s Site) process(name string) (*Process, error) {
	addr, err := FreeAddr()
	if err != nil {
		return nil, err
	}
	p := &Process{Addr: addr, dir: filepath.Join(s.Dir, name), detach: s.Detach, shutdown: syscall.SIGTERM}
	return p, os.MkdirAll(p.dir, 0o755)
}

// dropRoot arranges for p to run as "nobody" if it would run as root.
func (p *Process) dropRoot() error {
	if os.Geteuid() != 0 {
		return nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return fmt.Errorf("find a user other than root: %w", err)
	}
	uid, uidErr := strconv.Atoi(nobody.Uid)
	gid, gidErr := strconv.Atoi(nobody.Gid)
	if err := errors.Join(uidErr, gidErr); err != nil {
		return err
	}
	p.user = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return errors.Join(os.Chmod(filepath.Dir(p.dir), 0o755), os.Chown(p.dir, uid, gid))
}

var handedOut sync.Map

// FreeAddr returns an unused loopback address. Its port lies below the
// ephemeral range, so no outgoing connection takes it while a server restarts.
func FreeAddr() (string, error) {
	const first, count = 20000, 7000
	var err error
	for range 200 {
		addr := net.JoinHostPort(loopback, strconv.Itoa(first+rand.IntN(count)))
		if _, used := handedOut.LoadOrStore(addr, true); used {
			continue
		}
		if err = probe(addr); err == nil {
			return addr, nil
		}
	}
	return "", fmt.Errorf("find a free port: %w", err)
}

func probe(addr string) error {
	l, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	return l.Close()
}

func port(addr string) string {
	_, p, _ := net.SplitHostPort(addr)
	return p
}

// dial connects to addr, with ctx's deadline on the whole conversation.
func dial(ctx context.Context, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	if deadline, ok := ctx.Deadline(); ok {
		_ = conn.SetDeadline(deadline)
	}
	return conn, nil
}

// accepts checks that something listens on addr.
func accepts(ctx context.Context, addr string) error {
	conn, err := dial(ctx, addr)
	if err != nil {
		return err
	}
	return conn.Close()
}

// Addrs returns the address of each server.
func Addrs(nodes []*Process) []string {
	addrs := make([]string, len(nodes))
	for i, p := range nodes {
		addrs[i] = p.Addr
	}
	return addrs
}
