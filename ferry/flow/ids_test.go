package flow

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

func (r *rig) ids(topic string) (ids []string) {
	r.Helper()
	for _, record := range testkit.ReadCommitted(r, r.brokers, topic, 0) {
		ids = append(ids, kafkax.Message(record).ID)
	}
	return ids
}

// formats lists the kinds of record in the snapshot topic, with their versions.
func (r *rig) formats() []string {
	r.Helper()
	found := map[string]bool{}
	for _, record := range testkit.ReadCommitted(r, r.brokers, r.snapshots, 0) {
		if kind, _, _ := strings.Cut(string(record.Key), ":"); record.Value != nil {
			found[fmt.Sprint(kind, record.Value[0])] = true
		}
	}
	return slices.Sorted(maps.Keys(found))
}

func TestRepeatedIDsAreDroppedAcrossOwners(t *testing.T) {
	r := setUp(t, 1)
	cfg := Config{FlushCount: 1, DropRepeats: 100}
	r.send(message("e1", "a", "1"), message("e1", "a", "1"), message("e1", "b", "2"))
	a := r.start(concat(), cfg)
	r.awaitCommit(0, 3)
	r.must(a.stop())
	r.equal("repeats", a.Stats().Repeats, int64(1))

	r.send(message("e1", "a", "1"), message("e2", "a", "3"))
	b := r.start(concat(), cfg)
	r.awaitCommit(0, 5)
	r.must(b.stop())
	r.expectSaved(0, 5, "a=13", "b=2")

	r.send(message("e1", "a", "1"))
	r.start(concat(), Config{FlushCount: 1})
	r.awaitCommit(0, 6)
	r.expectSaved(0, 6, "a=131", "b=2")
}

func TestIDAndTypeMayComeFromOtherHeaders(t *testing.T) {
	r := setUp(t, 1)
	part := func(id string) ferry.Message {
		m := message("copied", "k", "")
		m.Headers = []ferry.Header{{Key: "ce_id", Value: []byte(id)}, {Key: "ce_type", Value: []byte("Part")}}
		return m
	}
	input := []ferry.Message{part("a"), part("b"), part("a"), part("c")}
	r.send(input...)
	fold := concat()
	fold.OnEvent = func(ctx context.Context, entry *textEntry, e ferry.Event[string]) error {
		state, _ := entry.State()
		place, _ := ferry.PlaceOf(ctx)
		entry.Set(fmt.Sprintf("%s(%s %s %d)", state, e.Type, e.ID, place.Offset))
		return nil
	}
	const want = "(Part a 0)(Part b 1)(Part c 3)"
	cfg := Config{FlushCount: 1, DropRepeats: 10, IDHeader: "ce_id", TypeHeader: "ce_type"}
	r.start(fold, cfg)
	r.awaitCommit(0, 4)
	r.expectSaved(0, 4, "k="+want)

	for header, want := range map[string]string{
		"ce_id": want, "": "(Part copied 0)", ferry.IDFromPlace: "(Part in/0/0 0)(Part in/0/1 1)(Part in/0/2 2)(Part in/0/3 3)",
	} {
		cfg.IDHeader = header
		d := r.driver(fold, cfg)
		r.must(d.SendMessages(t.Context(), input...))
		state, _ := d.State("k")
		r.equal("the driver's state", state, want)
	}
}

func TestWindowHoldsTheLastEventsThroughRecoveries(t *testing.T) {
	r := &rig{TB: t}
	for seed, size := range []int{1, 2, pageSize - 1, pageSize, pageSize + 1, 3 * pageSize} {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		d := r.driver(concat(emitTo("out"), func(_ context.Context, entry *textEntry, _ string) error { entry.Delete(); return nil }),
			Config{DropRepeats: size})
		var folded []string
		for step := range 2000 {
			id := fmt.Sprint(random.IntN(2*size + 1))
			isNew := !slices.Contains(folded[max(0, len(folded)-size):], id)
			if isNew {
				folded = append(folded, id)
			}
			r.must(d.SendMessages(t.Context(), message(id, "k", "")))
			r.equal(fmt.Sprintf("folded at step %d of size %d", step, size), len(d.Emitted()) == 1, isNew)
			r.equal("bounded", len(d.saved) <= size/pageSize+2 && len(d.folder.seen.numbers) < size+pageSize, true)
			if random.IntN(50) == 0 {
				r.must(d.recover())
			}
		}
		r.equal("some were dropped", len(folded) < 2000, true)
	}
}

func TestDamagedIDRecordsAreRefused(t *testing.T) {
	page := "\x02" + strings.Repeat("x", digestSize)
	for _, c := range [][2]string{
		{"seen:0", "\x02"}, {"seen:0", page + "x"}, {"seen:-1", page}, {"seen:x", page},
		{"seen:0", "\x02" + strings.Repeat("x", digestSize*(pageSize+1))},
		{"causes:k", ""}, {"causes:k", page}, {"causes:k", "\x02\x01" + page[1:]},
	} {
		testkit.WantError(t, newFolder(concat(), Config{}).restore(c[0], []byte(c[1])), ferry.ErrUndecodable)
	}
}

// reminding emits twice for each event, and once more from a timer that is due by the clock.
func reminding(out string, after time.Duration) textFold {
	fold := concat(emitTo(out), emitTo(out), func(_ context.Context, entry *textEntry, _ string) error {
		entry.SetTimer("remind", entry.Now().Add(after))
		return nil
	})
	fold.OnTimer = func(ctx context.Context, entry *textEntry, _ Timer) error { return emitTo(out)(ctx, entry, "") }
	return fold
}

func TestStableIDsAreTheSameWhenTheInputIsFoldedAgain(t *testing.T) {
	r := setUp(t, 1)
	out := testkit.Topic(t, r.brokers, 1)
	r.send(message("e1", "a", "1"), message("e1", "b", "2"))
	cfg := Config{FlushCount: 1, StableIDs: "reminders"}
	run := func(flushes int) {
		n := r.start(reminding(out, 0), cfg)
		n.flushes.Await(r, flushes)
		r.must(n.stop())
	}
	run(4)
	first := slices.Sorted(slices.Values(r.ids(out)))
	r.equal("distinct ids", len(slices.Compact(slices.Clone(first))), 6)

	// Another group folds it all again, and its timers outlive their owner.
	r.group, cfg.SnapshotTopic = testkit.Name(t), testkit.Topic(t, r.brokers, 1, "cleanup.policy=compact")
	crashing := reminding(out, 0)
	crashing.OnTimer = func(context.Context, *textEntry, Timer) error { return ferry.ErrFatal }
	r.refused(r.start(crashing, cfg), ferry.ErrFatal, "remind")
	r.start(reminding(out, 0), cfg)
	testkit.Eventually(r, "all is emitted again", func() bool { return len(r.ids(out)) >= 12 })
	r.equal("ids", slices.Sorted(slices.Values(r.ids(out)[6:])), first)
}

// Inboxes hold these ids, so no release may make others.
func TestStableIDsNeverChange(t *testing.T) {
	r := &rig{TB: t}
	emit := func(series string) (ids []string) {
		d := r.driver(reminding("out", time.Hour), Config{StableIDs: series})
		r.must(d.SendMessages(t.Context(), message("e1", "k", "1")))
		r.must(d.Advance(t.Context(), time.Hour))
		for _, m := range d.Emitted() {
			ids = append(ids, m.ID)
		}
		r.equal("records left, once the timer has fired", len(d.saved), 1)
		return ids
	}
	want := []string{"684bc7c5-d549-877b-be47-86e020dfbd95", "cedf96b0-7986-8af5-ad1b-1d6e2097a675", "f5986c2f-8c55-86be-ac0b-0f1b972ed336"}
	r.equal("ids", emit("s"), want)
	r.equal("another flow's id is among them", slices.Contains(want, emit("other")[0]), false)
	random := emit("")
	r.equal("ids repeat without the option", slices.Contains(random, emit("")[0]), false)
}

func TestOnlyNewOptionsWriteWhatTheFirstReleaseRefuses(t *testing.T) {
	r := setUp(t, 1)
	out := testkit.Topic(t, r.brokers, 1)
	r.write(0, "1")
	a := r.start(reminding(out, time.Hour), Config{FlushCount: 1, FoldTimeout: time.Hour})
	a.flushes.Await(r, 1)
	r.must(a.stop())
	r.equal("formats", r.formats(), []string{"checkpoint1", "k1"})

	r.write(0, "2")
	cfg := Config{FlushCount: 1, DropRepeats: 1, StableIDs: "s", MoreInputs: []string{testkit.Topic(t, r.brokers, 1)}}
	r.start(reminding(out, time.Hour), cfg).flushes.Await(r, 1)
	r.equal("formats", r.formats(), []string{"causes2", "checkpoint1", "checkpoint2", "k1", "seen2"})
}

// The fixture is frozen: every later release must recover it. Its topic is "in".
func TestRecoversFormat2(t *testing.T) {
	r := &rig{TB: t}
	d := r.driver(reminding("out", time.Hour), Config{DropRepeats: 10, StableIDs: "s"})
	for _, record := range r.fixture("testdata/format2.json") {
		if string(record.Key) != checkpointKey {
			d.saved[string(record.Key)] = record.Value
			continue
		}
		c, err := decodeCheckpoint(record.Value)
		r.must(err)
		r.equal("checkpoint", *c, checkpoint{Group: "g", Topic: "in", Partitions: 1, Offset: 1, More: []position{{"more", "AQ", 7, true}}})
	}
	r.must(d.recover())
	r.must(d.SendMessages(t.Context(), message("e1", "k", "1")))
	emitted := d.Emitted()
	r.equal("emitted by the timer, and not for the repeat", fmt.Sprintf("%d %s %s", len(emitted), emitted[0].Value, emitted[0].ID), "1 1 f5986c2f-8c55-86be-ac0b-0f1b972ed336")
}

func TestStableIDsDoNotDependOnWhetherTheFlowReadAnEarlierTopic(t *testing.T) {
	r := setUp(t, 1)
	out := testkit.Topic(t, r.brokers, 1)
	r.foldAndStop()
	r.remake(r.input, nil)
	r.write(0, "it has no id")
	cfg := Config{FlushCount: 1, StableIDs: "s", AllowRemadeInputs: true}
	a := r.start(concat(emitTo(out)), cfg)
	a.flushes.Await(r, 1)
	r.must(a.stop())

	r.group, cfg.SnapshotTopic = testkit.Name(t), testkit.Topic(t, r.brokers, 1, "cleanup.policy=compact")
	r.start(concat(emitTo(out)), cfg).flushes.Await(r, 1)
	ids := r.ids(out)
	r.equal("the rebuilt flow's id", ids[1:], ids[:1])
}
