package diskcache

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ferry-outbox/ferry-go/ferry/flow/internal/kv"
)

// saveInterval bounds the changes that a crash undoes. There is no write-ahead
// log, since Kafka has them.
const saveInterval = 10 * time.Second

// A store has one database for all partitions, so that its memory does not grow
// with their number.
type store struct {
	fs     vfs.FS
	dir    string
	lock   *pebble.Lock
	log    *slog.Logger
	keys   int
	memory int64

	mu sync.Mutex
	db *database
}

// A database serves until its first failure, and is then deleted.
type database struct {
	*pebble.DB
	using sync.RWMutex // is taken whole to close it

	sound context.Context // ends with the first failure as its cause
	fail  context.CancelCauseFunc
	saver sync.WaitGroup
}

func (s *store) Resident() int { return s.keys }

func (s *store) open() (err error) {
	if s.db, err = s.openDatabase(); err != nil {
		return s.replace(err)
	}
	return nil
}

func (s *store) replace(cause error) (err error) {
	s.log.Warn("the disk cache is damaged or has failed, and begins again from Kafka", "error", cause.Error()) // slog would print Pebble's stack
	if err := os.RemoveAll(s.dir); err != nil {
		return err
	}
	s.db, err = s.openDatabase()
	return err
}

func (s *store) openDatabase() (*database, error) {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return nil, err
	}
	db := new(database)
	db.sound, db.fail = context.WithCancelCause(context.Background())
	opts := &pebble.Options{
		FormatMajorVersion:    pebble.FormatTableFormatV6,
		FS:                    &disk{FS: s.fs, fail: db.fail},
		DisableWAL:            true,
		CacheSize:             s.memory,                         // the write buffers count against it
		MemTableSize:          uint64(min(s.memory/8, 256<<20)), // up to three exist, and the filters need room
		L0StopWritesThreshold: 1000,                             // a writer must not wait for a compaction, which may be failing
		Logger:                logger{s.log},
		EventListener: &pebble.EventListener{
			BackgroundError: db.fail,
			DataCorruption:  func(info pebble.DataCorruptionInfo) { db.fail(info.Details) }, // by default it ends the process
		},
	}
	opts.Levels[0].FilterPolicy = bloom.FilterPolicy(10) // the other levels inherit it
	var err error
	if db.DB, err = pebble.Open(s.dir, opts); err != nil {
		db.fail(err)
		return nil, err
	}
	db.saver.Go(func() {
		for tick := time.Tick(saveInterval); db.sound.Err() == nil; {
			select {
			case <-tick:
				db.save()
			case <-db.sound.Done():
			}
		}
	})
	return db, nil
}

func (s *store) Space(partition int32) (kv.Space, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if cause := s.failure(); cause != nil {
		if s.db != nil {
			_ = s.db.close() // its files are about to go
			s.db = nil
		}
		if err := s.replace(cause); err != nil {
			return nil, fmt.Errorf("%w: %w", kv.ErrFailed, err)
		}
	}
	return &space{db: s.db, prefix: binary.BigEndian.AppendUint32(nil, uint32(partition))}, nil
}

func (s *store) failure() error {
	if s.db == nil {
		return errors.New("it could not be opened")
	}
	return context.Cause(s.db.sound)
}

func (s *store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	if s.db != nil {
		s.db.save()
		failure := s.failure()
		if err = s.db.close(); failure != nil {
			err = errors.Join(failure, os.RemoveAll(s.dir))
		}
	}
	return errors.Join(err, s.lock.Close())
}

// save writes the buffers out. Pebble would try for ever, so a failure ends the wait.
func (db *database) save() {
	_ = db.use(func() error { // a failure stays in db.sound
		done, err := db.AsyncFlush()
		if err == nil {
			select {
			case <-done:
			case <-db.sound.Done():
			}
		}
		return err
	})
}

func (db *database) close() error {
	db.fail(errors.New("it is closed"))
	db.saver.Wait()
	db.using.Lock()
	defer db.using.Unlock()
	return db.Close()
}

// use runs op unless the database has failed, and makes op's failure the database's.
func (db *database) use(op func() error) error {
	db.using.RLock()
	defer db.using.RUnlock()
	if db.sound.Err() == nil {
		if err := op(); err != nil {
			db.fail(err)
		}
	}
	if db.sound.Err() != nil {
		return fmt.Errorf("%w: %w", kv.ErrFailed, context.Cause(db.sound))
	}
	return nil
}

type logger struct{ log *slog.Logger }

func (logger) Infof(string, ...any) {}

func (l logger) Errorf(format string, args ...any) {
	l.log.Warn("the disk cache has trouble", "error", fmt.Sprintf(format, args...))
}

// Fatalf must not return.
func (logger) Fatalf(format string, args ...any) {
	panic("flow: disk cache: " + fmt.Sprintf(format, args...))
}
