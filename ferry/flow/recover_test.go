package flow

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

func (r *rig) refused(n *node, kind error, words string) {
	r.Helper()
	if err := n.wait(); !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
		r.Fatalf("got %v, want %q about %q", err, kind, words)
	}
}

// foldAndStop leaves the state "12" at offset 2.
func (r *rig) foldAndStop() {
	r.Helper()
	r.write(0, "1", "2")
	a := r.start(concat(), Config{FlushCount: 2})
	r.awaitCommit(0, 2)
	r.must(a.stop())
}

func (r *rig) plant(key string, value []byte) {
	r.Helper()
	r.must(r.producer.ProduceSync(r.Context(), &kgo.Record{Topic: r.snapshots, Key: []byte(key), Value: value}).FirstErr())
}

// remake deletes a topic, and creates another of its name with one partition.
func (r *rig) remake(topic string, settings map[string]string) {
	r.Helper()
	_, err := r.admin.DeleteTopic(r.Context(), topic)
	r.must(err)
	testkit.Eventually(r, "the topic is created again", func() bool {
		created, err := kafka.EnsureTopic(r.Context(), kafka.Cluster{Brokers: r.brokers}, topic, kafka.TopicConfig{Partitions: 1, Settings: settings})
		return created && err == nil
	})
	r.producer = r.client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
}

func (r *rig) offset(at int64) (o kadm.Offsets) {
	o.AddOffset(r.input, 0, at, -1)
	return o
}

// fixture reads the records of a snapshot topic from a file.
func (r *rig) fixture(file string) (records []*kgo.Record) {
	r.Helper()
	data, err := os.ReadFile(file)
	r.must(err)
	var fixture []struct {
		Key   string
		Value *string // one character for each byte
	}
	r.must(json.Unmarshal([]byte(strings.NewReplacer("GROUP", r.group, "TOPIC", r.input).Replace(string(data))), &fixture))
	for _, record := range fixture {
		var value []byte
		if record.Value != nil {
			for _, c := range *record.Value {
				value = append(value, byte(c))
			}
		}
		records = append(records, &kgo.Record{Key: []byte(record.Key), Value: value})
	}
	return records
}

// The fixture is frozen: every later release must recover it.
func TestRecoversFormat1(t *testing.T) {
	r := setUp(t, 1)
	r.snapshots = testkit.Topic(t, r.brokers, 1, "cleanup.policy=compact")
	for _, record := range r.fixture("testdata/format1.json") {
		r.plant(string(record.Key), record.Value)
	}
	r.write(0, "saved", "saved", "saved", "plain=3", "deleted=4", "empty=5")

	var fired testkit.Log[string]
	fold := concat()
	fold.OnTimer = func(_ context.Context, entry *textEntry, timer Timer) error {
		fired.Add(entry.Key() + " " + timer.Name + " " + timer.At.UTC().Format("2006-01-02T15:04:05.000"))
		return nil
	}
	a := r.start(fold, Config{SnapshotTopic: r.snapshots, FlushCount: 1})
	recovered := a.recoveries.Await(r, 1)[0]
	r.equal("recovery", recovered, RecoveryInfo{Offset: 3, Keys: 3, Timers: 2, Start: recovered.Start, End: recovered.End})
	r.equal("fired", fired.Await(r, 2), []string{"timed due 2001-09-09T01:46:40.000", "stateless wake 2001-09-09T01:46:40.001"})
	r.awaitCommit(0, 6)
	r.expectSaved(0, 6, "deleted=4", "empty=5", "plain=123", "timed=x")
}

func TestRefusesSnapshotsItCannotRead(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		key, value string
		kind       error
		words      string
	}{
		"newer snapshot":   {"k:a", "\x02\x00\x01x", ferry.ErrNewerFormat, "format 2"},
		"newer checkpoint": {"checkpoint", "\x03{}", ferry.ErrNewerFormat, "upgrade Ferry"},
		"newer ids":        {"seen:0", "\x03", ferry.ErrNewerFormat, "format 3"},
		"newer causes":     {"causes:a", "\x03", ferry.ErrNewerFormat, "format 3"},
		"newer record":     {"unknown", "\x02", ferry.ErrNewerFormat, "format 2"},
		"damaged":          {"k:a", "\x01\x05", ferry.ErrUndecodable, `key "a"`},
		"foreign state":    {"k:a", "\x01\x00\x01garbage", ferry.ErrUndecodable, "cannot read"},
	} {
		t.Run(name, func(t *testing.T) {
			r := setUp(t, 1)
			r.snapshots = testkit.Topic(t, r.brokers, 1, "cleanup.policy=compact")
			r.plant(c.key, []byte(c.value))
			r.write(0, "1")
			a := r.start(concat(), Config{SnapshotTopic: r.snapshots})
			r.refused(a, c.kind, c.words)
			r.equal("events folded", len(a.folded.All()), 0)
		})
	}
}

func TestRefusesTopicsThatDoNotFit(t *testing.T) {
	r := setUp(t, 1)
	with := func(partitions int, policy string) *node {
		return r.start(concat(), Config{SnapshotTopic: testkit.Topic(t, r.brokers, partitions, "cleanup.policy="+policy)})
	}
	r.refused(with(1, "compact,delete"), ferry.ErrInvalid, "cleanup.policy")
	r.refused(with(2, "compact"), ferry.ErrInvalid, "2 partitions and the input has 1")
	missing := testkit.Name(t)
	r.refused(r.start(concat(), Config{DeadLetterTopic: missing}), ferry.ErrTopicUnavailable, missing)
	r.input = missing
	r.refused(r.start(concat(), Config{}), ferry.ErrTopicUnavailable, missing)
}

func TestRefusesSnapshotsOfOtherInput(t *testing.T) {
	r := setUp(t, 1)
	r.foldAndStop()
	empty := testkit.Topic(t, r.brokers, 1, "cleanup.policy=compact")
	r.refused(r.start(concat(), Config{SnapshotTopic: empty}), ferry.ErrInvalid, "no checkpoint")

	group := r.group
	r.group = testkit.Name(t)
	r.refused(r.start(concat(), Config{SnapshotTopic: r.snapshots}), ferry.ErrInvalid, "belong to group")

	r.group = group
	r.remake(r.input, nil)
	r.refused(r.start(concat(), Config{}), ferry.ErrInvalid, "created again")
}

func TestResumesFromTheSnapshotsWhenTheOffsetWasReset(t *testing.T) {
	r := setUp(t, 1)
	r.foldAndStop()
	r.must(r.admin.CommitAllOffsets(t.Context(), r.group, r.offset(0)))
	r.write(0, "3")
	r.start(concat(), Config{FlushCount: 1})
	r.awaitCommit(0, 3)
	r.expectSaved(0, 3, "k=123")
}

func TestDeletedInputStopsTheFlowUnlessGapsAreAllowed(t *testing.T) {
	r := setUp(t, 1)
	r.foldAndStop()
	r.write(0, "3", "4")
	_, err := r.admin.DeleteRecords(t.Context(), r.offset(3))
	r.must(err)
	r.refused(r.start(concat(), Config{}), ferry.ErrInvalid, "offsets 2 to 2 were deleted")

	r.start(concat(), Config{AllowGaps: true, FlushCount: 1})
	r.awaitCommit(0, 4)
	r.expectSaved(0, 4, "k=124")
}
