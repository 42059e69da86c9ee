package flow

import (
	"bytes"
	"errors"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
)

// A mirrorReader holds a partition's changes back until their flush is whole.
type mirrorReader struct {
	mirror    *mirror
	partition *mirrorPartition
	trail     trail
	outliner  outliner
	pending   []mirrorChange
	hole      bool // offsets were missing since the last show
}

type mirrorChange struct {
	key     string
	deleted bool
	mirrored
}

func (mr *mirrorReader) take(r *kgo.Record) error {
	if mr.trail.next != 0 && r.Offset != mr.trail.next && mr.mirror.isCurrent() {
		return errSkipped
	}
	mr.hole = mr.hole || r.Offset != mr.trail.next
	if err := mr.trail.follow(r); err != nil {
		return err
	}
	if !r.Attrs.IsControl() {
		if err := mr.gather(string(r.Key), r.Value); err != nil {
			return final(err)
		}
	}
	if r.Attrs.IsControl() || !r.Attrs.IsTransactional() || string(r.Key) == checkpointKey {
		mr.show()
	}
	return nil
}

func (mr *mirrorReader) gather(name string, value []byte) error {
	switch key, isState := strings.CutPrefix(name, snapshotPrefix); {
	case isState:
		o, err := mr.outliner.read(value)
		if errors.Is(err, ferry.ErrNewerFormat) {
			return err
		}
		mr.pending = append(mr.pending, mirrorChange{key, err == nil && o.keys == 0, mirrored{bytes.Clone(o.state), err}})
	case name == checkpointKey:
		_, err := decodeCheckpoint(value)
		return err
	case value != nil && !isBookkeeping(name):
		// Any text would pass for a newer format, and the checkpoint tells of a true one.
		return errDamaged
	}
	return nil
}

// isBookkeeping reports whether a record holds what a flow remembers beside its keys' snapshots.
func isBookkeeping(name string) bool {
	return strings.HasPrefix(name, windowPrefix) || strings.HasPrefix(name, causesPrefix)
}

func (mr *mirrorReader) show() {
	m, p := mr.mirror, mr.partition
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range mr.pending {
		if c.deleted {
			delete(p.states, c.key)
		} else {
			p.states[c.key] = c.mirrored
		}
	}
	if mr.hole {
		m.holes++
	}
	mr.pending, mr.hole, p.next, p.anchor = nil, false, mr.trail.next, mr.trail.last
	m.settle()
}

func (m *mirror) isCurrent() bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.current
}
