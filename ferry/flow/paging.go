package flow

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/codec"
)

const (
	// sweepInterval is the least time that a key stays in memory unused,
	// while there is room.
	sweepInterval = time.Minute

	// timerBatch bounds the keys that are loaded at once for their timers.
	timerBatch = 256
)

// A pager makes a folder's table a window on a cache. A key is loaded before
// the fold sees it, and may be dropped once it is flushed.
//
// A nil pager stands for a table that has all keys, and does nothing.
type pager[S any] struct {
	table *table[S]
	ids   *stableIDs
	cache *partitionCache
	state codec.Codec[S]
	limit int

	resident map[string]residence // also the keys that turned out to have nothing
	swept    time.Time

	// The states and timers that are only in the cache. None of those timers
	// is before cursor.
	keys, timers int
	cursor       dueKey
}

type residence struct {
	due  int64 // under which the cache indexes the key
	used bool  // since the last sweep
}

// newPager gives an empty folder the contents of a cache.
func newPager[S any](f *folder[S], cache *partitionCache, limit int) *pager[S] {
	return &pager[S]{
		table: f.table, ids: f.ids, cache: cache, state: f.state, limit: limit, resident: map[string]residence{},
		keys: cache.head.Keys, timers: cache.head.Timers, cursor: dueKey{at: math.MinInt64},
	}
}

// size counts the keys that have a state, and the timers, in memory or not.
func (f *folder[S]) size() (keys, timers int) {
	keys, timers = f.table.size()
	if f.pager != nil {
		keys, timers = keys+f.pager.keys, timers+f.pager.timers
	}
	return keys, timers
}

// nextDue returns a time before which no timer is due, or never.
func (f *folder[S]) nextDue() int64 {
	due := int64(never)
	if f.pager != nil {
		due = f.pager.cursor.at
	}
	if tm := f.table.nextTimer(); tm != nil {
		due = min(due, tm.at)
	}
	return due
}

// load must come before any other use of a key.
func (p *pager[S]) load(key string) error {
	if p == nil {
		return nil
	}
	if r, ok := p.resident[key]; ok {
		if !r.used {
			p.resident[key] = residence{r.due, true}
		}
		return nil
	}
	snapshot, err := p.cache.get(snapshotPrefix + key)
	if err != nil {
		return err
	}
	if err = p.table.restore(p.state, key, snapshot); err == nil && len(p.table.timers[key]) > 0 {
		err = p.loadCauses(key)
	}
	if err != nil {
		p.forget(key)
		return fmt.Errorf("key %.60q: %w", key, err)
	}
	o := p.table.outline(key)
	p.keys, p.timers = p.keys-o.keys, p.timers-o.timers
	p.resident[key] = residence{o.due, true}
	return nil
}

func (p *pager[S]) loadCauses(key string) error {
	causes, err := p.cache.get(causesPrefix + key)
	if err == nil {
		err = p.ids.restore(key, causes)
	}
	if p.ids.series == "" { // nothing would keep them true
		p.ids.remove(key)
	}
	return err
}

// loadDue loads keys until the table's first timer is the first of all, or none
// that is only in the cache is due.
func (p *pager[S]) loadDue(now int64) error {
	for p != nil && p.cursor.at <= now {
		if tm := p.table.nextTimer(); tm != nil && (dueKey{tm.at, tm.key}).before(p.cursor) {
			break
		}
		var keys []string
		next := dueKey{at: never}
		err := p.cache.eachDue(p.cursor, func(d dueKey) bool {
			if d.at > now || len(keys) > min(timerBatch, p.limit/2) {
				next = d
				return false
			}
			keys = append(keys, d.key)
			return true
		})
		if err != nil {
			return err
		}
		for _, key := range keys {
			if err := p.load(key); err != nil {
				return err
			}
		}
		p.cursor = next
	}
	return nil
}

// save copies a flush that Kafka has confirmed: its records in the snapshot
// topic, and its checkpoint.
func (p *pager[S]) save(records []*kgo.Record, checkpoint *kgo.Record) error {
	if p == nil {
		return nil
	}
	for _, r := range records {
		p.cache.stage(r.Key, r.Value)
		key, isState := strings.CutPrefix(string(r.Key), snapshotPrefix)
		if !isState {
			continue
		}
		was, due := p.resident[key], p.table.outline(key).due
		p.cache.stageDue(key, was.due, due)
		if due != was.due {
			p.resident[key] = residence{due, was.used}
		}
	}
	keys, timers := p.table.size()
	p.cache.head.Keys, p.cache.head.Timers = p.keys+keys, p.timers+timers
	if err := p.cache.write(newAnchor(checkpoint)); err != nil {
		return err
	}
	p.shed(time.Now())
	return nil
}

// shed drops the keys that were not used since it last did, and more if there
// are still too many. The table must have nothing to flush.
func (p *pager[S]) shed(now time.Time) {
	if p == nil {
		return
	}
	crowded := len(p.resident) > p.limit
	if !crowded && now.Sub(p.swept) < sweepInterval {
		return
	}
	p.swept = now
	for key, r := range p.resident {
		if r.used {
			p.resident[key] = residence{due: r.due}
		} else {
			p.drop(key, r)
		}
	}
	// Well below the limit, so that the next sweep is many keys away.
	for key, r := range p.resident {
		if !crowded || len(p.resident) <= p.limit*3/4 {
			break
		}
		p.drop(key, r)
	}
}

func (p *pager[S]) drop(key string, r residence) {
	o := p.table.outline(key)
	p.keys, p.timers = p.keys+o.keys, p.timers+o.timers
	if place := (dueKey{r.due, key}); place.before(p.cursor) {
		p.cursor = place
	}
	p.forget(key)
}

func (p *pager[S]) forget(key string) {
	p.table.forget(key)
	delete(p.ids.timers, key)
	delete(p.resident, key)
}
