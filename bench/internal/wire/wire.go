// Package wire stands between a relay and its servers, to add a network's delay
// and to count round trips.
package wire

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

// A Wire leads to some servers, from addresses of its own on loopback.
type Wire struct {
	// Addrs has the address that leads to each server.
	Addrs []string

	oneWay     time.Duration
	swaps      [][2][]byte // a broker's address as Kafka encodes it, and the wire's
	roundTrips atomic.Int64
	stop       context.CancelFunc
	wg         sync.WaitGroup
}

// To returns a wire to one server, which adds delay to each round trip: half on
// the way there and half on the way back.
func To(server string, delay time.Duration) (*Wire, error) {
	return open([]string{server}, delay, false)
}

// ToKafka is [To] for all the brokers of a cluster, named as they advertise
// themselves. Its replies name the wire in their place, so clients stay on it.
func ToKafka(brokers []string, delay time.Duration) (*Wire, error) {
	return open(brokers, delay, true)
}

func open(servers []string, delay time.Duration, kafka bool) (*Wire, error) {
	ctx, stop := context.WithCancel(context.Background())
	w := &Wire{oneWay: delay / 2, stop: stop}
	var listeners []net.Listener
	for _, server := range servers {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			stop()
			return nil, err
		}
		context.AfterFunc(ctx, func() { _ = l.Close() })
		listeners, w.Addrs = append(listeners, l), append(w.Addrs, l.Addr().String())
		if !kafka {
			continue
		}
		theirs, ours := encodeBroker(server), encodeBroker(l.Addr().String())
		if len(theirs) != len(ours) {
			stop()
			return nil, fmt.Errorf("a delay needs brokers on 127.0.0.1, not %s", server)
		}
		w.swaps = append(w.swaps, [2][]byte{theirs, ours})
	}
	for i, l := range listeners {
		w.wg.Go(func() {
			for client, err := l.Accept(); err == nil; client, err = l.Accept() {
				w.wg.Go(func() { w.join(ctx, client, servers[i]) })
			}
		})
	}
	return w, nil
}

// encodeBroker returns the bytes that name a broker in every kind of reply. No
// event has them, since events are text.
func encodeBroker(addr string) []byte {
	parsed, _ := netip.ParseAddrPort(addr)
	return binary.BigEndian.AppendUint32([]byte(parsed.Addr().String()), uint32(parsed.Port()))
}

// Close ends the wire's connections.
func (w *Wire) Close() {
	w.stop()
	w.wg.Wait()
}

// RoundTrips returns how often a server has begun to answer. Requests that are
// sent together count once.
func (w *Wire) RoundTrips() int { return int(w.roundTrips.Load()) }

func (w *Wire) join(ctx context.Context, client net.Conn, addr string) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _, _ = client.Close(), server.Close() })()

	var asked atomic.Bool
	requests, replies := chunks(client), chunks(server)
	if w.swaps != nil {
		replies = w.kafkaReplies(server)
	}
	var wg sync.WaitGroup
	wg.Go(func() { w.carry(server, requests, func() { asked.Store(true) }) })
	w.carry(client, replies, func() {
		if asked.Swap(false) {
			w.roundTrips.Add(1)
		}
	})
	wg.Wait()
}

// carry writes what it reads, each piece when its own delay is over, so pieces
// overlap as they do on a network. It closes the connection at the end.
func (w *Wire) carry(to net.Conn, read func() ([]byte, error), note func()) {
	type piece struct {
		data []byte
		due  time.Time
	}
	pieces := make(chan piece, 1024)
	w.wg.Go(func() {
		defer close(pieces)
		for data, err := read(); err == nil; data, err = read() {
			note()
			pieces <- piece{data, time.Now().Add(w.oneWay)}
		}
	})
	defer to.Close()
	clock := newClock()
	defer clock.close()
	for p := range pieces {
		clock.sleepUntil(p.due)
		_, _ = to.Write(p.data) // if that end has gone, the other direction closes this one
	}
}

func chunks(from net.Conn) func() ([]byte, error) {
	buffer := make([]byte, 64<<10)
	return func() ([]byte, error) {
		n, err := from.Read(buffer)
		return bytes.Clone(buffer[:n]), err
	}
}

// kafkaReplies reads whole replies, so that no address is cut in two.
func (w *Wire) kafkaReplies(from net.Conn) func() ([]byte, error) {
	return func() ([]byte, error) {
		size := make([]byte, 4)
		if _, err := io.ReadFull(from, size); err != nil {
			return nil, err
		}
		reply := append(size, make([]byte, binary.BigEndian.Uint32(size))...)
		_, err := io.ReadFull(from, reply[len(size):])
		for _, swap := range w.swaps {
			reply = bytes.ReplaceAll(reply, swap[0], swap[1])
		}
		return reply, err
	}
}
