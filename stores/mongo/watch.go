package mongo

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	driver "go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
)

// A change stream costs the server work for every event, and a relay that is
// busy has no need of it. So a stream that brings busyChanges within a second
// is closed for restTime, and a ticker stands in for it.
const (
	busyChanges = 200
	restTime    = 2 * time.Second
	restTick    = 5 * time.Millisecond
)

// Watch implements [ferry.Waker] with a change stream, which costs writers
// nothing and reports their commits from any process.
func (s *Store) Watch(ctx context.Context, wake func()) error {
	var local sync.WaitGroup
	defer local.Wait()
	ctx, cancel := context.WithCancel(withoutSession(ctx))
	defer cancel()
	local.Go(func() { _ = s.signal.Watch(ctx, wake) }) // it ends only with ctx

	for {
		err := s.followUntilBusy(ctx, wake)
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			return failed("watch", s.meta.Name, err)
		}
		rest(ctx, wake)
	}
}

// followUntilBusy starts from the present, not from a saved place that the
// oplog could lose, and wakes once for whatever came before.
func (s *Store) followUntilBusy(ctx context.Context, wake func()) error {
	stream, err := s.changes(ctx)
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortLimit)
		defer cancel()
		_ = stream.Close(ctx) // the server drops an idle cursor by itself
	}()
	wake()

	changes, since := 0, time.Now()
	for stream.Next(ctx) {
		if time.Since(since) > time.Second {
			changes, since = 0, time.Now()
		}
		if changes++; changes >= busyChanges {
			return nil
		}
		if stream.RemainingBatchLength() == 0 {
			wake()
		}
	}
	if err := stream.Err(); err != nil {
		return err
	}
	return errors.New("the change stream has ended")
}

// changes opens a stream of appends and redrives.
func (s *Store) changes(ctx context.Context) (*driver.ChangeStream, error) {
	return s.events.Clone(options.Collection().SetReadConcern(readconcern.Majority())).Watch(ctx, bson.A{
		bson.M{"$match": bson.M{"operationType": bson.M{"$in": bson.A{"insert", "update", "invalidate"}}}},
		bson.M{"$project": bson.M{"_id": 1}},
	})
}

func rest(ctx context.Context, wake func()) {
	ctx, cancel := context.WithTimeout(ctx, restTime)
	defer cancel()
	ticker := time.NewTicker(restTick)
	defer ticker.Stop()
	for {
		wake()
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}
