package conformance

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/ferry-outbox/ferry-go/ferry"
)

var deliveryChecks = []check{
	{"RelaysShareLanesAndKeepOrder", "relays share the lanes evenly, and each key stays in order as lanes change hands, whatever the writers' clocks", checkSharing},
	{"DeadLetterHoldsItsKeyUntilRedriven", "an event that its topic refuses holds its key and no other, and a redrive delivers the key in order", checkDeadLetter},
	{"EventsWaitForTheirTopic", "events for a missing topic hold up no others, and arrive in order once it exists", checkMissingTopic},
	{"BatchEqualsTransaction", "each claimed batch is exactly one Kafka transaction, and is settled to match", checkBatches},
	{"OnlyCommittedEventsArrive", "an event reaches Kafka if and only if its transaction commits, however late", checkCommitsArrive},
	{"EventsArriveInCommitOrder", "an event arrives after those of its key that were committed before it was enqueued", checkCommitOrder},
	{"EventsArriveByteForByte", "keys, values and headers reach Kafka exactly, and any error's text can be stored", checkBytes},
}

func checkBatches(t *trial) {
	const batchSize = 5
	s := t.scene(3)
	for _, key := range "abcdefg-" {
		s.commit(series(string(key), 6)...)
	}
	transactions := 0
	for _, lane := range s.stats() {
		transactions += (lane.Pending + batchSize - 1) / batchSize
	}
	p := s.relay("relay")
	p.relayConfig.BatchSize = batchSize
	p.start()
	s.verify("after a backlog was delivered")
	if got := len(s.inKafka(committed)); got != transactions {
		t.blame(mClaim+" or "+mStats, "the backlog took %d transactions, and fits in %d batches of %d", got, transactions, batchSize)
	}
}

func checkCommitsArrive(t *trial) {
	s := t.scene(1)
	s.relay("relay").start()
	undone := s.begin()
	s.enqueue(undone, events("z1", "z2")...)
	undone.rollback()

	late := s.begin()
	s.enqueue(late, events("a1")...)
	overtook, done := s.overtake(func(x *tx) { s.enqueue(x, events("b1", "b2", "b3")...) })
	s.expect("b1", "b2", "b3")
	if overtook {
		s.verify("with an earlier transaction still open")
	}
	late.commit()
	t.join(done)
	s.expect("a1")
	s.verify("after a rollback and a late commit")
}

func checkCommitOrder(t *trial) {
	s := t.scene(1)
	early := s.begin()
	s.enqueue(early, events("z1")...) // some transactions only start with their first write
	overtook, done := s.overtake(func(x *tx) { s.enqueue(x, events("a-second-to-begin")...) })
	s.enqueue(early, events("a-first-to-begin")...)
	early.commit()
	t.join(done)
	if overtook {
		s.expect("z1", "a-second-to-begin", "a-first-to-begin")
	} else {
		s.expect("z1", "a-first-to-begin", "a-second-to-begin")
	}
	s.relay("relay").start()
	s.verify("after two transactions overlapped")
}

func checkSharing(t *trial) {
	s := t.scene(mostLanes)
	written := 0
	write := func() <-chan struct{} {
		from := written
		written += 4
		return t.spawn(func() {
			t.together(2, func(writer int) {
				for n := from; n < from+4; n++ {
					var all []string
					for _, key := range []string{"abcdef", "ghijkl"}[writer] {
						all = append(all, fmt.Sprintf("%c%d", key, n))
					}
					batch := events(all...)
					for i := range batch {
						batch[i].Time = time.Now().Add(time.Duration(1-n%3) * 10 * time.Minute)
					}
					s.store(batch...)
					s.expect(all...)
				}
			})
		})
	}
	start := func(name string) *process {
		p := s.relay(name)
		p.relayConfig.BatchSize = 8
		return p.start()
	}
	change := func(how func(), shares ...int) {
		writing := write()
		how()
		s.awaitShares(shares...)
		t.join(writing)
	}

	var first *process
	change(func() { first = start("first") }, mostLanes)
	change(func() { start("second") }, mostLanes/2, mostLanes/2)
	change(first.stop, mostLanes)
	s.verify("after a relay came and another went")
}

// awaitShares waits until the live relays have these numbers of lanes.
func (s *scene) awaitShares(want ...int) {
	s.t.eventually(mLease, fmt.Sprint("the relays' shares of the lanes are ", want), func() bool {
		status, shares := s.status(), map[string]int{}
		for _, lane := range status.Lanes {
			shares[lane.Owner]++
		}
		return len(status.Relays) == len(want) && shares[""] == 0 && slices.Equal(slices.Sorted(maps.Values(shares)), want)
	})
}

// awaitLetters waits until the outbox holds just these letters.
func (s *scene) awaitLetters(dead, held int) {
	s.t.eventually(mClaim+" or "+mStats, fmt.Sprintf("there are %d dead and %d held letters, and nothing is pending", dead, held), func() bool {
		got := s.status()
		return got.Pending == 0 && got.Dead == dead && got.Held == held
	})
}

func onTopic(topic string, all []event) []event {
	for i := range all {
		all[i].Topic = topic
	}
	return all
}

func checkDeadLetter(t *trial) {
	const limit = "max.message.bytes"
	s := t.scene(1)
	tight := topicName()
	s.follow(tight, map[string]string{limit: "4096"})
	all := onTopic(tight, events("a1", "b1", "a2", "b2", "a3", "b3"))
	all[2].Value = bytes.Repeat([]byte("large"), 2000)
	s.store(all...)

	// The relay never learns that it buried the event.
	p := s.relay("relay")
	p.relayConfig.DeadLetterTopic = s.broker.events
	p.claimVia = func(c ferry.Claim, claim claimFunc) (ferry.Claimed, error) {
		claimed, err := claim(c)
		if err == nil && len(c.Bury) > 0 {
			return ferry.Claimed{}, errLostReply
		}
		return claimed, err
	}
	p.start()
	s.store(onTopic(tight, events("a4", "b4"))...)
	s.expect("a1", "b1", "b2", "b3", "b4")
	s.verify("with a dead letter")
	s.awaitLetters(1, 2)

	t.do(mBrokers, func(ctx context.Context) error {
		return s.broker.ensure(ctx, tight, 1, map[string]string{limit: "65536"})
	})
	p.stop()
	redrive := func(ctx context.Context) (int, error) { return ferry.Redrive(ctx, s.Store, ferry.Selection{All: true}) }
	s.store(onTopic(tight, events("a5"))...)
	if n := get(t, mLetters+" or "+mResolve, redrive); n != 1 {
		t.blame(mLetters+" or "+mResolve, "redrove %d of 1 dead letters", n)
	}
	s.relay("second").start()
	s.expect("a2", "a3", "a4", "a5")
	var copied []string
	for _, m := range s.verify("after the limit was raised and the letter redriven") {
		if id, ok := m.Header(headerDeadID); ok {
			copied = append(copied, string(id))
		}
	}
	if want := []string{"a2"}; !slices.Equal(copied, want) {
		t.blame(mClaim, "the copies on the dead-letter topic: %s", contrast(copied, want))
	}
	s.awaitLetters(0, 0)
}

func checkMissingTopic(t *trial) {
	s := t.scene(1)
	missing := topicName()
	s.store(onTopic(missing, events("a1", "a2", "a3"))...)
	s.commit("b1", "b2")
	s.relay("relay").start()
	s.verify("with a topic missing")
	s.awaitLetters(0, 3)

	s.follow(missing, nil)
	s.store(onTopic(missing, events("a4"))...)
	s.expect("a1", "a2", "a3", "a4")
	s.verify("after the topic was created")
}

func checkBytes(t *trial) {
	s := t.scene(1)
	headers := []ferry.Header{{Key: "nil"}, {Key: "empty", Value: []byte{}}, {Key: "\x00\xff", Value: []byte{0, 0xff}}, {Key: "nil", Value: []byte("again")}}
	var all []event
	for i, r := range awkwardRows()[:16] { // every pair of key and value
		all = append(all, event{
			ID: fmt.Sprint("-", i, awkwardText), Key: r.Key, Value: r.Value, Tombstone: r.Value == nil,
			Headers: headers[:i%(len(headers)+1)], Time: epoch,
		})
		s.expect(all[i].ID)
	}
	s.store(append(events("z-refused"), all...)...)

	p := s.relay("relay")
	p.relayConfig.BatchSize = len(all)
	p.refuse = func(m ferry.Message) error {
		if m.ID == "z-refused" {
			return fmt.Errorf("%w: \x00\xff%s", ferry.ErrPoison, awkwardText)
		}
		return nil
	}
	p.start()
	for i, got := range s.verify("after awkward events were delivered") {
		e := all[i]
		want := ferry.Message{ID: e.ID, Type: s.eventType, Topic: s.broker.events, Key: e.Key, Value: e.Value, Time: epoch}
		if want.Headers = append(want.Headers, e.Headers...); !reflect.DeepEqual(got, want) {
			t.blame(mRelay, "got the message %#v, want %#v", got, want)
		}
	}
	letter := s.lane(0).wantLetters(mClaim+" or "+mLetters, "the letters", "z-refused")[0]
	if !strings.HasSuffix(letter.Reason, `\x00\xff`+awkwardText) {
		t.blame(mClaim+" or "+mLetters, "the text of an error came back as %q", letter.Reason)
	}
}
