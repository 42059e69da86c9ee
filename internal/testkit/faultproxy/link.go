package faultproxy

import (
	"context"
	"net"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A link is one client connection and its twin to the broker.
type link struct {
	proxy          *Proxy
	client, broker net.Conn
	// rewrite makes replies name the proxy's listeners in place of the brokers.
	rewrite bool

	mu      sync.Mutex
	pending map[int32]request // by correlation id
}

type request struct {
	key     kmsg.Key
	version int16
	fault   *Fault
}

func (l *link) run() {
	ctx, cancel := context.WithCancel(l.proxy.ctx)
	var wg sync.WaitGroup
	wg.Go(func() { defer cancel(); l.forwardRequests(ctx) })
	wg.Go(func() { defer cancel(); l.forwardReplies(ctx) })
	<-ctx.Done()
	_, _ = l.client.Close(), l.broker.Close()
	wg.Wait()
	for _, r := range l.pending {
		if r.fault != nil {
			close(r.fault.done)
		}
	}
}

func (l *link) forwardRequests(ctx context.Context) {
	for {
		frame, err := readFrame(l.client, requestHeaderSize)
		if err != nil {
			return
		}
		key, version, id := requestHeader(frame)
		f := l.proxy.take(frame)
		l.mu.Lock()
		l.pending[id] = request{key, version, f}
		l.mu.Unlock()

		if f.is(dropRequest) || f.is(holdRequest) {
			l.strike(f)
			if f.is(dropRequest) || !wait(ctx, f.release) {
				return
			}
		}
		if !l.flowing(ctx) {
			return
		}
		if _, err := l.broker.Write(frame); err != nil {
			return
		}
		// Reading on could find the client gone, and hang up before the broker acts.
		if f != nil && !wait(ctx, f.done) {
			return
		}
	}
}

func (l *link) forwardReplies(ctx context.Context) {
	for {
		frame, err := readFrame(l.broker, replyHeaderSize)
		if err != nil {
			return
		}
		id := replyID(frame)
		l.mu.Lock()
		r := l.pending[id]
		delete(l.pending, id)
		l.mu.Unlock()

		if f := r.fault; f != nil {
			f.reply, _ = decodeReply(frame, r)
			if f.is(dropReply) || f.is(holdReply) {
				l.strike(f)
			}
			close(f.done)
			if f.is(dropReply) || f.is(holdReply) && !wait(ctx, f.release) {
				return
			}
		}
		if l.rewrite {
			if frame, err = l.proxy.rewriteBrokers(frame, r); err != nil {
				return
			}
		}
		if !l.flowing(ctx) {
			return
		}
		// A client that has gone must not end the link: a request may be held.
		_, _ = l.client.Write(frame)
	}
}

func (l *link) strike(f *Fault) {
	f.link = l
	close(f.hit)
}

// flowing waits until no stall is on, and reports whether the link still lives.
func (l *link) flowing(ctx context.Context) bool {
	for over := l.proxy.stall(); over != nil; over = l.proxy.stall() {
		if !wait(ctx, over) {
			return false
		}
	}
	return true
}

func wait(ctx context.Context, c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	case <-ctx.Done():
		return false
	}
}
