package postgres_test

import (
	"bytes"
	"context"
	"net"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgxpool"
)

// A wire counts a pool's requests, and can stop it in the middle of one as if
// its process had been frozen.
type wire struct {
	requests atomic.Int64
	next     atomic.Pointer[freeze]
}

// A freeze sends all but the last bytes of a request, and then waits for thaw.
type freeze struct {
	withhold     int
	text         []byte // that the request must have
	frozen, thaw chan struct{}
}

func (w *wire) attach(cfg *pgxpool.Config) {
	dial := cfg.ConnConfig.DialFunc
	cfg.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false }
	cfg.ConnConfig.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return &wireConn{Conn: conn, wire: w}, nil
	}
}

func (w *wire) count(fn func()) int64 {
	before := w.requests.Load()
	fn()
	return w.requests.Load() - before
}

func (w *wire) freezeNext(withhold int) *freeze {
	return w.freezeAt("", withhold)
}

func (w *wire) freezeAt(text string, withhold int) *freeze {
	f := &freeze{withhold, []byte(text), make(chan struct{}), make(chan struct{})}
	w.next.Store(f)
	return f
}

type wireConn struct {
	net.Conn
	wire   *wire
	freeze atomic.Pointer[freeze]
}

func (c *wireConn) Write(b []byte) (int, error) {
	c.wire.requests.Add(1)
	f := c.wire.next.Load()
	if f == nil || !bytes.Contains(b, f.text) || !c.wire.next.CompareAndSwap(f, nil) {
		return c.Conn.Write(b)
	}
	c.freeze.Store(f)
	n, err := c.Conn.Write(b[:len(b)-f.withhold])
	close(f.frozen)
	<-f.thaw
	if err != nil {
		return n, err
	}
	rest, err := c.Conn.Write(b[n:])
	return n + rest, err
}

// Read freezes too, since pgx reads in the background during a slow write.
func (c *wireConn) Read(b []byte) (int, error) {
	if f := c.freeze.Load(); f != nil {
		<-f.thaw
	}
	return c.Conn.Read(b)
}
