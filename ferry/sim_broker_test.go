package ferry_test

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/txn"
)

// A simBroker models Kafka's transactions: epochs, fencing, timeouts, and under
// protocol 1, an EndTxn that ends whatever transaction is open.
type simBroker struct {
	protocol int
	ids      map[string]*simID
	log      []simRecord
}

type simID struct {
	epoch       int16
	open        *simTxn
	committedBy int16 // the epoch that asked for the latest commit
}

type simTxn struct {
	id        string
	committed bool
}

type simRecord struct {
	ferry.Message
	receipt bool
	lane    int // the partition of a receipt
	token   string
	batch   int // how many records were sent with this one
	txn     *simTxn
}

// initialise aborts the open transaction and takes a new epoch.
// A transaction's timeout does the same.
func (b *simBroker) initialise(id string) int16 {
	if b.ids[id] == nil {
		b.ids[id] = &simID{}
	}
	state := b.ids[id]
	state.epoch, state.open, state.committedBy = state.epoch+1, nil, 0
	return state.epoch
}

func (b *simBroker) produce(id string, epoch int16, r simRecord) error {
	state := b.ids[id]
	if epoch != state.epoch {
		return ferry.ErrFenced
	}
	if state.open == nil {
		state.open = &simTxn{id: id}
	}
	r.txn = state.open
	b.log = append(b.log, r)
	return nil
}

func (b *simBroker) commit(id string, epoch int16) (next int16, err error) {
	switch state := b.ids[id]; {
	case epoch == state.epoch && state.open != nil:
		state.open.committed, state.open, state.committedBy = true, nil, epoch
		if b.protocol == 2 {
			state.epoch++
		}
		return state.epoch, nil
	case epoch == state.committedBy && state.open == nil:
		return state.epoch, nil // taken for a retry
	}
	return epoch, ferry.ErrFenced
}

var errUnstable = errors.New("an open transaction holds up the read")

func (b *simBroker) lastReceipt(id string, lane int) (token string, err error) {
	for _, r := range b.log {
		switch {
		case !r.receipt || r.lane != lane:
		case b.ids[r.txn.id].open == r.txn:
			return "", errUnstable
		case r.txn.committed && r.txn.id == id:
			token = r.token
		}
	}
	return token, nil
}

// A simClient is as untrustworthy as a real one: it initialises itself again
// unasked, sends a batch's records in any order, and repeats a commit.
type simClient struct {
	*world
	id    string
	epoch int16
}

func (c *simClient) initialise() error {
	epoch, _, err := resent(c.scheduler, "init", func() (int16, error) { return c.broker.initialise(c.id), nil })
	if err == nil {
		c.epoch = epoch
	}
	return err
}

func (c *simClient) Identity(context.Context) (_ txn.Identity, err error) {
	if c.epoch == 0 {
		err = c.initialise()
	}
	return txn.Identity{Epoch: c.epoch}, err
}

func (c *simClient) Begin() error {
	if c.oneIn(25) {
		c.faults[fault{"silent init", "begin"}]++
		return c.initialise()
	}
	return nil
}

func (c *simClient) Produce(_ context.Context, records []simRecord, acked func(txn.Identity)) error {
	records = slices.Clone(records)
	for i, r := range records {
		if r.receipt { // it has a partition of its own
			records = slices.Insert(slices.Delete(records, i, i+1), c.IntN(i+1), r)
		}
	}
	for _, r := range records {
		if c.oneIn(40) {
			c.faults[fault{"silent init", "produce"}]++
			if err := c.initialise(); err != nil {
				return err
			}
		}
		epoch := c.epoch
		if _, err := request(c.scheduler, "produce", func() (struct{}, error) {
			if string(r.Value) == invalidValue && r.Topic != deadTopic && !c.mended {
				return struct{}{}, ferry.ErrPoison
			}
			return struct{}{}, c.broker.produce(c.id, epoch, r)
		}); err != nil {
			return err
		}
		acked(txn.Identity{Epoch: epoch})
	}
	return nil
}

func (c *simClient) Commit(context.Context) (int, error) {
	epoch := c.epoch
	next, sent, err := resent(c.scheduler, "commit", func() (int16, error) { return c.broker.commit(c.id, epoch) })
	if err == nil {
		c.epoch = next
	}
	return sent, err
}

// A simPublisher does with a simClient what package kafka does with franz-go.
type simPublisher struct {
	*world
	prefix string
}

func (p simPublisher) Prepare(context.Context, ferry.Meta) error { return nil }

func (p simPublisher) Writable(_ context.Context, topic string) error {
	if topic == missingTopic && !p.mended {
		return ferry.ErrTopicUnavailable
	}
	return nil
}

func (p simPublisher) Open(ctx context.Context, _ ferry.Meta, lane int) (ferry.Producer, error) {
	id := fmt.Sprint(p.prefix, "-", lane)
	if p.oneIn(10) {
		id = "spare-" + id
	}
	writer, err := txn.Start(ctx, p.without.wire(&simClient{world: p.world, id: id}))
	return p.without.producer(simProducer{p, id, lane, writer}), err
}

type simProducer struct {
	simPublisher
	id     string
	lane   int
	writer *txn.Writer[simRecord]
}

func (p simProducer) Writer() string { return p.id }

func (p simProducer) Close() {}

func (p simProducer) Fence(_ context.Context, writer string) error {
	if writer == p.id {
		return nil
	}
	_, err := request(p.scheduler, "fence", func() (int16, error) { return p.broker.initialise(writer), nil })
	return err
}

func (p simProducer) Receipt(_ context.Context, writer string) (string, error) {
	return request(p.scheduler, "receipt", func() (string, error) { return p.broker.lastReceipt(writer, p.lane) })
}

func (p simProducer) Screen(ctx context.Context, msgs []ferry.Message) (refusals []ferry.Refusal, _ error) {
	for i, m := range msgs {
		if err := p.Writable(ctx, m.Topic); err != nil {
			refusals = append(refusals, ferry.Refusal{Index: i, Err: err})
		} else if string(m.Value) == largeValue && !p.mended {
			refusals = append(refusals, ferry.Refusal{Index: i, Err: fmt.Errorf("%w: %w", ferry.ErrPoison, ferry.ErrTooLarge)})
		}
	}
	return refusals, nil
}

func (p simProducer) SendFor(ctx context.Context, lanes []int, msgs []ferry.Message, token string) error {
	if len(lanes) > 1 {
		p.faults[fault{"convoy", "send"}]++
	}
	var records []simRecord
	for _, m := range msgs {
		records = append(records, simRecord{Message: m, batch: len(msgs) + len(lanes)})
	}
	for _, lane := range lanes {
		records = append(records, simRecord{receipt: true, lane: lane, token: token, batch: len(msgs) + len(lanes)})
	}
	_, err := p.writer.Send(ctx, records, len(msgs), nil)
	return err
}
