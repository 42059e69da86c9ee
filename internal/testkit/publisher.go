package testkit

// The tests of ferrygen copy this file into a module that cannot import this
// package, so it uses nothing from the other files.

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ferry-outbox/ferry-go/ferry"
)

// A Publisher stands in for Kafka where Kafka is not under test. It fences
// nobody. The zero value takes every batch whole, and keeps receipts.
// Set its fields before a relay uses it.
type Publisher struct {
	// Idempotent makes its producers send no receipts.
	Idempotent bool
	// Receipts has the token of each writer's last batch for its own lane.
	Receipts map[string]string
	// Refuse, if set, screens each message.
	Refuse func(ferry.Message) error
	// BeforeSend, if set, may delay a batch, or fail it.
	BeforeSend func(context.Context, []ferry.Message) error

	mu      sync.Mutex
	down    error
	opens   []time.Time
	batches [][]ferry.Message
}

// SetDown makes Prepare, Open and Send fail with err, or work again if it is nil.
func (p *Publisher) SetDown(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.down = err
}

// Opens returns the time of each call of Open.
func (p *Publisher) Opens() []time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.opens)
}

// Batches returns the messages of each send that has landed, in order.
func (p *Publisher) Batches() [][]ferry.Message {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.batches)
}

// Messages returns what has landed on a topic, in order.
func (p *Publisher) Messages(topic string) []ferry.Message {
	return slices.DeleteFunc(slices.Concat(p.Batches()...), func(m ferry.Message) bool { return m.Topic != topic })
}

func (p *Publisher) Writable(context.Context, string) error { return nil }

func (p *Publisher) Prepare(context.Context, ferry.Meta) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.down
}

func (p *Publisher) Open(_ context.Context, _ ferry.Meta, lane int) (ferry.Producer, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.opens = append(p.opens, time.Now()); p.Idempotent {
		return producer{p, "", lane}, p.down
	}
	return producer{p, fmt.Sprint("writer-", lane), lane}, p.down
}

type producer struct {
	*Publisher
	writer string
	lane   int
}

// receiptKey is where [Publisher.Receipts] has a writer's receipt for a lane.
func receiptKey(writer string, lane int) string {
	if writer == fmt.Sprint("writer-", lane) || !strings.HasPrefix(writer, "writer-") {
		return writer
	}
	return fmt.Sprint(writer, " for lane ", lane)
}

func (p producer) Writer() string                    { return p.writer }
func (producer) Fence(context.Context, string) error { return nil }
func (producer) Close()                              {}

func (p producer) Receipt(_ context.Context, writer string) (string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.Receipts[receiptKey(writer, p.lane)], nil
}

func (p producer) Screen(_ context.Context, msgs []ferry.Message) (refusals []ferry.Refusal, _ error) {
	for i := 0; p.Refuse != nil && i < len(msgs); i++ {
		if err := p.Refuse(msgs[i]); err != nil {
			refusals = append(refusals, ferry.Refusal{Index: i, Err: err})
		}
	}
	return refusals, nil
}

func (p producer) Send(ctx context.Context, msgs []ferry.Message, token string) error {
	return p.SendFor(ctx, []int{p.lane}, msgs, token)
}

func (p producer) SendFor(ctx context.Context, lanes []int, msgs []ferry.Message, token string) (err error) {
	if p.BeforeSend != nil {
		err = p.BeforeSend(ctx, msgs)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := cmp.Or(p.down, err); err != nil {
		return err
	}
	if p.Receipts == nil {
		p.Receipts = map[string]string{}
	}
	if p.batches = append(p.batches, msgs); !p.Idempotent {
		for _, lane := range lanes {
			p.Receipts[receiptKey(p.writer, lane)] = token
		}
	}
	return nil
}
