package flow

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/flow/diskcache"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

// A twin is a folder with a record of what its fold saw. Two with the same seed
// make the same choices for as long as they see the same.
type twin struct {
	*folder[string]
	fold textFold
	saw  []string
}

var twinConfig = Config{StableIDs: "twins"}

func newTwin(seed uint64, now *time.Time) *twin {
	w, random := new(twin), rand.New(rand.NewPCG(seed, 1))
	act := func(entry *textEntry, cause string) error {
		state, ok := entry.State()
		switch name := fmt.Sprint(random.IntN(2)); random.IntN(8) {
		case 0:
			entry.Delete()
		case 1:
			entry.CancelTimer(name)
		case 2, 3, 4:
			entry.SetTimer(name, now.Add(time.Duration(random.IntN(40)-3)*time.Second))
		case 5, 6:
			entry.Set(fmt.Sprint(random.Uint32()))
		}
		err := Emit(entry, text{}, ferry.Event[string]{Topic: "out"})
		w.saw = append(w.saw, fmt.Sprint(entry.Key(), cause, state, ok, w.table.emitted[len(w.table.emitted)-1].ID))
		return err
	}
	w.fold = textFold{
		Events: text{}, State: text{},
		OnEvent: func(_ context.Context, entry *textEntry, _ ferry.Event[string]) error { return act(entry, "event") },
		OnTimer: func(_ context.Context, entry *textEntry, timer Timer) error { return act(entry, fmt.Sprint(timer)) },
	}
	w.folder = newFolder(w.fold, twinConfig)
	return w
}

func (w *twin) flush(t *testing.T) (records []*kgo.Record) {
	testkit.Must(t, w.changes(func(name string, value []byte) {
		records = append(records, &kgo.Record{Key: []byte(name), Value: value})
	}))
	w.flushed()
	testkit.Must(t, w.pager.save(records, new(kgo.Record)))
	return records
}

func TestAPagedFoldSeesWhatOneInMemoryDoes(t *testing.T) {
	t.Parallel()
	const keys, limit = 40, 4
	store, err := diskcache.Cache{Dir: t.TempDir()}.Open(slog.Default())
	testkit.Must(t, err)
	defer store.Close()
	for seed := range uint64(3) {
		now, random := time.Unix(1e9, 0), rand.New(rand.NewPCG(seed, 2))
		plain, paged := newTwin(seed, &now), newTwin(seed, &now)
		space, err := store.Space(int32(seed))
		testkit.Must(t, err)
		cache := newPartitionCache(space)
		paged.pager = newPager(paged.folder, cache, limit)

		var log []*kgo.Record
		firedFromDisk := 0
		for step := range int64(1000) {
			switch choice := random.IntN(100); {
			case choice < 55:
				r := record{Message: ferry.Message{Key: fmt.Append(nil, random.IntN(keys))}, offset: step}
				for _, w := range []*twin{plain, paged} {
					_, err := w.foldRecord(t.Context(), r)
					testkit.Must(t, err)
				}
			case choice < 80:
				now = now.Add(time.Duration(random.IntN(2)) * time.Second)
				if tm := plain.table.nextTimer(); tm != nil && tm.at <= now.UnixMilli() && paged.table.timers[tm.key] == nil {
					firedFromDisk++
				}
				for _, w := range []*twin{plain, paged} {
					_, err := w.fireTimer(t.Context(), now)
					testkit.Must(t, err)
				}
			default:
				log = append(log, plain.flush(t)...)
				if paged.flush(t); max(len(paged.pager.resident), len(paged.table.states), len(paged.table.timers), len(paged.ids.timers)) > limit {
					t.Fatalf("seed %d, step %d: more than %d keys are in memory after a flush", seed, step, limit)
				}
				if choice == 99 { // a cold restart
					testkit.Must(t, cache.clear(cacheOrigin{}))
					for _, r := range log {
						testkit.Must(t, cache.restore(string(r.Key), r.Value))
						if random.IntN(50) == 0 {
							testkit.Must(t, cache.writeRestored(nil))
						}
					}
					testkit.Must(t, cache.writeRestored(nil))
				}
				if choice >= 97 {
					paged.folder = newFolder(paged.fold, twinConfig)
					paged.pager = newPager(paged.folder, cache, limit)
				}
			}
			if !slices.Equal(paged.saw, plain.saw) || fmt.Sprint(paged.size()) != fmt.Sprint(plain.size()) || paged.nextDue() > plain.nextDue() {
				t.Fatalf("seed %d, step %d: saw %q with the sizes %s and a timer at %d; want %q, %s and %d", seed, step,
					paged.saw, fmt.Sprint(paged.size()), paged.nextDue(), plain.saw, fmt.Sprint(plain.size()), plain.nextDue())
			}
			plain.saw, paged.saw = nil, nil
		}
		if firedFromDisk == 0 {
			t.Fatalf("seed %d: no timer of a dropped key came due", seed)
		}
	}
}

func TestIdleKeysAreDropped(t *testing.T) {
	t.Parallel()
	store, err := diskcache.Cache{Dir: t.TempDir()}.Open(slog.Default())
	testkit.Must(t, err)
	defer store.Close()
	space, err := store.Space(0)
	testkit.Must(t, err)
	p := newPager(newFolder(concat(), Config{}), newPartitionCache(space), 100)

	testkit.Must(t, p.load("idle"))
	for minute, want := range []int{2, 1, 1} {
		testkit.Must(t, p.load("busy"))
		p.shed(time.Unix(0, 0).Add(time.Duration(minute) * sweepInterval))
		if _, busy := p.resident["busy"]; !busy || len(p.resident) != want {
			t.Fatalf("after %d minutes the keys in memory are %v", minute, p.resident)
		}
	}
}
