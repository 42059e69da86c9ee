package flow

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/internal/testkit/faultproxy"
)

// A viewer is a view of a rig's snapshots, behind a proxy.
type viewer struct {
	*View[string]
	*testkit.Task
	rig   *rig
	proxy *faultproxy.Proxy
}

func (r *rig) viewer() *viewer {
	r.Helper()
	v := &viewer{rig: r, proxy: faultproxy.New()}
	r.Cleanup(v.proxy.Close)
	var err error
	v.View, err = NewView(kafka.Cluster{Brokers: r.brokers, Options: []kgo.Opt{kgo.Dialer(v.proxy.Dial)}}, r.snapshots, text{},
		ViewConfig{Retry: ferry.Backoff{Max: 200 * time.Millisecond}, Logger: slog.New(slog.NewTextHandler(r.Output(), nil))})
	r.must(err)
	return v
}

func (v *viewer) start() *viewer {
	v.Task = testkit.Go(v.rig, v.Run)
	return v
}

// shows checks the states, as sorted "key=state".
func (v *viewer) shows(want ...string) {
	v.rig.Helper()
	keys, err := v.Keys("")
	v.rig.must(err)
	var got []string
	for _, key := range keys {
		state, _, err := v.Get(key)
		v.rig.must(err)
		got = append(got, key+"="+state)
	}
	v.rig.equal("the view", got, want)
}

func (v *viewer) catchUp() *viewer {
	v.rig.Helper()
	v.rig.must(testkit.Go(v.rig, v.CatchUp).Wait())
	return v
}

func TestViewFollowsAllPartitions(t *testing.T) {
	eachProtocol(t, 3, func(r *rig) {
		v := r.viewer().start() // before its topic exists
		_, _, err := v.Get("a")
		testkit.WantError(r, err, ErrNotCaughtUp)

		fold := deleting()
		fold.OnTimer = func(context.Context, *textEntry, Timer) error { return nil }
		onEvent := fold.OnEvent
		fold.OnEvent = func(ctx context.Context, entry *textEntry, e ferry.Event[string]) error {
			if e.Value == "timer" {
				entry.SetTimer("later", time.Now().Add(time.Hour))
				return nil
			}
			return onEvent(ctx, entry, e)
		}
		a := r.start(fold, Config{FlushCount: 2, DropRepeats: 10, StableIDs: "test"})
		r.write(0, "a1=1", "b=1")
		r.write(1, "a2=1", "stateless=timer")
		a.flushes.Await(r, 2)
		v.catchUp().shows("a1=1", "a2=1", "b=1")
		keys, err := v.Keys("a")
		r.must(err)
		r.equal("keys with a prefix", keys, []string{"a1", "a2"})

		r.write(0, "a1=2", "b=delete")
		a.flushes.Await(r, 3)
		v.catchUp().shows("a1=12", "a2=1")
		_, ok, err := v.Get("b")
		r.equal("a deleted key is found", ok || err != nil, false)

		r.must(v.Stop())
		_, err = v.Keys("")
		testkit.WantError(r, err, ErrNotCaughtUp)
		testkit.WantError(r, v.CatchUp(r.Context()), ErrNotCaughtUp)
	})
}

func TestViewShowsOnlyCommittedState(t *testing.T) {
	eachProtocol(t, 1, func(r *rig) {
		r.foldWith(nil, "1")
		v := r.viewer().start().catchUp()
		end := r.openSnapshot("k", "aborted")

		// An open transaction may be a flush that has just been confirmed.
		ctx, cancel := context.WithTimeout(r.Context(), 300*time.Millisecond)
		defer cancel()
		testkit.WantError(r, v.CatchUp(ctx), ErrNotCaughtUp)
		v.shows("k=1")
		end(kgo.TryAbort)
		v.catchUp().shows("k=1")
		r.foldWith(nil, "2")
		v.catchUp().shows("k=12")
	})
}

func TestViewShowsAFlushWholeAndPassesNoHole(t *testing.T) {
	r := setUp(t, 1)
	r.foldWith(nil, "a=1", "b=1")
	v := r.viewer()
	v.partitions, v.whole = []*mirrorPartition{{states: map[string]mirrored{}}}, true
	reader := mirrorReader{mirror: v.mirror, partition: v.partitions[0], outliner: newOutliner()}
	for _, record := range testkit.ReadCommitted(t, r.brokers, r.snapshots) {
		v.shows()
		r.must(reader.take(record))
	}
	v.shows("a=1", "b=1")

	v.current = true
	r.equal("a record after a hole", reader.take(&kgo.Record{Key: []byte("k:a"), Offset: reader.trail.next + 1}), errSkipped)
	v.shows("a=1", "b=1")
}

// While a view loads, compaction may remove a key's record below its goal for the
// sake of one above it.
func TestViewThatCompactionOvertakesMissesNoKey(t *testing.T) {
	r := setUp(t, 1)
	r.foldWith(nil, "a=1")
	v, client := r.viewer(), r.client(kgo.ConsumeTopics(r.snapshots), kgo.KeepControlRecords())
	topic, err := v.describe(t.Context(), client)
	r.must(err)
	v.topicID, v.partitions = topic.ID, []*mirrorPartition{{states: map[string]mirrored{}}}
	r.must(v.setGoal(t.Context(), client))
	r.foldWith(nil, "a=2")

	var log []*kgo.Record
	last := map[string]int64{}
	for len(log) == 0 || !bytes.Contains(log[len(log)-1].Value, []byte(`"offset":2`)) {
		fetches := client.PollRecords(t.Context(), 1)
		r.must(fetches.Err())
		record := fetches.Records()[0]
		log, last[string(record.Key)] = append(log, record), record.Offset
	}
	reader := mirrorReader{mirror: v.mirror, partition: v.partitions[0], outliner: newOutliner()}
	for _, record := range log {
		if record.Attrs.IsControl() || last[string(record.Key)] == record.Offset {
			r.must(reader.take(record))
		}
		_, ok, err := v.Get("a")
		r.equal("the key seems to be missing", !ok && err == nil, false)
	}
	r.equal("requests for a new goal", len(v.asking), 1)

	testkit.Eventually(t, "the next goal is reached", func() bool {
		r.must(v.setGoal(t.Context(), client))
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		for record := range client.PollFetches(ctx).RecordsAll() {
			r.must(reader.take(record))
		}
		return v.whole
	})
	v.shows("a=12")
}

func TestViewRefusesReadsUntilItHasCaughtUp(t *testing.T) {
	r := setUp(t, 1)
	r.foldWith(nil, "1")
	v := r.viewer()
	fetch := v.proxy.HoldReply(kmsg.Fetch)
	v.start()
	testkit.Eventually(t, "the view knows where the topic ends", func() bool {
		v.mu.RLock()
		defer v.mu.RUnlock()
		return fetch.Happened() && len(v.goals) > 0
	})
	_, _, err := v.Get("k")
	testkit.WantError(t, err, ErrNotCaughtUp)
	testkit.WantError(t, v.Run(t.Context()), ferry.ErrInvalid, "already running")
	fetch.Release()
	v.catchUp().shows("k=1")
}

func TestViewNoticesATopicThatWasMadeAgain(t *testing.T) {
	r := setUp(t, 1)
	r.foldWith(nil, "old=1")
	v := r.viewer().start().catchUp()
	v.shows("old=1")

	// It never sees the topic missing, and the new one is longer than the old.
	restore := v.proxy.Blackout()
	r.remakeSnapshots()
	r.input = testkit.Topic(t, r.brokers, 1)
	r.foldWith(nil, "new=1")
	r.foldWith(nil, "new=2")
	v.shows("old=1")
	restore()
	v.catchUp().shows("new=12")

	_, err := r.admin.DeleteTopic(t.Context(), r.snapshots)
	r.must(err)
	testkit.Eventually(t, "the view forgets a deleted topic unasked", func() bool {
		_, _, err := v.Get("new")
		return errors.Is(err, ErrNotCaughtUp)
	})
}

func TestViewMissesNoTombstoneThatWasCompactedAway(t *testing.T) {
	r := setUpCompacting(t)
	r.foldWith(nil, "kept=1", "gone=1")
	v := r.viewer().start().catchUp()
	restore := v.proxy.Blackout()
	r.deleteWithoutTrace("gone")
	v.shows("gone=1", "kept=1")
	restore()
	v.catchUp().shows("kept=1")
}

func TestViewNamesWhatItCannotRead(t *testing.T) {
	r := setUp(t, 1)
	r.foldWith(nil, "1")
	v := r.viewer().start()
	r.plant("k:foreign", []byte("\x01\x00\x01garbage"))
	r.plant("k:damaged", []byte("\x01\x05"))
	v.catchUp()
	for _, key := range []string{"foreign", "damaged"} {
		_, _, err := v.Get(key)
		testkit.WantError(t, err, ferry.ErrUndecodable, key)
	}
	r.plant("k:newer", []byte("\x09"))
	testkit.WantError(t, v.Wait(), ferry.ErrNewerFormat, "format 9")
	testkit.WantError(t, v.CatchUp(t.Context()), ferry.ErrNewerFormat)

	r.snapshots = r.input
	testkit.WantError(t, r.viewer().start().Wait(), ferry.ErrUndecodable, "not a flow's snapshot")

	cluster := kafka.Cluster{Brokers: r.brokers}
	_, err := NewView(cluster, "no spaces", text{}, ViewConfig{})
	testkit.WantError(t, err, ferry.ErrInvalid, "topic")
	_, err = NewView[string](cluster, r.input, nil, ViewConfig{})
	testkit.WantError(t, err, ferry.ErrInvalid, "codec")
}
