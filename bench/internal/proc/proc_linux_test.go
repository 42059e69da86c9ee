package proc

import (
	"net"
	"os"
	"slices"
	"testing"
)

func TestSocketsAreTracedToTheirProcess(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	addr, self := l.Addr().String(), os.Getpid()
	if got := Listeners(addr); !slices.Contains(got, self) || slices.Contains(got, os.Getppid()) {
		t.Errorf("the listeners are %v, want %d", got, self)
	}
	for want := range 3 {
		if got := Connections(self, addr); got != want {
			t.Errorf("counted %d connections, want %d", got, want)
		}
		conn, err := net.Dial("tcp", addr)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
	}
}
