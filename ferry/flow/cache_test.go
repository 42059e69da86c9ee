package flow

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/flow/diskcache"
	"github.com/ferry-outbox/ferry-go/ferry/flow/internal/kv"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

// newCache returns one that drops all keys but one after each flush.
func (r *rig) newCache() diskcache.Cache { return diskcache.Cache{Dir: r.TempDir(), Keys: 1} }

// deleting is concat, in which the event "delete" deletes its key.
func deleting() textFold {
	return concat(func(_ context.Context, entry *textEntry, event string) error {
		if event == "delete" {
			entry.Delete()
		}
		return nil
	})
}

// foldWith runs a flow until it has folded the events, in one flush, and returns it.
func (r *rig) foldWith(cache Cache, events ...string) *node {
	r.Helper()
	r.write(0, events...)
	n := r.start(deleting(), Config{Cache: cache, FlushCount: len(events), SnapshotTopic: r.snapshots})
	n.flushes.Await(r, 1)
	r.must(n.stop())
	return n
}

func (n *node) warm() (warm []bool) {
	for _, info := range n.recoveries.All() {
		warm = append(warm, info.Warm)
	}
	return warm
}

// forge gives the key "k" a state that Kafka never had, so that a test can tell
// whether the cache was trusted. It may change the cache's head too.
func (r *rig) forge(cache Cache, change func(*cacheHead)) {
	r.Helper()
	store, err := cache.Open(slog.Default())
	r.must(err)
	space, err := store.Space(0)
	r.must(err)
	c := newPartitionCache(space)
	head, err := c.get(headKey)
	r.must(errors.Join(err, json.Unmarshal(head, &c.head)))
	change(&c.head)
	c.stage([]byte("k:k"), []byte("\x01\x00\x01forged"))
	r.must(errors.Join(c.write(c.head.Anchor), store.Close()))
}

func unchanged(*cacheHead) {}

// remakeSnapshots deletes the snapshot topic and the group's offsets, and creates the topic again.
func (r *rig) remakeSnapshots() {
	r.Helper()
	_, err := r.admin.DeleteTopic(r.Context(), r.snapshots)
	r.must(err)
	_, err = r.admin.DeleteGroup(r.Context(), r.group)
	r.must(err)
	testkit.Eventually(r, "the snapshot topic is created again", func() bool {
		created, err := kafka.EnsureTopic(r.Context(), kafka.Cluster{Brokers: r.brokers}, r.snapshots,
			kafka.TopicConfig{Partitions: 1, Settings: map[string]string{"cleanup.policy": "compact"}})
		return created && err == nil
	})
}

func TestRestartReadsOnlyWhatTheCacheLacks(t *testing.T) {
	eachProtocol(t, 1, func(r *rig) {
		cache := r.newCache()
		r.equal("the first run was warm", r.foldWith(cache, "1", "changed=1", "gone=1").warm(), []bool{false})
		r.forge(cache, unchanged)
		r.foldWith(nil, "changed=2", "gone=delete", "new=2")

		a := r.foldWith(cache, "3", "changed=3", "gone=3", "new=3")
		r.equal("the restart was warm", a.warm(), []bool{true})
		r.equal("keys recovered", a.recoveries.All()[0].Keys, 3)
		r.expectSaved(0, 10, "changed=123", "gone=3", "k=forged3", "new=23")
	})
}

func TestCacheIsNotTrusted(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*cacheHead){
		"ahead":                       func(h *cacheHead) { h.Anchor.Offset += 1000 },
		"ahead of a log that regrew":  func(h *cacheHead) { h.Anchor.Value = append(h.Anchor.Value, ' ') },
		"flushed by another producer": func(h *cacheHead) { h.Anchor.Epoch++ },
		"recovery cut short":          func(h *cacheHead) { h.Anchor = nil },
	} {
		t.Run(name, func(t *testing.T) {
			r := setUp(t, 1)
			cache := r.newCache()
			r.foldWith(cache, "1")
			r.forge(cache, change)
			r.equal("warm", r.foldWith(cache, "2").warm(), []bool{false})
			r.expectSaved(0, 2, "k=12")
		})
	}
	t.Run("another flow's", func(t *testing.T) {
		r := setUp(t, 1)
		other, cache := newRig(t, r.brokers, 1), r.newCache()
		other.foldWith(cache, "theirs", "extra=theirs")
		r.foldWith(nil, "1", "a=1")
		r.equal("warm", r.foldWith(cache, "2", "extra=2").warm(), []bool{false})
		r.equal("warm, once it is this flow's", r.foldWith(cache, "3").warm(), []bool{true})
		r.expectSaved(0, 5, "a=1", "extra=2", "k=123")
	})
	t.Run("topic made again", func(t *testing.T) {
		r := setUp(t, 1)
		cache := r.newCache()
		r.foldWith(cache, "1")
		r.remakeSnapshots()
		r.write(0, "2")
		a := r.start(concat(), Config{Cache: cache, FlushCount: 2})
		a.flushes.Await(r, 1)
		r.equal("warm", a.warm(), []bool{false})
		r.expectSaved(0, 2, "k=12")
	})
	t.Run("damaged", func(t *testing.T) {
		r := setUp(t, 1)
		cache := r.newCache()
		// The damaged key is far from the head, so the damage shows only when the fold needs it.
		filler := func(key string) string { return key + "=" + strings.Repeat("x", 10_000) }
		r.foldWith(cache, filler("a"), filler("b"), "k=<SOUND>", filler("y"), filler("z"))
		tables, err := filepath.Glob(filepath.Join(cache.Dir, "*", "*.sst"))
		r.must(err)
		damaged := 0
		for _, table := range tables {
			data, err := os.ReadFile(table)
			r.must(err)
			damaged += strings.Count(string(data), "<SOUND>")
			r.must(os.WriteFile(table, []byte(strings.ReplaceAll(string(data), "<SOUND>", "<WRONG>")), 0o600))
		}
		r.equal("places damaged", damaged, 1)

		a := r.foldWith(cache, "2")
		r.equal("warm", a.warm(), []bool{true, false})
		testkit.WantError(t, a.errors.All()[0], kv.ErrFailed)
		r.equal("the key's last snapshot", slices.Contains(r.values(r.snapshots), "\x01\x00\x01<SOUND>2"), true)
	})
}

// setUpCompacting returns a rig whose snapshot topic is compacted at once, and keeps no tombstones.
func setUpCompacting(t *testing.T) *rig {
	t.Parallel()
	r := newRig(t, testkit.BrokersV1(t), 1) // its cleaner hardly sleeps
	r.snapshots = testkit.Topic(t, r.brokers, 1, "cleanup.policy=compact", "segment.ms=100", "min.cleanable.dirty.ratio=0", "delete.retention.ms=0")
	return r
}

// deleteWithoutTrace deletes a key, and flushes the key "other" until compaction has removed the tombstone.
func (r *rig) deleteWithoutTrace(key string) {
	r.Helper()
	n := r.start(deleting(), Config{FlushCount: 1, SnapshotTopic: r.snapshots})
	r.write(0, key+"=delete")
	flushes := len(n.flushes.Await(r, 1))
	testkit.Eventually(r, "the tombstone is gone", func() bool {
		r.write(0, "other=delete")
		flushes = len(n.flushes.Await(r, flushes+1))
		return !slices.ContainsFunc(testkit.ReadCommitted(r, r.brokers, r.snapshots), func(record *kgo.Record) bool {
			return string(record.Key) == snapshotPrefix+key
		})
	})
	r.must(n.stop())
}

func TestCacheOlderThanTheTombstonesIsNotTrusted(t *testing.T) {
	r := setUpCompacting(t)
	cache := r.newCache()
	r.foldWith(cache, "kept=1", "gone=1")
	r.deleteWithoutTrace("gone")
	a := r.foldWith(cache, "kept=2", "gone=2")
	r.expectSaved(0, a.flushes.All()[0].Offset, "gone=2", "kept=12")
	r.equal("warm", a.warm(), []bool{false})
}

// Compaction may stop within the flush after the anchor, and so leave the anchor.
func TestTrailRefusesAHoleInTheNextFlush(t *testing.T) {
	r := setUp(t, 1)
	r.foldWith(nil, "1")
	r.foldWith(nil, "a=2", "b=2")
	client := r.client(kgo.ConsumeTopics(r.snapshots), kgo.KeepControlRecords())
	var log []*kgo.Record
	isCheckpoint := func(record *kgo.Record) bool { return string(record.Key) == checkpointKey }
	for last := -1; last < 0 || !slices.ContainsFunc(log[last:], isCheckpoint); {
		fetches := client.PollFetches(t.Context())
		r.must(fetches.Err())
		log = append(log, fetches.Records()...)
		last = slices.IndexFunc(log, func(record *kgo.Record) bool { return string(record.Key) == "k:a" })
	}
	log = log[1+slices.IndexFunc(log, func(record *kgo.Record) bool { return string(record.Key) == "k:k" }):]

	for removed, want := range map[string]error{"nothing": nil, barrierKey: nil, "k:a": errStale, "k:b": errStale} {
		read, err := trail{from: newAnchor(log[0])}, error(nil)
		for _, record := range log {
			if err == nil && string(record.Key) != removed {
				err = read.follow(record)
			}
		}
		r.equal("without "+removed, err, want)
	}
}

func TestCacheGetsNothingOfAnAbortedFlush(t *testing.T) {
	eachProtocol(t, 1, func(r *rig) {
		cache := r.newCache()
		r.foldWith(cache, "1")
		r.write(0, "2")
		refused := r.start(concat(func(_ context.Context, entry *textEntry, _ string) error {
			return Emit(entry, text{}, ferry.Event[string]{Topic: r.input, Value: strings.Repeat("x", 2<<20)})
		}), Config{Cache: cache, FlushCount: 1})
		testkit.WantError(r, refused.wait(), ferry.ErrPoison)
		r.abortedSnapshot("k", "aborted")

		a := r.start(concat(), Config{Cache: cache, FlushCount: 1})
		a.flushes.Await(r, 1)
		r.equal("warm", a.warm(), []bool{true})
		r.expectSaved(0, 2, "k=12")
	})
}

// openSnapshot writes a state in a transaction, and returns what ends that.
func (r *rig) openSnapshot(key, state string) (end func(kgo.TransactionEndTry)) {
	r.Helper()
	client := r.client(kgo.TransactionalID(testkit.Name(r)), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	r.must(client.BeginTransaction())
	r.must(client.ProduceSync(r.Context(), &kgo.Record{Topic: r.snapshots, Key: []byte(snapshotPrefix + key), Value: []byte("\x01\x00\x01" + state)}).FirstErr())
	return func(how kgo.TransactionEndTry) { r.must(client.EndTransaction(r.Context(), how)) }
}

func (r *rig) abortedSnapshot(key, state string) { r.openSnapshot(key, state)(kgo.TryAbort) }

func TestDroppedKeysExpire(t *testing.T) {
	r := setUp(t, 1)
	const keys = 20
	var expired testkit.Log[string]
	fold := concat(func(_ context.Context, entry *textEntry, _ string) error {
		entry.SetTimer("expiry", time.Now().Add(300*time.Millisecond))
		return nil
	})
	fold.OnTimer = func(_ context.Context, entry *textEntry, _ Timer) error {
		state, _ := entry.State()
		expired.Add(entry.Key() + "=" + state)
		entry.Delete()
		return nil
	}
	var events []string
	for i := range keys {
		events = append(events, fmt.Sprintf("%02d=%d", i, i))
	}
	r.write(0, events...)
	a := r.start(fold, Config{Cache: r.newCache(), FlushCount: 5})
	r.equal("expired", expired.Await(r, keys), events)
	r.must(a.stop())
	r.expectSaved(0, keys)
}

func TestRepeatsAreDroppedAfterAWarmRestart(t *testing.T) {
	r := setUp(t, 1)
	cfg := Config{Cache: r.newCache(), FlushCount: 1, DropRepeats: 10}
	var a *node
	for run, ids := range [][]string{{"1"}, {"1", "2"}} {
		for _, id := range ids {
			record := &kgo.Record{Topic: r.input, Key: []byte("k"), Value: []byte(id), Headers: []kgo.RecordHeader{{Key: ferry.HeaderID, Value: []byte(id)}}}
			r.must(r.producer.ProduceSync(t.Context(), record).FirstErr())
		}
		a = r.start(concat(), cfg)
		r.awaitCommit(0, int64(1+2*run))
		r.must(a.stop())
	}
	r.equal("warm", a.warm(), []bool{true})
	r.expectSaved(0, 3, "k=12")
}

func TestCachedFlowRefusesWhatItCannotRead(t *testing.T) {
	r := setUp(t, 1)
	cache := r.newCache()
	r.refused(r.start(concat(), Config{Cache: diskcache.Cache{}}), ferry.ErrInvalid, "disk cache")
	r.foldWith(cache, "1")

	r.plant("k:a", []byte("\x01\x05"))
	r.refused(r.start(concat(), Config{Cache: cache}), ferry.ErrUndecodable, `key "a"`)

	// The record is sound, so it must not go to the dead letters.
	r.plant("k:a", []byte("\x01\x00\x01garbage"))
	r.write(0, "a=2")
	dead := testkit.Topic(t, r.brokers, 1)
	r.refused(r.start(concat(), Config{Cache: cache, DeadLetterTopic: dead}), ferry.ErrUndecodable, "cannot read")
	r.equal("offset and dead letters", fmt.Sprint(r.committed(0), r.values(dead)), "1 []")
}
