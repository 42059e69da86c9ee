package testkit

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ferry-outbox/ferry-go/ferry"
)

// NewRelay returns a relay that by default logs nothing.
func NewRelay(t testing.TB, store ferry.Store, pub ferry.Publisher, cfg ferry.RelayConfig) *ferry.Relay {
	t.Helper()
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	relay, err := ferry.NewRelay(store, pub, cfg)
	Must(t, err)
	return relay
}

// Run runs a relay until stop is called or the test ends. It must not fail.
func Run(t testing.TB, relay *ferry.Relay) (stop func()) {
	task := Go(t, relay.Run)
	stop = func() { Must(t, task.Stop()) }
	t.Cleanup(stop)
	return stop
}

// Drain runs a relay until nothing is pending.
func Drain(t testing.TB, store ferry.Store, pub ferry.Publisher, cfg ferry.RelayConfig) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	Must(t, NewRelay(t, store, pub, cfg).Drain(ctx))
}

// Status returns an outbox's status.
func Status(t testing.TB, store ferry.Store) ferry.Status {
	t.Helper()
	status, err := ferry.ReadStatus(t.Context(), store)
	Must(t, err)
	return status
}

// ExpireLeases cuts the leases of the relays whose names have the prefix down to
// a millisecond, and reports whether there was one. With it a test gives relays
// a long lease, and yet need not wait when they fall silent.
func ExpireLeases(t testing.TB, store ferry.Store, prefix string) (found bool) {
	t.Helper()
	leases, err := store.Lease(t.Context(), ferry.Lease{})
	Must(t, err)
	for _, lease := range leases {
		if strings.HasPrefix(lease.Relay, prefix) {
			lease.TTL, found = time.Millisecond, true
			_, err := store.Lease(t.Context(), lease)
			Must(t, err)
		}
	}
	return found
}

// Want ends the test unless a topic has exactly those ids, in that order.
func (p *Publisher) Want(t testing.TB, topic string, ids ...string) {
	t.Helper()
	var got []string
	for _, m := range p.Messages(topic) {
		got = append(got, m.ID)
	}
	if !slices.Equal(got, ids) {
		t.Fatalf("the topic %q has %q, want %q", topic, got, ids)
	}
}

// Await is [Publisher.Want] once as many messages have landed as there are ids.
func (p *Publisher) Await(t testing.TB, topic string, ids ...string) {
	t.Helper()
	Eventually(t, "the events arrive", func() bool { return len(p.Messages(topic)) >= len(ids) })
	p.Want(t, topic, ids...)
}
