package mongo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	driver "go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/stores/internal/storekit"
)

// Diagnose implements [ferry.Diagnoser]. It writes nothing. A user without the
// role clusterMonitor gets warnings for the settings that need it.
func (s *Store) Diagnose(ctx context.Context, _ ferry.Meta) ([]ferry.Finding, error) {
	ctx = withoutSession(ctx)
	server, err := checkServer(ctx, s.events.Database())
	if err != nil {
		return nil, wrapError("diagnose", s.meta.Name, err)
	}
	stored, err := readIdentity(ctx, s.state)
	return []ferry.Finding{
		storekit.Named("format", storekit.Format(s.meta, format, stored.ID, err)),
		storekit.Named("server", s.checkTopology(ctx, server)),
		storekit.Named("durability", s.checkJournal(ctx)),
		storekit.Named("write concern", s.checkWriteConcern(ctx)),
		storekit.Named("indexes", s.checkIndexes(ctx)),
		storekit.Named("positions", s.checkPositions(ctx)),
		storekit.Named("wake-ups", s.checkChanges(ctx)),
		storekit.Named("clone", s.checkOrigin(ctx)),
	}, nil
}

func (s *Store) admin() *driver.Database { return s.state.Database().Client().Database("admin") }

func (s *Store) checkTopology(ctx context.Context, server helloReply) ferry.Finding {
	if !server.sharded() {
		detail := fmt.Sprintf("replica set %q; members with data: %d", server.SetName, len(server.Hosts))
		if len(server.Arbiters) > 0 {
			return storekit.Warning(detail+", and an arbiter: claims wait for a majority, so one lost member can stop delivery",
				"replace the arbiter with a member that has data")
		}
		return storekit.Passed(detail)
	}
	stats, err := runCommand[struct {
		Sharded bool `bson:"sharded"`
	}](ctx, s.events.Database(), bson.D{{Key: "collStats", Value: s.events.Name()}})
	switch {
	case err != nil:
		return storekit.Unchecked(err)
	case stats.Sharded:
		return storekit.Problem(s.events.Name()+" is sharded: two shards can give out one position", "keep the outbox's collections unsharded")
	}
	return storekit.Passed("a sharded cluster, with the events on one shard")
}

func (s *Store) checkJournal(ctx context.Context) ferry.Finding {
	set, err := runCommand[struct {
		Config struct {
			Journal bool `bson:"writeConcernMajorityJournalDefault"`
		} `bson:"config"`
	}](ctx, s.admin(), bson.D{{Key: "replSetGetConfig", Value: 1}})
	switch {
	case err != nil:
		return storekit.Unchecked(err)
	case !set.Config.Journal:
		return storekit.Problem("majority writes do not wait for the journal: a power cut can lose or repeat events",
			"set writeConcernMajorityJournalDefault to true in the replica set's configuration")
	}
	return storekit.Passed("majority writes wait for the journal")
}

func (s *Store) checkWriteConcern(ctx context.Context) ferry.Finding {
	defaults, err := runCommand[bson.Raw](ctx, s.admin(), bson.D{{Key: "getDefaultRWConcern", Value: 1}})
	if err != nil {
		return storekit.Unchecked(err)
	}
	if w, _ := defaults.Lookup("defaultWriteConcern", "w").StringValueOK(); w != "majority" {
		return storekit.Warning("the default write concern is not majority: claims still use it, but a failover can undo a writer's last transactions, with their events",
			"commit with w=majority, or make that the default with setDefaultRWConcern")
	}
	return storekit.Passed("the default write concern is majority")
}

func (s *Store) checkIndexes(ctx context.Context) ferry.Finding {
	indexes, err := s.events.Indexes().ListSpecifications(ctx)
	if err != nil {
		return storekit.Unchecked(err)
	}
	for _, name := range []string{queueIndex, holdsIndex} {
		if !slices.ContainsFunc(indexes, func(index driver.IndexSpecification) bool { return index.Name == name }) {
			return storekit.Problem("the index "+name+" is missing", "run ferry migrate")
		}
	}
	for _, index := range indexes {
		if index.ExpireAfterSeconds != nil {
			return storekit.Problem(fmt.Sprintf("the index %q has a TTL, which deletes events that were never delivered", index.Name), "drop the index")
		}
	}
	return storekit.Passed("Ferry's indexes are there, and no index has a TTL")
}

// checkPositions finds events that were restored to a cluster whose time is
// behind theirs. New events would pass them.
func (s *Store) checkPositions(ctx context.Context) ferry.Finding {
	var highest uint64
	last := options.FindOne().SetHint(queueIndex).SetSort(bson.M{"pos": -1}).SetProjection(bson.M{"pos": 1})
	for lane := range s.meta.Lanes {
		for _, filter := range []bson.M{inQueue(lane), inLetters(lane)} {
			var p groupPosition
			if err := s.events.FindOne(ctx, filter, last).Decode(&p); err != nil && !errors.Is(err, driver.ErrNoDocuments) {
				return storekit.Unchecked(err)
			}
			highest = max(highest, position(p.Pos))
		}
	}
	server, err := checkServer(ctx, s.events.Database())
	if err != nil {
		return storekit.Unchecked(err)
	}
	if t := int64(timestamp(highest).T); t > max(int64(server.OperationTime.T), server.LocalTime.Unix()) {
		return storekit.Problem("some events have positions that the server's clock has yet to reach, so new events would pass them",
			"correct the server's clock, or stop the writers until "+time.Unix(t+1, 0).UTC().Format(time.RFC3339))
	}
	return storekit.Passed("the server's clock is ahead of every event")
}

func (s *Store) checkChanges(ctx context.Context) ferry.Finding {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second) // a stream waits for a majority, which may be gone
	defer cancel()
	stream, err := s.openChangeStream(ctx)
	if err == nil {
		err = stream.Close(ctx)
	}
	if err != nil {
		return storekit.Warning("no change stream, so a relay hears of events only by polling: "+err.Error(),
			"grant the action changeStream on "+s.events.Name()+", and check that a majority of the members is up")
	}
	return storekit.Passed("a change stream can be opened")
}

func (s *Store) checkOrigin(ctx context.Context) ferry.Finding {
	stored, err := readIdentity(ctx, s.state)
	if err != nil {
		return storekit.Unchecked(err)
	}
	present, err := s.origin(ctx)
	if err != nil {
		return storekit.Unchecked(err)
	}
	return storekit.Origin(stored.Origin, present)
}
