package ferry_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/stores/memory"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Errorf("the error is %v; want %q that says %q", err, kind, text)
	}
}

func newStore(t testing.TB, lanes int) *memory.Store {
	store, err := memory.New("test", memory.Config{Lanes: lanes})
	must(t, err)
	return store
}

// write enqueues events that are written as "key:value", with that as their id.
func write(t testing.TB, store *memory.Store, events ...string) {
	t.Helper()
	f := ferry.New(store, codec.Bytes(), ferry.Route[[]byte]{Topic: "events"})
	for _, e := range events {
		key, value, _ := strings.Cut(e, ":")
		must(t, f.EnqueueEvents(t.Context(), store.NoTx(), ferry.Event[[]byte]{ID: e, Key: []byte(key), Value: []byte(value)}))
	}
}

func status(t testing.TB, store ferry.Store) ferry.Status {
	t.Helper()
	s, err := ferry.ReadStatus(t.Context(), store)
	must(t, err)
	return s
}

// A fakeKafka is an idempotent publisher. Until it is mended, it screens out
// the value "large" and fails each batch that has the value "invalid".
type fakeKafka struct {
	mu      sync.Mutex
	mended  bool
	down    error
	batches [][]ferry.Message
	opens   []time.Time
}

func (k *fakeKafka) set(change func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	change()
}

func (k *fakeKafka) Prepare(context.Context, ferry.Meta) (err error) {
	k.set(func() { err = k.down })
	return err
}

func (k *fakeKafka) Open(context.Context, ferry.Meta, int) (_ ferry.Producer, err error) {
	k.set(func() { k.opens, err = append(k.opens, time.Now()), k.down })
	return k, err
}

func (k *fakeKafka) Writable(context.Context, string) error          { return nil }
func (k *fakeKafka) Writer() string                                  { return "" }
func (k *fakeKafka) Fence(context.Context, string) error             { return nil }
func (k *fakeKafka) Receipt(context.Context, string) (string, error) { return "", nil }
func (k *fakeKafka) Close()                                          {}

func (k *fakeKafka) Screen(_ context.Context, msgs []ferry.Message) (refusals []ferry.Refusal, _ error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for i, m := range msgs {
		if string(m.Value) == largeValue && !k.mended {
			refusals = append(refusals, ferry.Refusal{Index: i, Err: fmt.Errorf("%w: %w", ferry.ErrPoison, ferry.ErrTooLarge)})
		}
	}
	return refusals, nil
}

func (k *fakeKafka) Send(_ context.Context, msgs []ferry.Message, _ string) error {
	time.Sleep(time.Millisecond)
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.down != nil {
		return k.down
	}
	if !k.mended && slices.ContainsFunc(msgs, func(m ferry.Message) bool { return string(m.Value) == invalidValue && m.Topic != deadTopic }) {
		return fmt.Errorf("%w: bad \x00\xff record", ferry.ErrPoison)
	}
	k.batches = append(k.batches, msgs)
	return nil
}

func (k *fakeKafka) messages(topic string) []ferry.Message {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.DeleteFunc(slices.Concat(k.batches...), func(m ferry.Message) bool { return m.Topic != topic })
}

func (k *fakeKafka) want(t testing.TB, ids ...string) {
	t.Helper()
	var got []string
	for _, m := range k.messages("events") {
		got = append(got, m.ID)
	}
	if !slices.Equal(got, ids) {
		t.Fatalf("Kafka has %v; want %v", got, ids)
	}
}

func (k *fakeKafka) sizes() (sizes []int) {
	for _, batch := range k.batches {
		sizes = append(sizes, len(batch))
	}
	return sizes
}

func newRelay(t testing.TB, store ferry.Store, pub ferry.Publisher, cfg ferry.RelayConfig) *ferry.Relay {
	t.Helper()
	cfg.Logger = slog.New(slog.DiscardHandler)
	relay, err := ferry.NewRelay(store, pub, cfg)
	must(t, err)
	return relay
}

func drain(t testing.TB, store ferry.Store, pub ferry.Publisher, cfg ferry.RelayConfig) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	must(t, newRelay(t, store, pub, cfg).Drain(ctx))
}

// run runs a relay until stop is called or the test ends.
func run(t testing.TB, relay *ferry.Relay) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- relay.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		must(t, <-done)
	})
	t.Cleanup(stop)
	return stop
}
