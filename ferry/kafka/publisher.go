package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/hookq"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
)

// A Publisher connects relays to Kafka. It is a [ferry.Publisher] and a
// [ferry.Diagnoser], and may serve several relays at once, or a [ferry.Fleet]. To send without a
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

// Transactional returns [Config.Transactional].
func (p *Publisher) Transactional() bool { return p.base.cfg.Transactional }

// Prepare implements [ferry.Publisher]. It checks [Config.Topics]. In
// transactional mode it also checks the right to the transactional ids, and
// creates the receipts topic or checks the one that exists. On brokers that may
// skip a transaction's marker, it warns and starts to look for hanging transactions.
func (p *Publisher) Prepare(ctx context.Context, outbox ferry.Meta) error {
	b := p.base
	if err := b.checkStart(ctx); err != nil || !b.cfg.Transactional {
		return b.afterLogin(err)
	}
	return b.afterLogin(b.prepareTransactions(ctx, outbox))
}

// Writable implements [ferry.Publisher]. A topic is also unavailable while one
// of its partitions has no leader, or too few replicas in sync.
func (p *Publisher) Writable(ctx context.Context, topic string) error {
	b := p.base
	info, err := b.topics.refresh(ctx, topic)
	if err != nil {
		return err
	}
	b.renewRefusals(ctx, topic)
	_, sick := b.topics.sickness(topic, anyPartition)
	return cmp.Or(info.Unavailable, sick)
}

// Open implements [ferry.Publisher].
func (p *Publisher) Open(ctx context.Context, outbox ferry.Meta, lane int) (ferry.Producer, error) {
	b := p.base
	if !b.cfg.Transactional {
		c, err := b.connect(ctx, connOptions{})
		if err != nil {
			return nil, err
		}
		return &laneProducer{conn: c, lane: int32(lane), outbox: outbox}, nil
	}
	prefix, err := b.cfg.resolveID(ctx)
	if err != nil {
		return nil, err
	}
	if err := b.recheckReceipts(ctx, outbox); err != nil {
		return nil, err
	}
	receipts := b.receiptsTopic(outbox)
	if _, sick := b.topics.sickness(receipts, int32(lane)); sick != nil {
		if err := b.topics.lastingSickness(ctx, receipts, int32(lane)); err != nil {
			return nil, err // no spare id would help
		}
	}
	b.watchHanging(outbox, time.Now())
	c, err := b.connectLane(ctx, writer{receipts, laneID(prefix, outbox, lane)})
	if err != nil {
		return nil, err
	}
	return &laneProducer{conn: c, writer: writer{receipts, c.info.TransactionalID}, lane: int32(lane), outbox: outbox}, nil
}

func laneID(prefix string, outbox ferry.Meta, lane int) string {
	return fmt.Sprintf("%s-%s-%d", prefix, outbox.ID, lane)
}

// A laneProducer is a lane's [ferry.Producer].
type laneProducer struct {
	conn   *conn
	writer writer
	lane   int32
	outbox ferry.Meta

	screened map[string]*kafkax.Topic // the topics of the batch in hand
}

func (p *laneProducer) Writer() string { return p.writer.String() }

func (p *laneProducer) Close() {
	if p.conn.close(); p.writer.id != "" {
		p.conn.noteClosed()
	}
}

func (p *laneProducer) Fence(ctx context.Context, recorded string) error {
	w, err := parseWriter(recorded)
	if err != nil || w.id == p.writer.id {
		return err // initialising this producer was the fence
	}
	c, err := p.conn.connect(ctx, connOptions{id: w.id, impatient: true})
	if errors.Is(err, errUnfinished) && p.conn.abandoned(ctx, w.id) {
		return nil // the outcome is decided, and the receipt is read once it is marked
	} else if err != nil {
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
	return p.conn.readReceipt(ctx, w, p.lane, p.outbox.Lanes)
}

func (p *laneProducer) Screen(ctx context.Context, msgs []ferry.Message) ([]ferry.Refusal, error) {
	refusals, topics, err := p.conn.topics.screen(ctx, msgs)
	if err != nil {
		return nil, err
	}
	sick := map[string]error{}
	for name, topic := range topics {
		if topic.Unavailable != nil {
			continue
		}
		p.conn.renewRefusals(ctx, name)
		if reason, err := p.conn.topics.awaitHealth(ctx, name); err != nil {
			return nil, err
		} else if reason != nil {
			sick[name] = reason
		}
	}
	if len(sick) > 0 {
		refusals = slices.DeleteFunc(refusals, func(r ferry.Refusal) bool { return sick[msgs[r.Index].Topic] != nil })
		for i := range msgs {
			if reason := sick[msgs[i].Topic]; reason != nil {
				refusals = append(refusals, ferry.Refusal{Index: i, Err: reason})
			}
		}
		slices.SortFunc(refusals, func(a, b ferry.Refusal) int { return a.Index - b.Index })
	}
	p.screened = topics
	return refusals, cmp.Or(p.conn.learn(topics), p.learnReceipts(ctx))
}

// learnReceipts fails if the receipts topic has been replaced, so that the next
// producer checks it. Under protocol 1 records go by a topic's name, and land all the same.
func (p *laneProducer) learnReceipts(ctx context.Context) error {
	if p.writer.id == "" {
		return nil
	}
	info, err := p.conn.topics.get(ctx, p.writer.receipts, time.Now().Add(-topicInfoAge))
	if err != nil {
		return err
	}
	return p.conn.learn(map[string]*kafkax.Topic{info.Name: info})
}

func (p *laneProducer) Send(ctx context.Context, msgs []ferry.Message, token string) error {
	return p.SendFor(ctx, []int{int(p.lane)}, msgs, token)
}

// SendFor sends a convoy's batches. Each lane gets a receipt in its own partition,
// where any release looks for it.
func (p *laneProducer) SendFor(ctx context.Context, lanes []int, msgs []ferry.Message, token string) error {
	c, records, topics, start := p.conn, kafkax.Records(msgs), p.screened, time.Now()
	ctx, stop := watch(ctx, func(ctx context.Context) error { return p.obstacle(ctx, lanes, topics, start) })
	defer stop()
	if c.cfg.Transactional {
		c.watchHanging(p.outbox, start)
		return p.transact(ctx, lanes, records, token)
	}

	ctx, cancel := context.WithTimeout(ctx, c.cfg.SendTimeout)
	defer cancel()
	for _, part := range c.topics.suspectsFirst(records, topics) {
		if err := c.Send(ctx, part); err != nil {
			failure := failID("send", "", cause(ctx, err))
			c.failed(failure)
			return failure
		}
	}
	hookq.Call(c.hooks, onPublished, PublishInfo{c.info, len(msgs), start, time.Now()})
	return nil
}

// transact gives one event that timed out under a quota the length of that pause
// in addition, since its batch cannot shrink.
func (p *laneProducer) transact(ctx context.Context, lanes []int, records []*kgo.Record, token string) error {
	c, id, events := p.conn, p.writer.id, len(records)
	c.mu.Lock()
	timeout := c.cfg.SendTimeout + c.paused[id]
	delete(c.paused, id)
	c.mu.Unlock()
	for _, lane := range lanes {
		records = append(records, p.writer.receipt(int32(lane), token))
	}
	_, err := c.transact(ctx, records, events, timeout)
	if err == nil {
		return nil
	}
	if events == 1 {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.paused[id] = c.Throttle()
	}
	return err
}

// obstacle returns the sickness that a slow send is waiting for, if there is one.
func (p *laneProducer) obstacle(ctx context.Context, lanes []int, topics map[string]*kafkax.Topic, start time.Time) error {
	c := p.conn
	for _, s := range c.Refusals() {
		if !errors.Is(s, kerr.LeaderNotAvailable) { // metadata shows that, and its end too
			c.topics.noteRefusal(s, p.writer.id)
		}
	}
	var found error
	for name := range topics { // all are looked at, so that their sicknesses age together
		found = cmp.Or(found, c.topics.lastingSickness(ctx, name, anyPartition))
	}
	if found != nil || p.writer.id == "" {
		return found
	}
	for _, lane := range lanes {
		found = cmp.Or(found, c.topics.lastingSickness(ctx, p.writer.receipts, int32(lane)))
	}
	return cmp.Or(found, c.unfinished(ctx, p.writer.id, start))
}
