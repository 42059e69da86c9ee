package e2e

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

// A remadeTopic is a topic of one partition, and a group that reads it.
type remadeTopic struct {
	*testing.T
	name, group string
	brokers     []string
	admin       *kadm.Client
}

func newRemadeTopic(t *testing.T) remadeTopic {
	brokers := testkit.Brokers(t)
	return remadeTopic{t, testkit.Topic(t, brokers, 1), testkit.Name(t), brokers, testkit.Admin(t, brokers)}
}

func (r remadeTopic) committed() int64 {
	offsets, _ := r.admin.FetchOffsets(r.Context(), r.group)
	if offset, ok := offsets.Lookup(r.name, 0); ok {
		return offset.At
	}
	return -1
}

func (r remadeTopic) remake() {
	_, err := r.admin.DeleteTopic(r.Context(), r.name)
	testkit.Must(r, err)
	testkit.Eventually(r, "the group's offsets go with the topic", func() bool { return r.committed() < 0 })
	testkit.Eventually(r, "the topic is made again", func() bool {
		_, err := r.admin.CreateTopic(r.Context(), 1, -1, nil, r.name)
		return err == nil
	})
	testkit.Eventually(r, "it has a leader", func() bool {
		ends, err := r.admin.ListEndOffsets(r.Context(), r.name)
		return err == nil && ends.Error() == nil && len(ends[r.name]) == 1
	})
}

// write sends records without ids.
func (r remadeTopic) write(values ...string) {
	client, err := kgo.NewClient(kgo.SeedBrokers(r.brokers...), kgo.DefaultProduceTopic(r.name))
	testkit.Must(r, err)
	defer client.Close()
	for _, value := range values {
		testkit.Must(r, client.ProduceSync(r.Context(), kgo.StringRecord(value)).FirstErr())
	}
}

// rewind resets the group as Kafka's tools do, which leaves no word of the topic's past.
func (r remadeTopic) rewind() {
	var offsets kadm.Offsets
	offsets.Add(kadm.Offset{Topic: r.name, LeaderEpoch: -1})
	testkit.Eventually(r, "the group is reset", func() bool { return r.admin.CommitAllOffsets(r.Context(), r.group, offsets) == nil })
}

// consume runs a new consumer until it has committed an offset.
func (r remadeTopic) consume(end int64, batches bool, handler ferry.BatchHandler, opts ...kgo.Opt) {
	cluster, topics := kafka.Cluster{Brokers: r.brokers, Options: opts}, []string{r.name}
	cfg := kafka.ConsumerConfig{GroupOptions: []kgo.GroupOpt{kgo.AutoCommitInterval(100 * time.Millisecond)}}
	consumer, err := kafka.NewBatchConsumer(cluster, r.group, topics, handler, cfg)
	if !batches {
		consumer, err = kafka.NewConsumer(cluster, r.group, topics,
			func(ctx context.Context, m ferry.Message) error { return handler(ctx, []ferry.Message{m}) }, cfg)
	}
	testkit.Must(r, err)
	task := testkit.Go(r, consumer.Run)
	testkit.Eventually(r, fmt.Sprint("the group commits offset ", end), func() bool { return r.committed() == end })
	testkit.Must(r, task.Stop())
}

func TestInboxesLoseNothingOfATopicThatIsMadeAgainWhileNoMemberRuns(t *testing.T) {
	each(t, map[string]bool{"single": false, "batches": true}, func(t *testing.T, batches bool) {
		r := newRemadeTopic(t)
		opened := map[string]inbox{}
		for name, open := range inboxes {
			opened[name] = open(t)
		}
		// run reads the whole topic into every inbox, and checks which values were new.
		run := func(end int64, want ...string) {
			t.Helper()
			effects, delivered := map[string][]string{}, int64(0)
			r.consume(end, batches, func(ctx context.Context, batch []ferry.Message) error {
				var ids []string
				for _, m := range batch {
					if ids = append(ids, m.ID); m.ID != fmt.Sprint(r.name, "/0/", delivered) {
						t.Errorf("record %d has the id %s", delivered, m.ID)
					}
					delivered++
				}
				for name, in := range opened {
					isNew, err := in.deliver(ctx, ids...)
					if err != nil {
						t.Errorf("%s: %v", name, err)
						continue
					}
					for i, m := range batch {
						if isNew[i] {
							effects[name] = append(effects[name], string(m.Value))
						}
					}
				}
				return nil
			})
			for name := range opened {
				if !slices.Equal(effects[name], want) || delivered != end {
					t.Errorf("%s: of %d records, %q were new; want %q of %d", name, delivered, effects[name], want, end)
				}
			}
		}

		// The first release's consumer gives no place, and its inbox stores the id alone.
		r.write("a0", "a1", "a2")
		for _, in := range opened {
			in.want(t, t.Context(), r.name+"/0/2", true)
		}
		run(3, "a0", "a1")
		r.rewind()
		run(3)
		for _, topic := range []string{"b", "c"} {
			r.remake()
			r.write(topic+"0", topic+"1")
			run(2, topic+"0", topic+"1")
			r.rewind()
			run(2)
		}
	})
}

func TestAGroupThatStartsAtATimeReadsAllOfATopicThatWasMadeAgain(t *testing.T) {
	t.Parallel()
	r := newRemadeTopic(t)
	var seen []string
	handler := func(_ context.Context, batch []ferry.Message) error {
		seen = append(seen, string(batch[0].Value))
		return nil
	}
	r.write("older than the group")
	since := time.Now().UnixMilli() + 1
	start := kgo.ConsumeStartOffset(kgo.NewOffset().AfterMilli(since))
	r.consume(1, false, handler, start)
	r.remake()
	r.write("new 0", "new 1")
	if r.consume(2, false, handler, start); !slices.Equal(seen, []string{"new 0", "new 1"}) {
		t.Errorf("handled %q", seen)
	}
}

// inTopic returns the context of a handler of t/0/7, in the nth topic of that name.
func inTopic(t *testing.T, n byte) context.Context {
	return ferry.WithPlaces(t.Context(), ferry.Place{Topic: "t", Offset: 7, TopicID: [16]byte{n}})
}

const (
	plainID  = "t/0/7"
	secondID = plainID + "@AgAAAAAAAAAAAAAAAAAAAA" // from a consumer that saw topic 2 replace topic 1
)

func (in inbox) want(t *testing.T, ctx context.Context, id string, want bool) { //nolint:revive // t comes first in a test's helper
	t.Helper()
	if isNew, err := in.deliver(ctx, id); err != nil || isNew[0] != want {
		t.Fatalf("%s at %v: got %v and %v, want %t", id, ferry.PlacesOf(ctx), isNew, err, want)
	}
}

// wantEntries empties the inbox.
func (in inbox) wantEntries(t *testing.T, want int) {
	t.Helper()
	if n, err := in.purge(t.Context(), 0); n != want || err != nil {
		t.Fatalf("purged %d entries (%v), want %d", n, err, want)
	}
}

func TestInboxesTellTopicsOfOneNameApart(t *testing.T) {
	each(t, inboxes, func(t *testing.T, open func(*testing.T) inbox) {
		in, firstRelease := open(t), t.Context()

		// What the first release stored counts, unless the topic is known to be another.
		in.want(t, firstRelease, plainID, true)
		in.want(t, inTopic(t, 1), plainID, false)
		in.want(t, inTopic(t, 2), plainID, false)
		in.want(t, inTopic(t, 2), secondID, true)
		in.want(t, inTopic(t, 2), plainID, false)
		in.want(t, inTopic(t, 3), plainID, true)
		in.wantEntries(t, 4)

		// Either form of the id is known by the other, and to the first release.
		for _, ids := range [][]string{{plainID, secondID}, {secondID, plainID}} {
			if isNew, err := in.deliver(inTopic(t, 2), ids...); err != nil || !slices.Equal(isNew, []bool{true, false}) {
				t.Fatalf("%q: got %v and %v", ids, isNew, err)
			}
			in.want(t, firstRelease, plainID, false)
			in.want(t, inTopic(t, 0), plainID, false)
			in.wantEntries(t, 3)
		}

		// Any other id is one entry, and the same in every topic.
		own := []string{"own", "7", "t/0/8", "t/1/7", "u/0/7", "t/0/07", plainID + "@home"}
		for _, id := range own {
			in.want(t, inTopic(t, 1), id, true)
			in.want(t, inTopic(t, 2), id, false)
		}
		in.wantEntries(t, len(own))
	})
}

func TestAPlaceIsKeptForAsLongAsItsLatestRecord(t *testing.T) {
	each(t, inboxes, func(t *testing.T, open func(*testing.T) inbox) {
		in := open(t)
		for gap := 100 * time.Millisecond; ; gap *= 2 {
			in.want(t, inTopic(t, 1), plainID, true)
			time.Sleep(gap) // ages are by the server's clock
			young := time.Now()
			in.want(t, inTopic(t, 2), plainID, true)
			start := time.Now()
			n, err := in.purge(t.Context(), start.Sub(young)+gap/2)
			if testkit.Must(t, err); time.Since(start) < gap*2/5 {
				if n != 1 {
					t.Errorf("purged %d entries, want only the first topic's", n)
				}
				break
			}
			_, err = in.purge(t.Context(), 0) // the limit may have missed the gap
			testkit.Must(t, err)
		}
		in.want(t, t.Context(), plainID, false)
		in.want(t, inTopic(t, 2), plainID, false)
		in.want(t, inTopic(t, 3), plainID, true)
	})
}

func TestRacingDeliveriesHaveOneEffectForEachTopic(t *testing.T) {
	each(t, inboxes, func(t *testing.T, open func(*testing.T) inbox) {
		in := open(t)
		for offset := range int64(5) {
			for _, topics := range [][]byte{{1, 2}, {3}} { // on an empty place, and then on a known one
				var effects [4]atomic.Int32
				var racers sync.WaitGroup
				start := make(chan struct{})
				for _, topic := range slices.Repeat(topics, 3) {
					racers.Go(func() {
						<-start
						ctx := ferry.WithPlaces(t.Context(), ferry.Place{Topic: "t", Offset: offset, TopicID: [16]byte{topic}})
						if isNew, err := in.deliver(ctx, fmt.Sprint("t/0/", offset)); err != nil {
							t.Error(err)
						} else if isNew[0] {
							effects[topic].Add(1)
						}
					})
				}
				close(start)
				racers.Wait()
				for _, topic := range topics {
					if n := effects[topic].Load(); n != 1 {
						t.Errorf("offset %d of topic %d had %d effects", offset, topic, n)
					}
				}
			}
		}
	})
}
