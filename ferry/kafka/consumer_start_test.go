package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

func (r *consumerRig) startAt(offset kgo.Offset) {
	r.cluster.Options = []kgo.Opt{kgo.ConsumeStartOffset(offset)}
}

// commitAs commits for partition 0 as another program would.
func (r *consumerRig) commitAs(metadata string, at int64) {
	var offsets kadm.Offsets
	offsets.Add(kadm.Offset{Topic: r.topic, At: at, LeaderEpoch: -1, Metadata: metadata})
	testkit.Must(r, r.admin.CommitAllOffsets(r.Context(), r.group, offsets))
}

// remake deletes the topic, and makes another of its name.
func (r *consumerRig) remake() {
	_, err := r.admin.DeleteTopic(r.Context(), r.topic)
	testkit.Must(r, err)
	testkit.Eventually(r, "the group's offsets go with the topic", func() bool { return r.committed(0) < 0 })
	testkit.Eventually(r, "the topic is made again", func() bool {
		_, err := r.admin.CreateTopic(r.Context(), 1, -1, nil, r.topic)
		return err == nil
	})
	r.awaitLeaders(1)
}

func (r *consumerRig) awaitLeaders(partitions int) {
	testkit.Eventually(r, "the partitions have leaders", func() bool {
		ends, err := r.admin.ListEndOffsets(r.Context(), r.topic)
		return err == nil && ends.Error() == nil && len(ends[r.topic]) == partitions
	})
}

// consumerInbox returns a handler that logs the value of each id once, and counts repeats.
func consumerInbox(stored ...string) (handler ferry.Handler, effects, repeats *testkit.Log[string]) {
	effects, repeats = new(testkit.Log[string]), new(testkit.Log[string])
	ids := map[string]bool{}
	for _, id := range stored {
		ids[id] = true
	}
	return func(_ context.Context, m ferry.Message) error {
		if ids[m.ID] {
			repeats.Add(string(m.Value))
		} else {
			ids[m.ID] = true
			effects.Add(string(m.Value))
		}
		return nil
	}, effects, repeats
}

func TestConsumerStoresItsStartBeforeAnyRecordComes(t *testing.T) {
	t.Parallel()
	end := kgo.NewOffset().AtEnd()
	for name, c := range map[string]struct {
		start kgo.Offset
		want  int64
	}{
		"the end":        {end, 3},
		"before the end": {end.Relative(-1), 2},
		"a time to come": {end.AfterMilli(time.Now().Add(time.Hour).UnixMilli()), 3},
		"a past time":    {end.AfterMilli(1), 0},
		"an offset":      {end.At(1), 1},
		"a lookback":     {kgo.LookbackOffset(time.Hour), 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newConsumerRig(t, 1)
			r.write(0, "0", "1", "2")
			r.startAt(c.start)
			stop, _ := r.start(func(context.Context, ferry.Message) error { return errors.New("broken") },
				kafka.ConsumerConfig{GroupOptions: []kgo.GroupOpt{kgo.AutoCommitInterval(time.Hour)}})
			r.awaitCommit(0, c.want)
			testkit.Must(t, stop())

			r.write(0, "3")
			handler, seen := consumerValues()
			r.start(handler, kafka.ConsumerConfig{})
			r.awaitCommit(0, 4)
			consumerExpect(t, seen.All(), []string{"0", "1", "2", "3"}[c.want:]...)
		})
	}
}

func TestAMendedConsumerGetsTheFirstRecordThatANewGroupFailedOn(t *testing.T) {
	t.Parallel()
	r := newConsumerRig(t, 1)
	r.write(0, "0")
	r.startAt(kgo.NewOffset().AtEnd())
	handler, _ := consumerEvens()
	consumer, task := r.run(handler, kafka.ConsumerConfig{})
	consumerAwait(t, consumer, "the start is known", func(s kafka.PartitionStats) bool { return s.Offset == 1 })
	r.write(0, "{", "2")
	if err := task.Wait(); !errors.Is(err, ferry.ErrUndecodable) {
		t.Fatalf("got %v, want ErrUndecodable", err)
	}
	handler, seen := consumerValues()
	r.start(handler, kafka.ConsumerConfig{})
	r.awaitCommit(0, 3)
	consumerExpect(t, seen.All(), "{", "2")
}

func TestConsumerReadsAllOfAPartitionThatIsNewerThanItsGroup(t *testing.T) {
	t.Parallel()
	r := newConsumerRig(t, 1)
	r.write(0, "older than the group")
	r.startAt(kgo.NewOffset().AtEnd())
	handler, seen := consumerValues()
	stop, _ := r.start(handler, kafka.ConsumerConfig{})
	r.awaitCommit(0, 1)
	testkit.Must(t, stop())

	_, err := r.admin.CreatePartitions(t.Context(), 1, r.topic)
	testkit.Must(t, err)
	r.awaitLeaders(2)
	r.write(1, "newer")
	r.start(handler, kafka.ConsumerConfig{})
	r.awaitCommit(1, 1)
	consumerExpect(t, seen.All(), "newer")
}

func TestConsumerReadsATopicThatIsMadeAgainUnderIt(t *testing.T) {
	t.Parallel()
	underBothGroupProtocols(t, func(t *testing.T, group []kgo.GroupOpt) {
		r := newConsumerRig(t, 1)
		r.startAt(kgo.NewOffset().AtEnd())
		r.write(0, "old 0", "old 1")
		// The first release handled both, and crashed when it had committed one.
		r.commitAs("a member's id", 1)
		handler, effects, repeats := consumerInbox(r.topic+"/0/0", r.topic+"/0/1")
		var trouble testkit.Log[error]
		cfg := kafka.ConsumerConfig{GroupOptions: group, Hooks: []kafka.ConsumerHooks{{OnError: trouble.Add}}}
		stop, _ := r.start(handler, cfg)
		r.awaitCommit(0, 2)

		r.remake()
		r.write(0, "new 0", "new 1", "new 2")
		r.awaitCommit(0, 3)
		testkit.Must(t, stop())
		if err := errors.Join(trouble.All()...); !errors.Is(err, kerr.UnknownTopicID) || !strings.Contains(err.Error(), "another topic has taken its name") {
			t.Errorf("OnError got %v, want word of the new topic", err)
		}

		// Another process gives the same ids, after a crash that lost a commit.
		commits, err := r.admin.FetchOffsets(t.Context(), r.group)
		testkit.Must(t, err)
		r.commitAs(commits[r.topic][0].Metadata, 2)
		r.start(handler, cfg)
		r.awaitCommit(0, 3)
		consumerExpect(t, effects.All(), "new 0", "new 1", "new 2")
		consumerExpect(t, repeats.All(), "old 1", "new 2")
	})
}

func TestADeletedTopicHoldsUpNoOtherAndEveryMemberReadsTheNext(t *testing.T) {
	t.Parallel()
	r := newConsumerRig(t, 2)
	other := *r
	other.topic = testkit.Topic(t, r.cluster.Brokers, 1)
	var ids testkit.Log[string]
	var members [2]*kafka.Consumer
	for i := range members {
		var err error
		members[i], err = kafka.NewConsumer(r.cluster, r.group, []string{r.topic, other.topic},
			func(_ context.Context, m ferry.Message) error { ids.Add(m.ID); return nil }, consumerHurried(kafka.ConsumerConfig{}))
		testkit.Must(t, err)
		testkit.Go(t, members[i].Run)
	}
	testkit.Eventually(t, "both members work", func() bool {
		return len(members[0].Stats().Partitions) > 0 && len(members[1].Stats().Partitions) > 0
	})
	_, err := r.admin.DeleteTopic(t.Context(), r.topic)
	testkit.Must(t, err)
	testkit.Eventually(t, "Health names the topic", func() bool { return strings.Contains(fmt.Sprint(members[0].Health()), r.topic) })
	other.write(0, "a")
	other.awaitCommit(0, 1)

	_, err = r.admin.CreateTopic(t.Context(), 3, -1, nil, r.topic)
	testkit.Must(t, err)
	r.awaitLeaders(3)
	for partition := range int32(3) {
		r.write(partition, "new")
		r.awaitCommit(partition, 1)
	}
	for _, id := range ids.Await(t, 4) {
		if strings.Contains(id, "@") != strings.HasPrefix(id, r.topic) {
			t.Errorf("got the id %s; only the new topic's should name it", id)
		}
	}
}

func TestConsumerResumesTopicsThatAPatternAdds(t *testing.T) {
	t.Parallel()
	r := newConsumerRig(t, 1)
	pattern := r.topic
	r.topic += "-eu"
	_, err := r.admin.CreateTopic(t.Context(), 1, -1, nil, r.topic)
	testkit.Must(t, err)
	t.Cleanup(func() { _, _ = r.admin.DeleteTopic(context.Background(), r.topic) })
	r.awaitLeaders(1)
	r.write(0, "handled", "new")
	r.commitAs("", 1)

	r.cluster.Options = []kgo.Opt{kgo.ConsumeRegex()}
	handler, seen := consumerValues()
	consumer, err := kafka.NewConsumer(r.cluster, r.group, []string{pattern}, handler, consumerHurried(kafka.ConsumerConfig{}))
	testkit.Must(t, err)
	testkit.Go(t, consumer.Run)
	r.awaitCommit(0, 2)
	consumerExpect(t, seen.All(), "new")
}

func TestConsumerIgnoresACommitThatWasMeantForTheDeletedTopic(t *testing.T) {
	t.Parallel()
	r := newConsumerRig(t, 1)
	r.write(0, "old")
	handler, effects, _ := consumerInbox()
	stop, _ := r.start(handler, kafka.ConsumerConfig{})
	r.awaitCommit(0, 1)
	testkit.Must(t, stop())
	commits, err := r.admin.FetchOffsets(t.Context(), r.group)
	testkit.Must(t, err)

	r.remake()
	r.write(0, "new 0", "new 1")
	r.commitAs(commits[r.topic][0].Metadata, 1) // brokers before 4.2 take commits by name
	r.start(handler, kafka.ConsumerConfig{})
	r.awaitCommit(0, 2)
	consumerExpect(t, effects.All(), "old", "new 0", "new 1")
}

func TestIDsFromPlaceDifferInATopicThatWasMadeAgainUnseen(t *testing.T) {
	t.Parallel()
	r := newConsumerRig(t, 1)
	handler, effects, _ := consumerInbox()
	for i := range 2 {
		r.write(0, fmt.Sprint("topic ", i))
		stop, _ := r.start(handler, kafka.ConsumerConfig{IDHeader: ferry.IDFromPlace})
		r.awaitCommit(0, 1)
		testkit.Must(t, stop())
		r.remake()
	}
	consumerExpect(t, effects.All(), "topic 0", "topic 1")
}

func TestConsumerRefusesTheOffsetsOfANewerRelease(t *testing.T) {
	t.Parallel()
	r := newConsumerRig(t, 1)
	r.write(0, "a")
	r.commitAs("ferry-consumer/2 who knows", 0)
	handler, seen := consumerValues()
	_, wait := r.start(handler, kafka.ConsumerConfig{})
	if err := wait(); !errors.Is(err, ferry.ErrNewerFormat) || !errors.Is(err, ferry.ErrFatal) || len(seen.All()) > 0 {
		t.Errorf("got %v after handling %v, want ErrNewerFormat at once", err, seen.All())
	}
}
