package flow

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/ferry-outbox/ferry-go/ferry/flow/internal/kv"
	"github.com/ferry-outbox/ferry-go/internal/topicname"
)

// A Cache keeps a flow's state on a local disk. The only one is
// [github.com/ferry-outbox/ferry-go/ferry/flow/diskcache.Cache].
type Cache interface {
	// Open is for the flow to call.
	Open(*slog.Logger) (kv.Store, error)
}

// openCache opens the cache, if there is one, for a call of Run.
func (f *Flow) openCache() (closeCache func(), err error) {
	if f.cfg.Cache == nil {
		return func() {}, nil
	}
	if f.store, err = f.cfg.Cache.Open(f.log); err != nil {
		return nil, err
	}
	return func() {
		if err := f.store.Close(); err != nil {
			f.log.Warn("the disk cache was not saved, so the next start reads more from Kafka", "error", err)
		}
	}, nil
}

// readThroughCache is readSnapshots for a flow with a cache. It brings the cache
// up to the barrier, and leaves the keys there.
func (t *tenure[S]) readThroughCache(ctx context.Context, barrier int64) (*checkpoint, error) {
	space, err := t.store.Space(t.worker.Partition)
	if err != nil {
		return nil, err
	}
	cache := newPartitionCache(space)
	restore := func(name string, value []byte) error {
		if isSnapshot(name) || isBookkeeping(name) {
			return cache.restore(name, value)
		}
		return t.restore(name, value)
	}
	origin := cacheOrigin{t.group, t.cfg.SnapshotTopic, topicname.FormatID(t.writer.input.snapshots)}

	var saved *checkpoint
	var read trail
	if err = cache.check(origin, barrier); err == nil {
		read.from = cache.head.Anchor
		saved, err = t.readSnapshots(ctx, barrier, &read, restore)
	}
	t.warm = err == nil
	if why, unusable := errors.AsType[unusableCopy](err); unusable {
		if why != errNoAnchor {
			t.log.Warn("the disk cache is of no use, so the partition is read from Kafka", "partition", t.worker.Partition, "reason", why)
		}
		read = trail{}
		if err = cache.clear(origin); err == nil {
			saved, err = t.readSnapshots(ctx, barrier, &read, restore)
		}
	}
	if err == nil {
		err = cache.writeRestored(read.last)
	}
	if err != nil {
		return nil, err
	}
	t.pager = newPager(t.folder, cache, t.store.Resident())
	return saved, t.restoreWindow(cache)
}

// restoreWindow loads the ids of DropRepeats, which belong to no one key.
func (f *folder[S]) restoreWindow(cache *partitionCache) error {
	names, err := cache.names(windowPrefix)
	if err != nil {
		return err
	}
	for _, name := range names {
		value, err := cache.get(name)
		if err != nil {
			return err
		}
		if err := f.seen.restore(strings.TrimPrefix(name, windowPrefix), value); err != nil {
			return final(fmt.Errorf("record %.60q: %w", name, err))
		}
	}
	return nil
}
