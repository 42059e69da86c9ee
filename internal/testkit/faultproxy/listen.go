package faultproxy

import (
	"errors"
	"net"
	"net/netip"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Listen returns, for each broker, a loopback address that leads to it. The
// proxy puts such addresses in metadata, coordinator and produce replies, so a
// producer that starts from one never gets around the proxy.
func (p *Proxy) Listen(brokers ...string) ([]string, error) {
	addrs := make([]string, len(brokers))
	for i, broker := range brokers {
		addr, err := p.front(broker)
		if err != nil {
			return nil, err
		}
		addrs[i] = addr.String()
	}
	return addrs, nil
}

// front returns the address of the listener for a broker, opening it if need be.
func (p *Proxy) front(broker string) (netip.AddrPort, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return netip.AddrPort{}, net.ErrClosed
	}
	l, ok := p.listeners[broker]
	if !ok {
		var err error
		if l, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			return netip.AddrPort{}, err
		}
		p.listeners[broker] = l
		p.wg.Go(func() {
			for client, err := l.Accept(); err == nil; client, err = l.Accept() {
				_ = p.connect(p.ctx, client, broker, true) // the client sees its connection close
			}
		})
	}
	return netip.ParseAddrPort(l.Addr().String())
}

// rewriteBrokers returns the frame with the proxy's addresses for the brokers'.
func (p *Proxy) rewriteBrokers(frame []byte, to request) ([]byte, error) {
	if to.key != kmsg.Metadata && to.key != kmsg.FindCoordinator && to.key != kmsg.Produce {
		return frame, nil
	}
	reply, err := decodeReply(frame, to)
	if err != nil {
		return nil, err
	}
	swap := func(host *string, port *int32) {
		if *port <= 0 {
			return // an error stands in place of an address
		}
		addr, frontErr := p.front(net.JoinHostPort(*host, strconv.Itoa(int(*port))))
		*host, *port, err = addr.Addr().String(), int32(addr.Port()), errors.Join(err, frontErr)
	}
	switch r := reply.(type) {
	case *kmsg.MetadataResponse:
		for i := range r.Brokers {
			swap(&r.Brokers[i].Host, &r.Brokers[i].Port)
		}
	case *kmsg.ProduceResponse:
		for i := range r.Brokers {
			swap(&r.Brokers[i].Host, &r.Brokers[i].Port)
		}
	case *kmsg.FindCoordinatorResponse:
		swap(&r.Host, &r.Port)
		for i := range r.Coordinators {
			swap(&r.Coordinators[i].Host, &r.Coordinators[i].Port)
		}
	}
	return encodeReply(replyID(frame), reply), err
}
