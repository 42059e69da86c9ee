package conformance

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
)

// mostLanes is the most that an outbox under a relay has.
const mostLanes = 4

// A broker is the Kafka cluster of one run, and a copy of what its topics hold.
//
// It reads uncommitted records and the markers that end their transactions.
// That shows where each transaction starts and ends, and lets checks share a
// topic: one that leaves a transaction open does not hide the others' records.
type broker struct {
	addrs  []string
	client *kgo.Client

	// events has one partition, so that it orders whole transactions.
	events, receipts string

	mu      sync.Mutex
	created []string
	next    map[string]int64 // by topic, the offset to read next
	log     []*transaction
	open    map[source]*transaction
}

type source struct {
	topic    string
	producer int64
}

// A transaction is what one Kafka transaction wrote to one topic. A record
// outside any counts as a committed transaction of its own.
type transaction struct {
	msgs    []ferry.Message
	outcome outcome
}

type outcome string

const (
	stillOpen outcome = "open"
	committed outcome = "committed"
	aborted   outcome = "aborted"
)

// commitMarker is the key of the control record that commits a transaction.
var commitMarker = []byte{0, 0, 0, 1}

// connect starts kfake if there are no addresses. All is undone when t ends.
func connect(t *testing.T, addrs []string) (*broker, error) {
	if len(addrs) == 0 {
		fake, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.MaxVersions(kversion.V4_2_0())) // as 4.4, its default, it would draw a warning
		if err != nil {
			return nil, fmt.Errorf("start kfake: %w", err)
		}
		t.Cleanup(fake.Close)
		addrs = fake.ListenAddrs()
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(addrs...), kgo.KeepControlRecords(), kgo.DisableIdempotentWrite(),
		kgo.ProducerLinger(0), kgo.FetchMaxWait(250*time.Millisecond), kgo.MetadataMinAge(50*time.Millisecond))
	if err != nil {
		return nil, err
	}
	b := &broker{
		addrs: addrs, client: client, events: topicName(), receipts: topicName(),
		next: map[string]int64{}, open: map[source]*transaction{},
	}
	var reader sync.WaitGroup
	reader.Go(func() { b.read(t.Context()) })
	t.Cleanup(func() {
		reader.Wait()
		b.close(t)
	})

	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	if err := b.follow(ctx, b.events, nil); err != nil {
		return nil, err
	}
	return b, b.ensure(ctx, b.receipts, mostLanes, map[string]string{"cleanup.policy": "compact"})
}

func topicName() string { return "ferry-conformance-" + strings.ToLower(rand.Text()) }

func (b *broker) close(t *testing.T) {
	defer b.client.Close()
	if len(b.created) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 15*time.Second)
	defer cancel()
	if _, err := kadm.NewClient(b.client).DeleteTopics(ctx, b.created...); err != nil {
		t.Logf("conformance: could not delete the topics %q: %v", b.created, err)
	}
}

// ensure creates a topic, or changes its settings.
func (b *broker) ensure(ctx context.Context, topic string, partitions int, settings map[string]string) error {
	created, err := kafka.EnsureTopic(ctx, kafka.Cluster{Brokers: b.addrs}, topic, kafka.TopicConfig{Partitions: partitions, Settings: settings})
	if created {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.created = append(b.created, topic)
	}
	return err
}

// follow creates a topic of one partition, and reads it from its start.
func (b *broker) follow(ctx context.Context, topic string, settings map[string]string) error {
	if err := b.ensure(ctx, topic, 1, settings); err != nil {
		return err
	}
	b.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: {0: kgo.NewOffset().At(0)}})
	return nil
}

func (b *broker) read(ctx context.Context) {
	for ctx.Err() == nil {
		// The client retries; a lasting failure shows as a wait in vain.
		b.client.PollFetches(ctx).EachRecord(b.add)
	}
}

func (b *broker) add(r *kgo.Record) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.next[r.Topic] = r.Offset + 1
	from := source{r.Topic, r.ProducerID}
	switch txn := b.open[from]; {
	case r.Attrs.IsControl() && txn == nil:
	case r.Attrs.IsControl():
		delete(b.open, from)
		if txn.outcome = aborted; bytes.Equal(r.Key, commitMarker) {
			txn.outcome = committed
		}
	case !r.Attrs.IsTransactional():
		b.log = append(b.log, &transaction{[]ferry.Message{consumed(r)}, committed})
	case txn == nil:
		b.open[from] = &transaction{[]ferry.Message{consumed(r)}, stillOpen}
		b.log = append(b.log, b.open[from])
	default:
		txn.msgs = append(txn.msgs, consumed(r))
	}
}

// consumed reads a record by the documented headers, without the relay's code.
func consumed(r *kgo.Record) ferry.Message {
	m := ferry.Message{Topic: r.Topic, Key: r.Key, Value: r.Value}
	for _, h := range r.Headers {
		switch h.Key {
		case ferry.HeaderID:
			m.ID = string(h.Value)
		case ferry.HeaderType:
			m.Type = string(h.Value)
		case ferry.HeaderTime:
			m.Time, _ = time.Parse(time.RFC3339, string(h.Value)) // a bad one is zero, and differs from what was enqueued
		default:
			m.Headers = append(m.Headers, ferry.Header(h))
		}
	}
	return m
}

// catchUp returns when all that a topic has acknowledged has been read.
func (b *broker) catchUp(t *trial, topic string) {
	end := get(t, mBrokers, func(ctx context.Context) (*kgo.Record, error) {
		return b.client.ProduceSync(ctx, &kgo.Record{Topic: topic}).First()
	})
	t.eventually(mBrokers, "the topic "+topic+" is read to its end", func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		return b.next[topic] > end.Offset
	})
}

// transactions returns the messages of the given type that have been read, of
// each transaction with the given outcome.
func (b *broker) transactions(eventType string, with outcome) (all [][]ferry.Message) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, txn := range b.log {
		if txn.outcome == with && txn.msgs[0].Type == eventType {
			all = append(all, slices.Clone(txn.msgs))
		}
	}
	return all
}
