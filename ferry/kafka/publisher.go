package kafka

import (
	"context"
	"fmt"
	"time"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/hookq"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
)

// A Publisher connects relays to Kafka. It is a [ferry.Publisher] and a
// [ferry.Diagnoser], and may serve several relays at once. To send without a
// store, use a [Sender].
type Publisher struct{ base *base }

// NewPublisher checks its arguments and returns a publisher, without any I/O.
func NewPublisher(cluster Cluster, cfg Config) (*Publisher, error) {
	b, err := newBase(cluster, cfg)
	if err != nil {
		return nil, err
	}
	return &Publisher{b}, nil
}

// Close releases the publisher's connections. Stop its relays first.
func (p *Publisher) Close() { p.base.close() }

// Ping checks that a broker answers.
func (p *Publisher) Ping(ctx context.Context) error { return p.base.ping(ctx) }

// Prepare implements [ferry.Publisher]. It checks [Config.Topics]. In
// transactional mode it also checks the right to the transactional ids, and
// creates the receipts topic or checks the one that exists.
func (p *Publisher) Prepare(ctx context.Context, outbox ferry.Meta) error {
	b := p.base
	if err := b.checkStart(ctx); err != nil || !b.cfg.Transactional {
		return err
	}
	if err := b.checkIDs(ctx, outbox); err != nil {
		return err
	}
	if err := b.checkTimeout(ctx); err != nil {
		return err
	}
	return b.ensureReceipts(ctx, outbox)
}

// Writable implements [ferry.Publisher].
func (p *Publisher) Writable(ctx context.Context, topic string) error {
	info, err := p.base.topics.refresh(ctx, topic)
	if err != nil {
		return err
	}
	return info.Unavailable
}

// Open implements [ferry.Publisher].
func (p *Publisher) Open(ctx context.Context, outbox ferry.Meta, lane int) (ferry.Producer, error) {
	b := p.base
	var w writer
	if b.cfg.Transactional {
		prefix, err := b.cfg.resolveID(ctx)
		if err != nil {
			return nil, err
		}
		if err := b.recheckReceipts(ctx, outbox); err != nil {
			return nil, err
		}
		w = writer{receipts: b.receiptsTopic(outbox), id: laneID(prefix, outbox, lane)}
	}
	c, err := b.connect(ctx, connOptions{id: w.id, receipts: w.receipts})
	if err != nil {
		return nil, err
	}
	return &laneProducer{conn: c, writer: w, lane: int32(lane)}, nil
}

func laneID(prefix string, outbox ferry.Meta, lane int) string {
	return fmt.Sprintf("%s-%s-%d", prefix, outbox.ID, lane)
}

// A laneProducer is a lane's [ferry.Producer].
type laneProducer struct {
	conn   *conn
	writer writer
	lane   int32
}

func (p *laneProducer) Writer() string { return p.writer.String() }

func (p *laneProducer) Close() { p.conn.close() }

func (p *laneProducer) Fence(ctx context.Context, recorded string) error {
	w, err := parseWriter(recorded)
	if err != nil || w.id == p.writer.id {
		return err // initialising this producer was the fence
	}
	c, err := p.conn.connect(ctx, connOptions{id: w.id})
	if err != nil {
		return err
	}
	c.close()
	return nil
}

func (p *laneProducer) Receipt(ctx context.Context, recorded string) (string, error) {
	w, err := parseWriter(recorded)
	if err != nil {
		return "", err
	}
	return p.conn.readReceipt(ctx, w, p.lane)
}

func (p *laneProducer) Screen(ctx context.Context, msgs []ferry.Message) ([]ferry.Refusal, error) {
	refusals, topics, err := p.conn.topics.screen(ctx, msgs)
	if err != nil {
		return nil, err
	}
	return refusals, p.conn.learn(topics)
}

func (p *laneProducer) Send(ctx context.Context, msgs []ferry.Message, token string) error {
	c, records := p.conn, kafkax.Records(msgs)
	if c.cfg.Transactional {
		if _, err := c.transact(ctx, append(records, p.writer.receipt(p.lane, token)), len(msgs)); err != nil {
			return err
		}
		return nil
	}

	start := time.Now()
	ctx, cancel := context.WithTimeout(ctx, c.cfg.SendTimeout)
	defer cancel()
	if err := c.Send(ctx, records); err != nil {
		failure := failID("send", "", err)
		c.failed(failure)
		return failure
	}
	hookq.Call(c.hooks, onPublished, PublishInfo{c.info, len(msgs), start, time.Now()})
	return nil
}
