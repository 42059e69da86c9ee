package mongo

import (
	"context"
	"errors"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	driver "go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"

	"github.com/ferry-outbox/ferry-go/internal/backoff"
)

// A change stream costs the server work for every event that is added or removed,
// and a busy relay does not need it. So after busyEvents in one second or one
// batch the stream is closed. A timer then wakes the relay every busyTick, until
// no batch has been that large for quietPeriod.
const (
	busyEvents  = 200
	quietPeriod = 2 * time.Second
	busyTick    = 50 * time.Millisecond
)

var errBusy = errors.New("the outbox is busy")

// Watch implements [ferry.Waker] with a change stream, which costs writers
// nothing and reports their commits from any process.
func (s *Store) Watch(ctx context.Context, wake func()) error {
	return s.signal.WatchWith(withoutSession(ctx), wake, s.listen)
}

// listen uses the change stream while the outbox is quiet, and a timer while it
// is busy.
func (s *Store) listen(ctx context.Context, wake func()) error {
	for {
		if err := s.wakeOnStream(ctx, wake); ctx.Err() != nil || !errors.Is(err, errBusy) {
			return wrapError("watch", s.meta.Name, err)
		}
		s.wakeOnTimer(ctx, wake)
	}
}

// wakeOnChanges calls wake for the changes in a new stream, and returns errBusy
// when there are too many. It keeps no resume token, which the oplog could outrun;
// it calls wake once at the start, for earlier events.
func (s *Store) wakeOnChanges(ctx context.Context, wake func()) error {
	largeBatches := s.largeBatches.Load()
	stream, err := s.openChangeStream(ctx)
	if err != nil {
		return err
	}
	defer closeStream(ctx, stream)
	wake()

	for changes, since := 0, time.Now(); changes < busyEvents && s.largeBatches.Load() == largeBatches; {
		if time.Since(since) > time.Second {
			changes, since = 0, time.Now()
		}
		if stream.TryNext(ctx) { // the server waits up to a second for a change
			if changes++; stream.RemainingBatchLength() == 0 {
				wake()
			}
		} else if err := streamEnd(stream); err != nil {
			return err
		}
	}
	return errBusy
}

// streamEnd returns why a stream will bring no more changes, or nil.
func streamEnd(stream *driver.ChangeStream) error {
	if stream.Err() == nil && stream.ID() == 0 {
		return errors.New("the change stream has ended")
	}
	return stream.Err()
}

func closeStream(ctx context.Context, stream *driver.ChangeStream) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
	defer cancel()
	_ = stream.Close(ctx) // the server drops an idle cursor by itself
}

// openChangeStream opens a stream of appends and redrives.
func (s *Store) openChangeStream(ctx context.Context) (*driver.ChangeStream, error) {
	return s.events.Clone(options.Collection().SetReadConcern(readconcern.Majority())).Watch(ctx, bson.A{
		bson.M{"$match": bson.M{"operationType": bson.M{"$in": bson.A{"insert", "update", "invalidate"}}}},
		bson.M{"$project": bson.M{"_id": 1}},
	})
}

func (s *Store) wakeOnTimer(ctx context.Context, wake func()) {
	largeBatches, until := s.largeBatches.Load(), time.Now().Add(quietPeriod)
	for wake(); time.Now().Before(until) && backoff.Sleep(ctx, busyTick); wake() {
		if n := s.largeBatches.Load(); n != largeBatches {
			largeBatches, until = n, time.Now().Add(quietPeriod)
		}
	}
}
