// Package faultproxy stands between Kafka clients and their brokers and makes
// the network fail at chosen points. It reads Kafka's frames, so it works on
// plaintext connections only.
//
// A client in the same process dials through it:
//
//	proxy := faultproxy.New()
//	defer proxy.Close()
//	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.Dialer(proxy.Dial))
//	lost := proxy.DropReply(kmsg.EndTxn)
//
// Any other client takes the addresses from [Proxy.Listen] as its brokers.
// Neither needs a change to the brokers' advertised listeners.
package faultproxy

import (
	"context"
	"errors"
	"net"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// ErrBlackout is what [Proxy.Dial] fails with, inside a [net.OpError], during a
// blackout.
var ErrBlackout = errors.New("faultproxy: blackout")

// A Proxy relays connections until it is told to disturb them. It is safe for
// concurrent use.
type Proxy struct {
	ctx   context.Context
	close context.CancelFunc
	wg    sync.WaitGroup

	mu        sync.Mutex
	links     map[*link]struct{}
	listeners map[string]net.Listener // by the broker's address
	armed     []*Fault
	aim       func(kmsg.Request) bool
	counts    map[kmsg.Key]int
	blackouts int
	stalls    map[chan struct{}]struct{}
}

// New returns a proxy that disturbs nothing yet.
func New() *Proxy {
	p := &Proxy{
		links:     map[*link]struct{}{},
		listeners: map[string]net.Listener{},
		counts:    map[kmsg.Key]int{},
		stalls:    map[chan struct{}]struct{}{},
	}
	p.ctx, p.close = context.WithCancel(context.Background())
	return p
}

// Close ends all connections and listeners, and drops whatever is held.
func (p *Proxy) Close() {
	p.mu.Lock()
	p.close()
	for _, l := range p.listeners {
		_ = l.Close()
	}
	p.mu.Unlock()
	p.wg.Wait()
}

// Dial connects to the broker at addr through the proxy. It suits kgo.Dialer.
func (p *Proxy) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	near, far := net.Pipe()
	if err := p.connect(ctx, far, addr, false); err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Err: err}
	}
	return near, nil
}

// connect joins client to the broker at addr, or closes it.
func (p *Proxy) connect(ctx context.Context, client net.Conn, addr string, rewrite bool) error {
	broker, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return errors.Join(err, client.Close())
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.ctx.Err() != nil:
		return errors.Join(net.ErrClosed, client.Close(), broker.Close())
	case p.blackouts > 0:
		return errors.Join(ErrBlackout, client.Close(), broker.Close())
	}
	l := &link{proxy: p, client: client, broker: broker, rewrite: rewrite, pending: map[int32]request{}}
	p.links[l] = struct{}{}
	p.wg.Go(func() {
		l.run()
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.links, l)
	})
	return nil
}

// Cut disconnects every client, and returns how many connections it closed.
// A held request can still be released afterwards.
func (p *Proxy) Cut() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		_ = l.client.Close()
	}
	return len(p.links)
}

// Blackout disconnects every client and refuses new ones until restore is
// called. To a client the brokers seem down.
func (p *Proxy) Blackout() (restore func()) {
	p.mu.Lock()
	p.blackouts++
	p.mu.Unlock()
	p.Cut()
	return sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.blackouts--
	})
}

// Stall keeps connections open but passes nothing on until resume is called. To
// a client the brokers seem frozen.
func (p *Proxy) Stall() (resume func()) {
	over := make(chan struct{})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stalls[over] = struct{}{}
	return sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.stalls, over)
		close(over)
	})
}

// stall returns a channel that a current stall closes when it ends, or nil.
func (p *Proxy) stall() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	for over := range p.stalls {
		return over
	}
	return nil
}

// Count returns how many requests with that key clients have sent.
func (p *Proxy) Count(key kmsg.Key) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.counts[key]
}
