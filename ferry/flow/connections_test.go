package flow

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

// A census counts a flow's connections.
type census struct{ opened testkit.Log[*countedConn] }

type countedConn struct {
	net.Conn
	used, fetches atomic.Bool
}

func (c *countedConn) Write(b []byte) (int, error) {
	c.used.Store(true)
	if kmsg.Key(binary.BigEndian.Uint16(b[4:])) == kmsg.Fetch { // the key follows the request's length
		c.fetches.Store(true)
	}
	return c.Conn.Write(b)
}

func (c *census) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	counted := &countedConn{Conn: conn}
	c.opened.Add(counted)
	return counted, nil
}

// used counts the connections that carry a request during work. Those are the
// ones that a flow holds, since the client closes the others once they are idle.
func (c *census) used(work func()) int {
	for _, conn := range c.opened.All() {
		conn.used.Store(false)
	}
	work()
	return len(slices.DeleteFunc(c.opened.All(), func(conn *countedConn) bool { return !conn.used.Load() }))
}

func TestConnectionsAreFew(t *testing.T) {
	t.Parallel()
	const partitions, seeds = 24, 3
	for brokers, most := range map[int]struct{ opened, notForFetches int }{3: {220, 146}, 24: {550, 480}} {
		t.Run(fmt.Sprint(brokers, " brokers"), func(t *testing.T) {
			t.Parallel()
			fake := kfake.MustCluster(kfake.NumBrokers(brokers))
			t.Cleanup(fake.Close)
			r, c := newRig(t, fake.ListenAddrs()[:seeds], partitions), new(census)
			r.cluster = &kafka.Cluster{Brokers: r.brokers, Options: []kgo.Opt{kgo.Dialer(c.dial)}}
			a := r.start(concat(), Config{FlushCount: 1})
			flushAll := func(times int) {
				for range times {
					before := len(a.flushes.All())
					for p := range int32(partitions) {
						r.write(p, fmt.Sprint("k", p, "=1"))
					}
					a.flushes.Await(r, before+partitions)
				}
			}
			atMost := func(what string, got, most int) {
				if t.Logf("%s: %d connections", what, got); got > most || got < partitions {
					t.Errorf("%s: want %d to %d", what, partitions, most)
				}
			}
			members := brokers + seeds + 1

			flushAll(1)
			atMost("opened", len(c.opened.All()), most.opened)
			others := slices.DeleteFunc(c.opened.All(), func(conn *countedConn) bool { return conn.fetches.Load() })
			atMost("opened, apart from those for fetches, which vary with the leaders", len(others), most.notForFetches)
			atMost("held at work", c.used(func() { flushAll(8) }), 4*partitions+members)

			// The span has a fetch by every partition, and the time at which it would look at its topics.
			// It does look if a loaded machine makes the member late, hence the further tries.
			resting := 0
			for range 3 {
				if resting = c.used(func() { time.Sleep(idleCheck + 2*time.Second) }); resting >= partitions && resting <= partitions+members {
					break
				}
			}
			atMost("held at rest", resting, partitions+members)
		})
	}
}

func TestFlushAsksAnyBrokerIfItsCoordinatorDoesNotDescribeTheTopics(t *testing.T) {
	t.Parallel()
	fake := kfake.MustCluster(kfake.NumBrokers(1))
	t.Cleanup(fake.Close)
	r := newRig(t, fake.ListenAddrs(), 1)
	var dropped atomic.Int32
	a := r.start(concat(func(context.Context, *textEntry, string) error {
		// The member's own look can meet this too, but not at every flush.
		fake.ControlKey(kmsg.Metadata.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
			dropped.Add(1)
			return nil, net.ErrClosed, true
		})
		return nil
	}), Config{FlushCount: 1})
	for i := range 3 {
		r.write(0, "1")
		a.flushes.Await(r, i+1)
	}
	r.equal("requests dropped, and recoveries", fmt.Sprint(dropped.Load(), len(a.recoveries.All())), "3 1")
}
