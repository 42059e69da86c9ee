package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/hookq"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/ferry/internal/producer"
	"github.com/ferry-outbox/ferry-go/internal/topicname"
)

// A Sender publishes batches by itself, with no store and no relay. It connects
// at its first use. It is safe for concurrent use, and sends one batch at a time.
type Sender struct {
	base    *base
	closing context.Context
	close   context.CancelFunc
	closed  sync.Once
	warned  sync.Once

	// turn is the lock on the fields below.
	turn   chan struct{}
	conn   *conn
	owner  *ownership // nil until it has had an id, or to take it back
	fenced error      // set for good, unless the sender recovers from fences
}

// A Result is what became of one message.
type Result struct {
	// Partition and Offset say where it landed, if Err is nil.
	Partition int32
	Offset    int64

	// Err is an [*Error]. If it matches [ferry.ErrUnknownOutcome], the
	// message may have landed all the same.
	Err error
}

// NewSender checks its arguments and returns a sender, without any I/O.
func NewSender(cluster Cluster, cfg Config) (*Sender, error) {
	if cfg.Transactional && !cfg.hasID() {
		return nil, fmt.Errorf("kafka: %w config: a transactional Sender needs a TransactionalID or TransactionalIDFunc, stable and its own; see InstanceID", ferry.ErrInvalid)
	}
	b, err := newBase(cluster, cfg)
	if err != nil {
		return nil, err
	}
	s := &Sender{base: b, turn: make(chan struct{}, 1)}
	s.closing, s.close = context.WithCancel(context.Background())
	return s, nil
}

// Close cuts short any send in progress and releases the connections.
func (s *Sender) Close() {
	s.closed.Do(func() {
		s.close()
		s.turn <- struct{}{}
		s.disconnect()
		<-s.turn
		s.base.close()
	})
}

// Ping connects if need be, which checks [Config.Topics], and then checks that
// a broker answers.
func (s *Sender) Ping(ctx context.Context) error {
	if err := s.take(ctx, s.connect); err != nil {
		return s.base.afterLogin(err)
	}
	return s.base.ping(ctx)
}

// SendBatch publishes messages, in order for each partition. It returns a result
// for each, and the first failure among them.
//
// In transactional mode the batch is one Kafka transaction, so one failure fails
// all. Otherwise each message stands or falls alone. A message's ID, Type and
// Time become headers if they are set.
func (s *Sender) SendBatch(ctx context.Context, msgs ...ferry.Message) ([]Result, error) {
	results := make([]Result, len(msgs))
	if len(msgs) == 0 {
		return results, nil
	}
	err := s.take(ctx, func(ctx context.Context) error { return s.deliver(ctx, msgs, results) })
	var first error
	for i := range results {
		if err != nil {
			results[i] = Result{Err: err}
		}
		if results[i].Err = s.base.afterLogin(results[i].Err); first == nil {
			first = results[i].Err
		}
	}
	return results, first
}

// take runs fn when it is the caller's turn.
func (s *Sender) take(ctx context.Context, fn func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.closing, cancel)()
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
	}
	switch {
	case s.closing.Err() != nil:
		return &Error{Kind: ferry.ErrFatal, Op: "send", Err: kgo.ErrClientClosed}
	case ctx.Err() != nil:
		return s.reject(&Error{Kind: ferry.ErrBackpressure, Op: "wait for earlier batches", Err: ctx.Err()})
	}
	return fn(ctx)
}

// reject reports a call that fails before it reaches a producer.
func (s *Sender) reject(err error) error {
	hookq.Call2(s.base.hooks, onError, ProducerInfo{s.base.cfg.TransactionalID}, err)
	return err
}

// send returns an error that fails the whole batch, or fills in the results.
func (s *Sender) send(ctx context.Context, msgs []ferry.Message, results []Result) error {
	for _, m := range msgs {
		if err := topicname.Check(m.Topic); err != nil {
			return s.reject(&Error{Kind: ferry.ErrPoison, Op: "send", Err: fmt.Errorf("%w message: %w", ferry.ErrInvalid, err)})
		}
	}
	if err := s.connect(ctx); err != nil {
		return err
	}
	refusals, topics, err := s.base.topics.screen(ctx, msgs)
	if err == nil && s.conn.learn(topics) != nil {
		s.disconnect()
		if err := s.connect(ctx); err != nil {
			return err
		}
		err = s.conn.learn(topics)
	}
	if err == nil && len(refusals) > 0 && s.base.cfg.Transactional {
		err = refusals[0].Err
	}
	if err != nil {
		s.conn.failed(err)
		return err
	}

	records := kafkax.Records(msgs)
	if !s.base.cfg.Transactional {
		s.sendEach(ctx, records, refusals, results)
		return nil
	}
	s.owner.began = time.Now()
	committed, failure := s.conn.transact(ctx, records, len(records), s.base.cfg.SendTimeout)
	if failure != nil {
		s.disconnect()
		s.noteFence(failure)
	}
	if !committed {
		return failure
	}
	for i, r := range records {
		results[i] = Result{Partition: r.Partition, Offset: r.Offset}
	}
	return nil
}

func (s *Sender) sendEach(ctx context.Context, records []*kgo.Record, refusals []ferry.Refusal, results []Result) {
	c, start := s.conn, time.Now()
	ctx, cancel := context.WithTimeout(ctx, c.cfg.SendTimeout)
	defer cancel()
	var failure error
	for _, r := range refusals {
		results[r.Index].Err, failure = r.Err, r.Err
	}
	unanswered := map[*kgo.Record]*Result{}
	var sendable []*kgo.Record
	for i, r := range records {
		if results[i].Err == nil {
			unanswered[r], sendable = &results[i], append(sendable, r)
		}
	}

	spent := false
	settle := func(r *kgo.Record, err error) {
		if err == nil {
			*unanswered[r] = Result{Partition: r.Partition, Offset: r.Offset}
		} else {
			e := failID("send", "", &producer.RecordError{Record: r, Err: err})
			if !kafkax.IsRefusal(err) {
				e = e.unsure()
			}
			unanswered[r].Err, failure, spent = e, e, true
		}
		delete(unanswered, r)
	}
	if err := c.SendEach(ctx, sendable, settle); err != nil {
		for r := range unanswered {
			settle(r, err)
		}
	}
	if failure == nil {
		hookq.Call(c.hooks, onPublished, PublishInfo{c.info, len(records), start, time.Now()})
		return
	}
	if c.failed(failure); spent {
		s.disconnect()
	}
}

func (s *Sender) connect(ctx context.Context) error {
	if s.fenced != nil {
		hookq.Call2(s.base.hooks, onError, ProducerInfo{s.owner.id}, s.fenced)
		return s.fenced
	} else if s.conn != nil {
		return nil
	}
	var o connOptions
	var owner *ownership
	err := s.base.checkStart(ctx)
	if err == nil && s.base.cfg.Transactional {
		if o.id, err = s.base.cfg.resolveID(ctx); err == nil {
			owner, err = s.ownID(ctx, o.id)
		}
	}
	if err != nil {
		s.base.reportError(ProducerInfo{o.id}, err)
		s.noteFence(err)
		return err
	}
	if owner == nil {
		s.conn, err = s.base.connect(ctx, o)
		return err
	}

	o.timeout = owner.timeout
	if s.conn, err = s.base.connect(ctx, o); err != nil {
		owner.reinitialised = owner.reinitialised || errors.Is(err, errInitialising)
		return err
	}
	s.owner = &ownership{id: o.id, timeout: o.timeout, described: owner.described}
	s.conn.timedOut = s.timedOut
	return nil
}

// ownID fails as fenced if this sender had the id, and another has had it since.
func (s *Sender) ownID(ctx context.Context, id string) (owner *ownership, err error) {
	if owner = s.owner; owner == nil || owner.id != id {
		s.warned.Do(func() { s.base.watchers.Go(s.warnOfRelease) })
		owner, err = s.base.newOwnership(ctx, id)
	} else if err = s.base.checkOwner(ctx, owner); errors.Is(err, errOwnerUnknown) {
		s.base.cfg.Logger.Warn("it is unknown whether another producer has taken the transactional id; taking it", "id", id, "error", err)
		err = nil
	}
	if err != nil {
		return nil, failID("connect", id, err)
	}
	return owner, nil
}

// warnOfRelease waits for every broker, which a batch need not. It has its own
// client, since a caller that gives up cuts the connection that it was using.
func (s *Sender) warnOfRelease() {
	if client, err := s.base.cluster.newClient(); err == nil {
		defer client.Close()
		kafkax.WarnOfRelease(s.base.living, client, s.base.cfg.Logger)
	}
}

// timedOut tells the broker's abort of a slow transaction from a fence, which
// has the same code. If it gets no answer now, the next connect asks again.
func (s *Sender) timedOut(ctx context.Context) bool {
	if s.owner.identity = s.conn.Identity(); !s.owner.lapsed() || s.base.cfg.AutoRecoverFromFence {
		return false
	}
	err := s.base.checkOwner(ctx, s.owner)
	return !errors.Is(err, kerr.ProducerFenced) && !errors.Is(err, errOwnerUnknown)
}

// disconnect remembers who the producer was, so that reconnecting after an
// outage does not take the id from a successor.
func (s *Sender) disconnect() {
	if s.conn == nil {
		return
	}
	if s.base.cfg.Transactional {
		s.owner.identity = s.conn.Identity()
	}
	s.conn.close()
	s.conn = nil
}

func (s *Sender) noteFence(err error) {
	if e, ok := errors.AsType[*Error](err); ok && errors.Is(e, ferry.ErrFenced) && s.owner != nil {
		if s.base.cfg.AutoRecoverFromFence {
			s.owner = nil
		} else {
			s.fenced = &Error{Kind: e.Kind, Op: e.Op, Err: e.Err} // later batches are not even sent
		}
	}
}
