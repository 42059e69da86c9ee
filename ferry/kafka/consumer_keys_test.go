package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

func underBothGroupProtocols(t *testing.T, test func(t *testing.T, group []kgo.GroupOpt)) {
	t.Run("classic", func(t *testing.T) { t.Parallel(); test(t, nil) })
	t.Run("consumer", func(t *testing.T) { t.Parallel(); test(t, []kgo.GroupOpt{kgo.ServerSideBalancer()}) })
}

// protocol asks the broker for the type of the group.
func (r *consumerRig) protocol() string {
	list, err := kmsg.NewPtrListGroupsRequest().RequestWith(r.Context(), r.client())
	testkit.Must(r, err)
	for _, g := range list.Groups {
		if g.Group == r.group {
			return strings.ToLower(g.GroupType)
		}
	}
	return ""
}

func TestConsumerRunsAsManyKeysAtOnceAsItMay(t *testing.T) {
	t.Parallel()
	r := newConsumerRig(t, 1)
	r.writeKeyed("a1", "a2", "b1", "c1", "d1")
	var begun testkit.Log[string]
	gate := make(chan struct{})
	consumer, _ := r.run(func(ctx context.Context, m ferry.Message) error {
		begun.Add(string(m.Value))
		select {
		case <-gate:
		case <-ctx.Done():
		}
		return nil
	}, kafka.ConsumerConfig{Concurrency: 3})
	consumerAwait(t, consumer, "all is fetched", func(s kafka.PartitionStats) bool { return s.Backlog == 5 })
	consumerExpect(t, slices.Sorted(slices.Values(begun.Await(t, 3))), "a1", "b1", "c1")
	close(gate)
	r.awaitCommit(0, 5)
}

func TestADelayHoldsOnlyItsKeyAndTheOffset(t *testing.T) {
	t.Parallel()
	r := newConsumerRig(t, 1)
	r.writeKeyed("b1", "a1", "c1", "a2", "b2", "d1", "d2")
	record, seen := consumerValues()
	var tries testkit.Log[time.Time]
	const delay = 100 * time.Millisecond // above the backoff
	consumer, task := r.run(func(ctx context.Context, m ferry.Message) error {
		switch string(m.Value) {
		case "a1":
			return ferry.RetryAfter(time.Hour, errors.New("the account is locked"))
		case "d1":
			if tries.Add(time.Now()); len(tries.All()) < 3 {
				return ferry.RetryAfter(delay, nil)
			}
		}
		return record(ctx, m)
	}, kafka.ConsumerConfig{Concurrency: 2, OnFailure: kafka.PolicyStop, Attempts: 1})

	consumerExpect(t, slices.Sorted(slices.Values(seen.Await(t, 5))), "b1", "b2", "c1", "d1", "d2")
	if at := tries.All(); at[1].Sub(at[0]) < delay || at[2].Sub(at[1]) < delay {
		t.Errorf("the tries at %v came before their time", at)
	}
	s := consumerAwait(t, consumer, "only one key is left", func(s kafka.PartitionStats) bool { return s.Backlog == 2 && s.Failing != nil })
	if s.Failing.Offset != 1 || s.Failing.Attempts != 1 || s.Lag != 6 {
		t.Errorf("got %+v, failing at %+v", s, s.Failing)
	}
	testkit.Eventually(t, "a delay is no ill health", func() bool { return consumer.Health() == nil })
	testkit.Must(t, task.Stop())
	if offset := r.committed(0); offset != 1 {
		t.Errorf("committed offset %d, want that of the record that waits", offset)
	}
}

func TestAStuckKeyFillsOnlyTheBacklog(t *testing.T) {
	t.Parallel()
	r := newConsumerRig(t, 1)
	r.cluster.Options = []kgo.Opt{kgo.FetchMaxPartitionBytes(1)} // so a fetch has one write
	producer, value := r.client(), strings.Repeat("x", 10_000)
	for range 40 {
		r.writeWith(producer, 0, value)
	}
	var mended atomic.Bool
	consumer, _ := r.run(func(context.Context, ferry.Message) error {
		if mended.Load() {
			return nil
		}
		return ferry.RetryAfter(0, nil)
	}, kafka.ConsumerConfig{Concurrency: 4, MaxBacklog: 5 * len(value)})
	consumerAwait(t, consumer, "fetching pauses", func(s kafka.PartitionStats) bool { return s.Paused && s.Failing != nil })

	r.writeWith(producer, 0, value)
	if s := consumerAwait(t, consumer, "the lag stays true", func(s kafka.PartitionStats) bool { return s.Lag == 41 }); s.Backlog > 7 {
		t.Errorf("the consumer holds %d records, want five and two fetches at most", s.Backlog)
	}
	if consumer.Health() == nil {
		t.Error("a delay that pauses its partition is not reported")
	}
	mended.Store(true)
	r.awaitCommit(0, 41)
}

// A keyAudit checks the calls of several members. A record's value is its number
// within its key.
type keyAudit struct {
	*testing.T
	mu        sync.Mutex
	running   map[string]bool
	next      map[string]int // the lowest number that is not handled
	tried     map[ferry.Place]bool
	finished  [2]map[int64]bool // by partition
	overtakes int
}

func (a *keyAudit) handle(ctx context.Context, m ferry.Message) error {
	key, place := string(m.Key), ferry.PlacesOf(ctx)[0]
	number, _ := strconv.Atoi(string(m.Value))
	a.mu.Lock()
	if a.running[key] || number > a.next[key] {
		a.Errorf("key %s got number %d while running=%v and %d is next", key, number, a.running[key], a.next[key])
	}
	first := !a.tried[place]
	a.running[key], a.tried[place] = true, true
	a.mu.Unlock()

	time.Sleep(time.Duration(place.Offset%3) * time.Millisecond) // work
	a.mu.Lock()
	defer a.mu.Unlock()
	a.running[key] = false
	switch {
	case first && place.Offset%11 == 0:
		return errors.New("bad luck")
	case first && place.Offset%29 == 0:
		return ferry.RetryAfter(200*time.Millisecond, nil)
	}
	a.next[key], a.finished[place.Partition][place.Offset] = max(a.next[key], number+1), true
	if place.Offset > 0 && !a.finished[place.Partition][place.Offset-1] {
		a.overtakes++
	}
	return nil
}

func (a *keyAudit) checkCommit(partition int32, committed int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for offset := range committed {
		if !a.finished[partition][offset] {
			a.Fatalf("partition %d is committed at %d, past the unfinished %d", partition, committed, offset)
		}
	}
}

func TestKeysKeepTheirOrderThroughRebalances(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		option   kgo.GroupOpt
		protocol string
	}{
		"eager":       {kgo.Balancers(kgo.RangeBalancer()), "classic"},
		"cooperative": {kgo.Balancers(kgo.CooperativeStickyBalancer()), "classic"},
		"server side": {kgo.ServerSideBalancer(), "consumer"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newConsumerRig(t, 2)
			audit := &keyAudit{T: t, running: map[string]bool{}, next: map[string]int{}, tried: map[ferry.Place]bool{}, finished: [2]map[int64]bool{{}, {}}}
			const keys = 10 // of each partition
			producer, rounds := r.client(), 0
			join := func() *testkit.Task {
				consumer, task := r.run(audit.handle, kafka.ConsumerConfig{Concurrency: 8, GroupOptions: []kgo.GroupOpt{c.option}})
				testkit.Eventually(t, "the new member works", func() bool {
					var records []*kgo.Record
					for key := range int32(2 * keys) {
						records = append(records, &kgo.Record{Topic: r.topic, Partition: key % 2, Key: fmt.Append(nil, key), Value: fmt.Append(nil, rounds)})
					}
					testkit.Must(t, producer.ProduceSync(t.Context(), records...).FirstErr())
					rounds++
					for partition := range int32(2) {
						audit.checkCommit(partition, r.committed(partition))
					}
					return consumer.Stats().Handled > 5*keys
				})
				return task
			}
			first := join()
			join()
			if got := r.protocol(); got != c.protocol {
				t.Fatalf("the group's protocol is %q, want %q", got, c.protocol)
			}
			testkit.Must(t, first.Stop())
			for partition := range int32(2) {
				r.awaitCommit(partition, int64(rounds*keys))
				audit.checkCommit(partition, int64(rounds*keys))
			}
			audit.mu.Lock()
			defer audit.mu.Unlock()
			if audit.overtakes == 0 {
				t.Error("no record passed another")
			}
		})
	}
}

func TestAStopLeavesEveryUnfinishedKeyUncommitted(t *testing.T) {
	t.Parallel()
	r := newConsumerRig(t, 1)
	r.writeKeyed("a", "hangs", "c", "undecodable")
	record, seen := consumerValues()
	_, wait := r.start(func(ctx context.Context, m ferry.Message) error {
		switch string(m.Value) {
		case "hangs":
			<-ctx.Done()
			return ctx.Err()
		case "undecodable":
			if len(seen.All()) < 2 {
				return ferry.RetryAfter(0, nil)
			}
			return ferry.ErrUndecodable
		}
		return record(ctx, m)
	}, kafka.ConsumerConfig{Concurrency: 4, StopTimeout: 50 * time.Millisecond})
	if err := wait(); !errors.Is(err, ferry.ErrUndecodable) || !strings.Contains(err.Error(), "offset 3") {
		t.Fatalf("got %v, want the undecodable record", err)
	}
	if offset := r.committed(0); offset != 1 {
		t.Errorf("committed offset %d, want that of the record that hung", offset)
	}
}

func TestAStopFinishesEarlierRecordsSoThatItsOwnCanBeSkipped(t *testing.T) {
	t.Parallel()
	r := newConsumerRig(t, 1)
	r.writeKeyed("a1", "a2", "a3", "undecodable", "a4")
	record, seen := consumerValues()
	failed := make(chan struct{})
	_, wait := r.start(func(ctx context.Context, m ferry.Message) error {
		if string(m.Value) == "undecodable" {
			return ferry.ErrUndecodable
		}
		<-failed
		if string(m.Value) == "a2" && len(seen.All()) == 1 {
			seen.Add("a delay")
			return ferry.RetryAfter(100*time.Millisecond, nil)
		}
		return record(ctx, m)
	}, kafka.ConsumerConfig{
		Concurrency: 4, StopTimeout: time.Hour,
		Hooks: []kafka.ConsumerHooks{{OnFailed: func(f kafka.FailureInfo) {
			if f.Offset == 3 {
				close(failed)
			}
		}}},
	})
	testkit.WantError(t, wait(), ferry.ErrUndecodable, "offset 3")
	consumerExpect(t, seen.All(), "a1", "a delay", "a2", "a3")
	if skipped, err := kafka.SkipRecord(t.Context(), r.cluster, r.group, r.topic, 0, 3); !skipped {
		t.Errorf("the record that Run named cannot be skipped: %v", err)
	}
}
