package corpus

import (
	"encoding/json"
	"testing"
	"time"
)

var order = Order{
	ID: "0193f1c2-7b1e-7c4a-9d55-3f0a6e2b8c11", Customer: "Zoë Müller", Email: "zoe@example.com", Paid: true, Cents: 18497,
	Lines:    []Line{{"BOOK-1042", 2, 2499}, {"LAMP-77", 1, 8999}, {"MUG-3", 3, 1500}},
	Tags:     []string{"gift", "express"},
	PlacedAt: time.Date(2026, 3, 4, 5, 6, 7, 123456789, time.UTC),
}

func TestEncodingIntoAReusedBufferDoesNotAllocate(t *testing.T) {
	c, buf := OrderCodec(), make([]byte, 0, 1024)
	allocs := testing.AllocsPerRun(100, func() { buf, _ = c.Append(buf[:0], order) })
	if allocs != 0 || !json.Valid(buf) {
		t.Errorf("%v allocations for %s", allocs, buf)
	}
}

func measure(b *testing.B, name string, run func() error) {
	b.Run(name, func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			if err := run(); err != nil {
				b.Fatal(err)
			}
		}
	})
}

func BenchmarkEncode(b *testing.B) {
	c, buf := OrderCodec(), []byte(nil)
	measure(b, "generated", func() (err error) { buf, err = c.Append(buf[:0], order); return err })
	measure(b, "encoding-json", func() error { _, err := json.Marshal(&order); return err })
}

func BenchmarkDecode(b *testing.B) {
	data, err := json.Marshal(order)
	if err != nil {
		b.Fatal(err)
	}
	c := OrderCodec()
	measure(b, "generated", func() error { _, err := c.Decode(data); return err })
	measure(b, "encoding-json", func() error { return json.Unmarshal(data, new(Order)) })
}
