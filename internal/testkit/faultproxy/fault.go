package faultproxy

import (
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type action int

const (
	dropRequest action = iota + 1
	dropReply
	holdRequest
	holdReply
)

// A Fault befalls one request: the next with its key, on any connection.
// Faults for the same key take successive requests.
type Fault struct {
	proxy   *Proxy
	key     kmsg.Key
	action  action
	hit     chan struct{}
	release chan struct{}
	once    sync.Once

	// link is set before hit is closed, and reply before done is.
	link  *link
	done  chan struct{}
	reply kmsg.Response
}

// DropRequest loses the next request with that key and disconnects its client.
// The broker never sees it.
func (p *Proxy) DropRequest(key kmsg.Key) *Fault { return p.arm(key, dropRequest) }

// DropReply lets the broker carry out the next request with that key, then
// loses the reply and disconnects the client.
func (p *Proxy) DropReply(key kmsg.Key) *Fault { return p.arm(key, dropReply) }

// Hold keeps the next request with that key from the broker until
// [Fault.Release]. It is delivered then even if its client has long gone.
func (p *Proxy) Hold(key kmsg.Key) *Fault { return p.arm(key, holdRequest) }

// HoldReply lets the broker carry out the next request with that key, and keeps
// the reply from the client until [Fault.Release].
func (p *Proxy) HoldReply(key kmsg.Key) *Fault { return p.arm(key, holdReply) }

func (p *Proxy) arm(key kmsg.Key, a action) *Fault {
	f := &Fault{
		proxy: p, key: key, action: a,
		hit: make(chan struct{}), release: make(chan struct{}), done: make(chan struct{}),
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.armed = append(p.armed, f)
	return f
}

// Aim shows every request to target, one at a time, and spares from faults those
// for which it returns false. target must not call the proxy.
func (p *Proxy) Aim(target func(kmsg.Request) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.aim = target
}

// take counts a request and returns the fault that befalls it, if any.
func (p *Proxy) take(frame []byte) *Fault {
	key, _, _ := requestHeader(frame)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.counts[key]++
	if p.aim != nil {
		if request, err := decodeRequest(frame); err != nil || !p.aim(request) {
			return nil
		}
	}
	i := slices.IndexFunc(p.armed, func(f *Fault) bool { return f.key == key })
	if i < 0 {
		return nil
	}
	f := p.armed[i]
	p.armed = slices.Delete(p.armed, i, i+1)
	return f
}

// Key is that of the request that the fault is for.
func (f *Fault) Key() kmsg.Key { return f.key }

// Hit is closed once the proxy has dropped or is holding the request or reply.
func (f *Fault) Hit() <-chan struct{} { return f.hit }

// Happened reports whether [Fault.Hit] is closed.
func (f *Fault) Happened() bool {
	select {
	case <-f.hit:
		return true
	default:
		return false
	}
}

// CutClient disconnects the client that the fault has hit, which makes it send
// its request again. Before the hit it does nothing.
func (f *Fault) CutClient() {
	if f.Happened() {
		_ = f.link.client.Close()
	}
}

// Release passes on what is held. It disarms a fault that has met no request.
func (f *Fault) Release() {
	f.once.Do(func() {
		close(f.release)
		p := f.proxy
		p.mu.Lock()
		defer p.mu.Unlock()
		if i := slices.Index(p.armed, f); i >= 0 {
			p.armed = slices.Delete(p.armed, i, i+1)
			close(f.done)
		}
	})
}

// Reply waits for the broker's answer to the request, whether or not the client
// got it. It returns nil if there will be none.
func (f *Fault) Reply() kmsg.Response {
	select {
	case <-f.done:
		return f.reply
	case <-f.proxy.ctx.Done():
		return nil
	}
}

func (f *Fault) is(a action) bool { return f != nil && f.action == a }
