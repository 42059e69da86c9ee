package flow

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/ferry-outbox/ferry-go/ferry/flow/internal/kv"
)

// A partition's keys in the cache. Package diskcache has this layout's version.
//
//	"head"                      a cacheHead, as JSON
//	"k:", "seen:", "causes:"…   the snapshot topic's records of those names
//	"t", a time and a key       nothing; the time is that of the key's first timer
const (
	headKey   = "head"
	duePrefix = 't'
)

// A dueKey is a place in the cache's index of timers.
type dueKey struct {
	at  int64
	key string
}

const signBit = 1 << 63 // flipped, so that times sort as their bytes do

func (d dueKey) encode() []byte {
	return append(binary.BigEndian.AppendUint64([]byte{duePrefix}, uint64(d.at)^signBit), d.key...)
}

func decodeDueKey(b []byte) dueKey {
	return dueKey{int64(binary.BigEndian.Uint64(b[1:]) ^ signBit), string(b[9:])}
}

func (d dueKey) before(other dueKey) bool {
	return d.at < other.at || (d.at == other.at && d.key < other.key)
}

// A cacheOrigin names the snapshots that a cache is a copy of.
type cacheOrigin struct {
	Group   string `json:"group"`
	Topic   string `json:"topic"`
	TopicID string `json:"topic_id"`
}

// A cacheHead describes the rest of a partition's cache, and is written with
// every change to it.
type cacheHead struct {
	cacheOrigin
	Anchor *anchor `json:"anchor"` // nil in the middle of a recovery
	Keys   int     `json:"keys"`
	Timers int     `json:"timers"`
}

// A partitionCache is the copy on disk of one partition's snapshots. It is only
// ever given what Kafka has committed.
type partitionCache struct {
	space   kv.Space
	head    cacheHead
	changes []kv.Change // for the next write

	outliner outliner
	restored map[string][]byte // records that a recovery has yet to write
	size     int               // their bytes
}

func newPartitionCache(space kv.Space) *partitionCache {
	return &partitionCache{space: space, outliner: newOutliner(), restored: map[string][]byte{}}
}

// errNoAnchor is for a cache that is empty, or whose last recovery was cut short.
const errNoAnchor = unusableCopy("it has no checkpoint")

// check reads the head. It returns an unusableCopy if that shows without reading
// the snapshots, which end at barrier.
func (c *partitionCache) check(origin cacheOrigin, barrier int64) error {
	head, err := c.get(headKey)
	switch {
	case err != nil:
		return err
	case head == nil:
		return errNoAnchor
	case json.Unmarshal(head, &c.head) != nil:
		return unusableCopy("it is damaged")
	case c.head.Group != origin.Group || c.head.Topic != origin.Topic:
		return unusableCopy(fmt.Sprintf("it belongs to group %q with snapshot topic %q", c.head.Group, c.head.Topic))
	case c.head.TopicID != origin.TopicID:
		return unusableCopy("the snapshot topic has been deleted and created again")
	case c.head.Anchor == nil:
		return errNoAnchor
	case c.head.Anchor.Offset >= barrier:
		return errAhead
	}
	return nil
}

func (c *partitionCache) clear(origin cacheOrigin) error {
	c.head, c.size = cacheHead{cacheOrigin: origin}, 0
	clear(c.restored)
	return c.space.Clear()
}

func (c *partitionCache) get(name string) ([]byte, error) { return c.space.Get([]byte(name)) }

// names lists the records that start with a prefix, which ends in a colon.
func (c *partitionCache) names(prefix string) (names []string, err error) {
	below := []byte(prefix)
	below[len(below)-1]++
	err = c.space.Scan([]byte(prefix), below, func(name []byte) bool {
		names = append(names, string(name))
		return true
	})
	return names, err
}

// stage notes a record for the next write.
func (c *partitionCache) stage(name, value []byte) {
	c.changes = append(c.changes, kv.Change{Key: name, Value: value})
}

// stageDue notes the times of a key's first timer before and after.
func (c *partitionCache) stageDue(key string, wasDue, due int64) {
	if due != wasDue && wasDue != never {
		c.stage(dueKey{wasDue, key}.encode(), nil)
	}
	if due != wasDue && due != never {
		c.stage(dueKey{due, key}.encode(), []byte{})
	}
}

// write stores what is staged, which brings the cache to an anchor, or to none.
func (c *partitionCache) write(reached *anchor) error {
	c.head.Anchor = reached
	head, _ := json.Marshal(c.head) // strings and integers cannot fail
	changes := append(c.changes, kv.Change{Key: []byte(headKey), Value: head})
	c.changes = nil
	return c.space.Write(changes)
}

// restoreBatch is how many bytes of records a recovery gathers for one write.
const restoreBatch = 512 << 10

// restore takes a record that a recovery has read.
func (c *partitionCache) restore(name string, value []byte) error {
	if isSnapshot(name) {
		if _, err := c.outliner.read(value); err != nil {
			return err
		}
	}
	c.restored[name] = value
	if c.size += len(name) + len(value) + 64; c.size < restoreBatch {
		return nil
	}
	return c.writeRestored(nil)
}

func (c *partitionCache) writeRestored(reached *anchor) error {
	for _, name := range slices.Sorted(maps.Keys(c.restored)) {
		value := c.restored[name]
		if c.stage([]byte(name), value); !isSnapshot(name) {
			continue
		}
		stored, err := c.get(name)
		if err != nil {
			return err
		}
		// restore or a flush has vouched for both.
		was, _ := c.outliner.read(stored)
		now, _ := c.outliner.read(value)
		c.head.Keys += now.keys - was.keys
		c.head.Timers += now.timers - was.timers
		c.stageDue(name[len(snapshotPrefix):], was.due, now.due)
	}
	c.restored, c.size = map[string][]byte{}, 0
	return c.write(reached)
}

// eachDue shows each the index of timers from a place on, until it returns false.
func (c *partitionCache) eachDue(from dueKey, each func(dueKey) bool) error {
	return c.space.Scan(from.encode(), []byte{duePrefix + 1}, func(key []byte) bool { return each(decodeDueKey(key)) })
}
