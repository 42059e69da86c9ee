package ferry_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/memory"
)

func newStore(t testing.TB, lanes int) *memory.Store {
	store, err := memory.New("test", memory.Config{Lanes: lanes})
	testkit.Must(t, err)
	return store
}

// write enqueues, all at once, events that are written as "key:value", with that as their id.
func write(t testing.TB, store *memory.Store, events ...string) {
	t.Helper()
	f := ferry.New(store, codec.Bytes(), ferry.Route[[]byte]{Topic: "events"})
	var all []ferry.Event[[]byte]
	for _, e := range events {
		key, value, _ := strings.Cut(e, ":")
		all = append(all, ferry.Event[[]byte]{ID: e, Key: []byte(key), Value: []byte(value)})
	}
	testkit.Must(t, f.EnqueueEvents(t.Context(), store.NoTx(), all...))
}

// A picky publisher is idempotent, and takes a millisecond to send. Until it is
// mended, it screens out the value "large" and fails each batch that has the
// value "invalid".
type picky struct {
	testkit.Publisher
	mended atomic.Bool
}

func newKafka() *picky {
	k := new(picky)
	k.Idempotent = true
	k.Refuse = func(m ferry.Message) error {
		if string(m.Value) == largeValue && !k.mended.Load() {
			return fmt.Errorf("%w: %w", ferry.ErrPoison, ferry.ErrTooLarge)
		}
		return nil
	}
	k.BeforeSend = func(_ context.Context, msgs []ferry.Message) error {
		time.Sleep(time.Millisecond)
		if !k.mended.Load() && slices.ContainsFunc(msgs, func(m ferry.Message) bool { return string(m.Value) == invalidValue && m.Topic != deadTopic }) {
			return fmt.Errorf("%w: bad \x00\xff record", ferry.ErrPoison)
		}
		return nil
	}
	return k
}
