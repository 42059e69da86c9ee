package kafka_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"slices"
	"testing"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

func TestRelaysCopyIsMadeToFit(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, cfg kafka.Config) {
		r := newRig(t, testkit.Brokers(t), 2)
		small := testkit.Topic(t, r.brokers, 1, "max.message.bytes=20000")
		keyed := testkit.Topic(t, r.brokers, 1, "cleanup.policy=compact")
		dead := testkit.Topic(t, r.brokers, 1, "max.message.bytes=4096", "cleanup.policy=compact")
		of := func(n int) []byte { return bytes.Repeat([]byte("x"), n) }
		padding := []ferry.Header{{Key: "padding", Value: of(4000)}}
		testkit.Must(t, ferry.New(r.store, codec.Bytes(), ferry.Route[[]byte]{}).EnqueueEvents(t.Context(), r.store.NoTx(), []ferry.Event[[]byte]{
			{ID: "a", Topic: keyed, Value: of(10)},
			{ID: "b", Topic: keyed, Value: of(5000)},
			{ID: "c", Topic: small, Key: of(1), Value: of(30000), Headers: padding},
			{ID: "d", Topic: small, Key: of(4000), Value: of(30000)},
			{ID: "e", Topic: small, Key: of(1), Value: of(30000)}, // its copy follows that of c
			{ID: "own", Topic: dead, Key: of(2), Value: of(5000)}, // no copy, so it is never shortened
		}...))
		testkit.Drain(t, r.store, r.publisher(cfg), ferry.RelayConfig{DeadLetterTopic: dead, SkipDead: true, Logger: slog.New(slog.DiscardHandler)})

		var got []string
		for _, record := range testkit.ReadCommitted(t, r.brokers, dead) {
			headers := map[string][]byte{}
			for _, h := range record.Headers {
				headers[h.Key] = h.Value
			}
			got = append(got, fmt.Sprintf("%s: key %s, %d bytes, without %s", headers["ferry-dead-id"], record.Key, len(record.Value), headers["ferry-dead-omitted"]))
		}
		slices.Sort(got)
		if want := []string{
			"a: key a, 10 bytes, without key",
			"b: key b, 0 bytes, without value,key",
			"c: key x, 0 bytes, without value,headers",
			"d: key d, 0 bytes, without value,key",
			"e: key x, 0 bytes, without value",
		}; !slices.Equal(got, want) {
			t.Errorf("the copies are %q, not %q", got, want)
		}
		if status := testkit.Status(t, r.store); status.Dead != 6 || status.Held != 0 {
			t.Errorf("%d letters are dead and %d held; want the 6 events alone", status.Dead, status.Held)
		}
	})
}
