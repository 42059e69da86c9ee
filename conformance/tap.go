package conformance

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/ferry"
)

// The taps in this file stand between a relay and the world. They pass its
// process's barriers, and let nothing through once it is killed.
//
// A call's context is the life of the process, not the one that the relay gave.
// So what a held relay was about to do is still attempted when it is released.

var errKilled = fmt.Errorf("the check killed this relay: %w", context.Canceled)

// attempt makes a call unless the process is dead, and then, if the call has
// succeeded, passes a moment.
func attempt[R any](p *process, then moment, fn func(context.Context) (R, error)) (result R, err error) {
	if p.life.Err() != nil {
		return result, errKilled
	}
	if result, err = fn(p.life); err != nil {
		return result, err
	}
	return result, p.pass(then, nil)
}

type tappedStore struct {
	ferry.Store
	p *process
}

func (s tappedStore) Lease(_ context.Context, l ferry.Lease) ([]ferry.Lease, error) {
	p := s.p
	select {
	case p.heartbeat <- struct{}{}:
		defer p.thaw()
	case <-p.life.Done():
		return nil, errKilled
	}
	if l.Relay != "" {
		p.mu.Lock()
		p.name = l.Relay
		p.mu.Unlock()
	}
	return s.Store.Lease(p.life, l)
}

func (s tappedStore) Load(_ context.Context, lane int) (ferry.Batch, error) {
	return attempt(s.p, afterLoad, func(ctx context.Context) (ferry.Batch, error) { return s.p.ledger.load(ctx, s.Store, lane) })
}

func (s tappedStore) Claim(_ context.Context, c ferry.Claim) (ferry.Claimed, error) {
	p := s.p
	if p.life.Err() != nil || c.Landed && p.pass(beforeSettle, nil) != nil {
		return ferry.Claimed{}, errKilled
	}
	claimed, err := p.claimVia(c, func(c ferry.Claim) (ferry.Claimed, error) { return p.ledger.claim(p.life, s.Store, c) })
	err = p.pass(claimReturns, err)
	if err == nil && c.Landed {
		err = p.pass(afterSettle, nil)
	}
	if err == nil && len(claimed.Rows) > 0 {
		err = p.pass(afterClaim, nil)
	}
	return claimed, err
}

type tappedPublisher struct {
	ferry.Publisher
	p *process
}

func (pub tappedPublisher) Open(_ context.Context, outbox ferry.Meta, lane int) (ferry.Producer, error) {
	producer, err := attempt(pub.p, afterOpen, func(ctx context.Context) (ferry.Producer, error) { return pub.Publisher.Open(ctx, outbox, lane) })
	if err == nil {
		return tappedProducer{producer, pub.p}, nil
	}
	if producer != nil {
		producer.Close()
	}
	return nil, err
}

type tappedProducer struct {
	ferry.Producer
	p *process
}

func (pr tappedProducer) Fence(_ context.Context, writer string) error {
	_, err := attempt(pr.p, afterFence, func(ctx context.Context) (struct{}, error) { return struct{}{}, pr.Producer.Fence(ctx, writer) })
	return err
}

func (pr tappedProducer) Receipt(_ context.Context, writer string) (string, error) {
	return attempt(pr.p, afterReceipt, func(ctx context.Context) (string, error) { return pr.Producer.Receipt(ctx, writer) })
}

func (pr tappedProducer) Screen(_ context.Context, msgs []ferry.Message) ([]ferry.Refusal, error) {
	if i := slices.IndexFunc(msgs, func(m ferry.Message) bool { return pr.p.refuse(m) != nil }); i >= 0 {
		return []ferry.Refusal{{Index: i, Err: pr.p.refuse(msgs[i])}}, nil
	}
	return pr.Producer.Screen(pr.p.life, msgs)
}

func (pr tappedProducer) Send(_ context.Context, msgs []ferry.Message, token string) error {
	if err := pr.p.pass(beforeSend, nil); err != nil {
		return err
	}
	pr.p.sending.Add(1)
	err := pr.Producer.Send(pr.p.life, msgs, token)
	pr.p.sending.Add(-1)
	if err := pr.p.pass(sendReturns, err); err != nil {
		return err
	}
	return pr.p.pass(afterCommit, nil)
}

func (p *process) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	if p.life.Err() != nil {
		return nil, errKilled
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return tappedConn{conn, p}, nil
}

type tappedConn struct {
	net.Conn
	p *process
}

// Write gets one whole request: its size, its API key, and the rest.
func (c tappedConn) Write(request []byte) (int, error) {
	ends := c.p.sending.Load() > 0 && len(request) >= 6 && kmsg.Key(binary.BigEndian.Uint16(request[4:])) == kmsg.EndTxn
	if c.p.life.Err() != nil || ends && c.p.pass(beforeCommit, nil) != nil {
		return 0, errKilled
	}
	n, err := c.Conn.Write(request)
	if ends && err == nil {
		err = c.p.pass(duringCommit, nil)
	}
	return n, err
}
