package storetest

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

// A Sink stands in for Kafka where only the store is under test. It takes every
// batch whole, and keeps receipts. The zero value is ready for use.
type Sink struct {
	mu       sync.Mutex
	messages []ferry.Message
	receipts map[string]string // by writer
}

// Relay returns a relay from s to the sink.
func (k *Sink) Relay(t testing.TB, s ferry.Store, cfg ferry.RelayConfig) *ferry.Relay {
	t.Helper()
	cfg.Logger = slog.New(slog.DiscardHandler)
	relay, err := ferry.NewRelay(s, publisher{k}, cfg)
	Check(t, err)
	return relay
}

// Run runs a relay until the test ends.
func (k *Sink) Run(t testing.TB, s ferry.Store, cfg ferry.RelayConfig) {
	t.Helper()
	relay, done := k.Relay(t, s, cfg), make(chan error)
	go func() { done <- relay.Run(t.Context()) }()
	t.Cleanup(func() { Check(t, <-done) })
}

// Drain runs a relay until nothing is pending.
func (k *Sink) Drain(t testing.TB, s ferry.Store) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
	defer cancel()
	Check(t, k.Relay(t, s, ferry.RelayConfig{}).Drain(ctx))
}

// Messages returns what has arrived for a topic, in order.
func (k *Sink) Messages(topic string) []ferry.Message {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(k.messages), func(m ferry.Message) bool { return m.Topic != topic })
}

// Await waits for as many of the [Rows] as there are ids, and ends the test
// unless they are exactly those.
func (k *Sink) Await(t testing.TB, ids ...string) {
	t.Helper()
	testkit.Eventually(t, "the events arrive", func() bool { return len(k.Messages("t")) >= len(ids) })
	k.want(t, "t", ids...)
}

func (k *Sink) want(t testing.TB, topic string, ids ...string) {
	t.Helper()
	var got []string
	for _, m := range k.Messages(topic) {
		got = append(got, m.ID)
	}
	if !slices.Equal(got, ids) {
		t.Fatalf("the topic %q got %q, want %q", topic, got, ids)
	}
}

type publisher struct{ *Sink }

func (publisher) Prepare(context.Context, ferry.Meta) error { return nil }

func (publisher) Writable(context.Context, string) error { return nil }

func (p publisher) Open(_ context.Context, _ ferry.Meta, lane int) (ferry.Producer, error) {
	return producer{p.Sink, fmt.Sprint("sink-", lane)}, nil
}

type producer struct {
	*Sink
	writer string
}

func (p producer) Writer() string { return p.writer }

func (producer) Fence(context.Context, string) error { return nil }

func (producer) Screen(context.Context, []ferry.Message) ([]ferry.Refusal, error) { return nil, nil }

func (producer) Close() {}

func (p producer) Receipt(_ context.Context, writer string) (string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.receipts[writer], nil
}

func (p producer) Send(_ context.Context, msgs []ferry.Message, token string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.receipts == nil {
		p.receipts = map[string]string{}
	}
	p.messages, p.receipts[p.writer] = append(p.messages, msgs...), token
	return nil
}
