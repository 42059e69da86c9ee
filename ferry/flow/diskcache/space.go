package diskcache

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/ferry-outbox/ferry-go/ferry/flow/internal/kv"
)

// A space is the keys that start with a partition's number.
type space struct {
	db      *database
	prefix  []byte
	scratch []byte
}

// full is valid until it is called again.
func (s *space) full(key []byte) []byte {
	s.scratch = append(append(s.scratch[:0], s.prefix...), key...)
	return s.scratch
}

func (s *space) Get(key []byte) (value []byte, err error) {
	err = s.db.use(func() error {
		// Pebble's own Get ignores the filters of the lowest level, which has
		// most keys, so every new key would cost a read.
		it, err := s.db.NewIter(&pebble.IterOptions{UseL6Filters: true})
		if err != nil {
			return err
		}
		if it.SeekPrefixGE(s.full(key)) {
			value = bytes.Clone(it.Value())
		}
		return it.Close() // with any error of the seek
	})
	return value, err
}

func (s *space) Scan(from, below []byte, each func(key []byte) bool) error {
	return s.scan(slices.Concat(s.prefix, from), slices.Concat(s.prefix, below), each)
}

func (s *space) scan(from, below []byte, each func(key []byte) bool) error {
	return s.db.use(func() error {
		it, err := s.db.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: below})
		if err != nil {
			return err
		}
		for ok := it.First(); ok && each(it.Key()[len(s.prefix):]); {
			ok = it.Next()
		}
		return it.Close()
	})
}

func (s *space) Write(changes []kv.Change) error {
	return s.db.use(func() (err error) {
		batch := s.db.NewBatch()
		defer batch.Close()
		for _, c := range changes {
			if c.Value == nil {
				err = batch.Delete(s.full(c.Key), nil)
			} else {
				err = batch.Set(s.full(c.Key), c.Value, nil)
			}
			if err != nil {
				return err
			}
		}
		return batch.Commit(pebble.NoSync)
	})
}

func (s *space) Clear() error {
	end := binary.BigEndian.AppendUint32(nil, binary.BigEndian.Uint32(s.prefix)+1)
	// A deleted range slows reads for a while, so an empty space is left alone.
	empty := true
	if err := s.scan(s.prefix, end, func([]byte) bool { empty = false; return false }); err != nil || empty {
		return err
	}
	return s.db.use(func() error { return s.db.DeleteRange(s.prefix, end, pebble.NoSync) })
}
