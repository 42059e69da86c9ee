package wire

import (
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// echo returns the address of a server that sends back what its one client sends.
func echo(t *testing.T) string {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		if conn, err := l.Accept(); err == nil {
			defer conn.Close()
			_, _ = io.Copy(conn, conn)
		}
	}()
	return l.Addr().String()
}

func exchange(conn net.Conn, request []byte) []byte {
	reply := make([]byte, must(conn.Write(request)))
	must(io.ReadFull(conn, reply))
	return reply
}

func TestEachRoundTripIsDelayedAndCounted(t *testing.T) {
	const delay, trips = 20 * time.Millisecond, 3
	w := must(To(echo(t), delay))
	defer w.Close()
	conn := must(net.Dial("tcp", w.Addrs[0]))
	defer conn.Close()
	for i := range byte(trips) {
		began := time.Now()
		if reply := exchange(conn, []byte{i}); reply[0] != i || time.Since(began) < delay {
			t.Errorf("sent %d and got %d after %v", i, reply, time.Since(began))
		}
	}
	if got := w.RoundTrips(); got != trips {
		t.Errorf("counted %d round trips, want %d", got, trips)
	}
}

func TestKafkaRepliesNameTheWire(t *testing.T) {
	brokers := []string{echo(t), echo(t)}
	w := must(ToKafka(brokers, 0))
	defer w.Close()
	conn := must(net.Dial("tcp", w.Addrs[0]))
	defer conn.Close()
	for _, version := range []int16{1, 12} { // with fixed and with varying lengths
		sent, got := kmsg.MetadataResponse{Version: version}, kmsg.MetadataResponse{Version: version}
		for _, broker := range brokers {
			sent.Brokers = append(sent.Brokers, kmsg.MetadataResponseBroker{Host: "127.0.0.1", Port: int32(netip.MustParseAddrPort(broker).Port())})
		}
		body := sent.AppendTo(nil)
		reply := exchange(conn, append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
		if err := got.ReadFrom(reply[4:]); err != nil || len(got.Brokers) != len(brokers) {
			t.Fatalf("version %d: got %v, %v", version, got.Brokers, err)
		}
		for i, broker := range got.Brokers {
			if addr := netip.AddrPortFrom(netip.MustParseAddr(broker.Host), uint16(broker.Port)); addr.String() != w.Addrs[i] {
				t.Errorf("version %d: broker %d is at %v, want %s", version, i, addr, w.Addrs[i])
			}
		}
	}
}
