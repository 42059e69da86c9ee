package conformance

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
)

// A scene is an outbox with an application that enqueues to it, relays that
// empty it, and the topics that they write.
type scene struct {
	outbox
	broker *broker
	ledger *ledger

	// eventType tells the scene's events from others on the shared topic.
	eventType string
	ferry     *ferry.Ferry[[]byte]
	topics    []string

	mu   sync.Mutex
	want []string // the ids that must arrive, in order for each key
}

func (t *trial) scene(lanes int) *scene {
	b, err := t.broker()
	t.must(mBrokers, err)
	s := &scene{outbox: t.outbox(lanes), broker: b, ledger: newLedger(t, lanes), eventType: rand.Text(), topics: []string{b.events}}
	s.ferry = ferry.New(s.Store, codec.Bytes(), ferry.Route[[]byte]{Topic: b.events, Type: s.eventType})
	return s
}

// follow creates a topic for this scene alone.
func (s *scene) follow(topic string, settings map[string]string) {
	s.t.do(mBrokers, func(ctx context.Context) error { return s.broker.follow(ctx, topic, settings) })
	s.topics = append(s.topics, topic)
}

type event = ferry.Event[[]byte]

// events have keys as rows do.
func events(ids ...string) []event {
	all := make([]event, len(ids))
	for i, r := range rows(ids...) {
		all[i] = event{ID: r.ID, Key: r.Key, Value: r.Value}
	}
	return all
}

func (s *scene) enqueue(x *tx, all ...event) {
	s.t.do(mAppend, func(ctx context.Context) error { return s.ferry.EnqueueEvents(ctx, recorder{x, s.ledger}, all...) })
}

// store commits events in one transaction.
func (s *scene) store(all ...event) {
	x := s.begin()
	s.enqueue(x, all...)
	x.commit()
}

// expect adds to the events that must arrive.
func (s *scene) expect(ids ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.want = append(s.want, ids...)
}

// commit stores events that must arrive.
func (s *scene) commit(ids ...string) {
	s.store(events(ids...)...)
	s.expect(ids...)
}

// drain waits until the expected events have landed and the queues are empty.
func (s *scene) drain(when string) {
	var method, detail string
	if !s.t.comes(func() bool {
		if method, detail = s.ledger.outstanding(s.want); method == "" {
			if ready := s.ready(); len(ready) > 0 {
				method, detail = mReady+" or "+mClaim, fmt.Sprintf("every event has landed, and the lanes %v are still ready", ready)
			}
		}
		return method == ""
	}) {
		s.t.blame(method, "%s, and a wait of %v: %s", when, s.t.patience, detail)
	}
}

// inKafka returns the scene's transactions with an outcome, as of now.
func (s *scene) inKafka(with outcome) [][]ferry.Message {
	for _, topic := range s.topics {
		s.broker.catchUp(s.t, topic)
	}
	return s.broker.transactions(s.eventType, with)
}

// delivered drains the outbox, and returns the transactions that a
// read_committed consumer gets.
func (s *scene) delivered(when string) [][]ferry.Message {
	s.drain(when)
	// A commit returns before its markers are written.
	s.t.eventually(mRelay, "no transaction is open "+when, func() bool { return len(s.inKafka(stillOpen)) == 0 })
	return s.broker.transactions(s.eventType, committed)
}

// verify checks that each batch that was settled as landed is one committed
// transaction, that there is no other, and that together they are the expected
// events, once each and in order. It returns their messages.
func (s *scene) verify(when string) []ferry.Message {
	delivered := s.delivered(when)
	var transactions, batches []string
	for _, msgs := range delivered {
		transactions = append(transactions, strings.Join(messageIDs(msgs), " "))
	}
	for _, batch := range s.ledger.landed() {
		for _, topic := range s.topics {
			if part := slices.DeleteFunc(slices.Clone(batch), func(r ferry.Row) bool { return r.Topic != topic }); len(part) > 0 {
				batches = append(batches, strings.Join(ids(part), " "))
			}
		}
	}
	slices.Sort(transactions)
	if slices.Sort(batches); !slices.Equal(transactions, batches) {
		s.t.blame(mRelay, "%s, the committed transactions are not the batches that were settled as landed: %s", when, contrast(transactions, batches))
	}

	// Kafka has just what the store handed out, so any fault is the store's.
	msgs := slices.Concat(delivered...)
	s.wantOrder(when, messageIDs(slices.DeleteFunc(slices.Clone(msgs), isCopy)))
	return msgs
}

func (s *scene) wantOrder(when string, got []string) {
	if got, want := byKey(got), byKey(s.want); !slices.Equal(got, want) {
		s.t.blame(mStorage, "%s, the events in Kafka, key by key: %s", when, contrast(got, want))
	}
}

// byKey sorts ids in every way that Ferry leaves open.
func byKey(ids []string) []string {
	return slices.SortedStableFunc(slices.Values(ids), func(a, b string) int {
		if a[0] == '-' && b[0] == '-' {
			return strings.Compare(a, b)
		}
		return strings.Compare(a[:1], b[:1])
	})
}

func messageIDs(msgs []ferry.Message) []string {
	all := make([]string, len(msgs))
	for i, m := range msgs {
		all[i] = m.ID
	}
	return all
}

// isCopy reports whether a message announces a dead letter.
func isCopy(m ferry.Message) bool {
	_, ok := m.Header(headerDeadID)
	return ok
}

func (s *scene) status() ferry.Status {
	return call(s.t, mStats+" or "+mLease, ferry.ReadStatus, s.Store)
}

// headerDeadID names the original event on a dead letter's copy.
const headerDeadID = "ferry-dead-id"
