package storetest

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync/atomic"
	"testing"
)

// A Network dials connections that can lose a reply. The zero value is ready
// for use.
type Network struct {
	marker atomic.Pointer[string]
}

// LoseReply calls fn. The first request that contains marker meanwhile reaches
// the server, and its connection breaks when the reply arrives.
func (n *Network) LoseReply(t testing.TB, marker string, fn func()) {
	t.Helper()
	n.marker.Store(&marker)
	fn()
	if n.marker.Swap(nil) != nil {
		t.Fatalf("no request contained %q", marker)
	}
}

// DialContext is that of [net.Dialer].
func (n *Network) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return &lossyConn{Conn: conn, network: n}, nil
}

type lossyConn struct {
	net.Conn
	network *Network
	doomed  atomic.Bool
}

func (c *lossyConn) Write(b []byte) (int, error) {
	if marker := c.network.marker.Load(); marker != nil && bytes.Contains(b, []byte(*marker)) && c.network.marker.CompareAndSwap(marker, nil) {
		c.doomed.Store(true)
	}
	return c.Conn.Write(b)
}

func (c *lossyConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if c.doomed.Load() {
		_ = c.Close() // the reader gets io.EOF either way
		return 0, io.EOF
	}
	return n, err
}
