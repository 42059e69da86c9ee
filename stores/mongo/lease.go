package mongo

import (
	"context"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	driver "go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/storekit"
)

// fromNow is the expression for a time by the server's clock.
func fromNow(d time.Duration) bson.M {
	return bson.M{"$add": bson.A{"$$NOW", (d + time.Millisecond - 1).Milliseconds()}}
}

// isExpired is the expression that holds for old leases and session listings.
var isExpired = bson.M{"$eq": bson.A{true, bson.M{"$and": bson.A{"$expires", bson.M{"$lte": bson.A{"$expires", "$$NOW"}}}}}}

// Lease implements [ferry.Store]. It fails once the stored outbox is no longer
// the one that was opened.
func (s *Store) Lease(ctx context.Context, l ferry.Lease) ([]ferry.Lease, error) {
	live, err := s.lease(withoutSession(ctx), l)
	return live, failed("lease", s.meta.Name, err)
}

func (s *Store) lease(ctx context.Context, l ferry.Lease) ([]ferry.Lease, error) {
	if err := s.saveLease(ctx, l); err != nil {
		return nil, err
	}
	docs, err := all[bson.Raw](ctx, func() (*driver.Cursor, error) {
		return s.state.Aggregate(ctx, bson.A{
			bson.M{"$set": bson.M{"expired": isExpired}},
			bson.M{"$match": bson.M{"$or": bson.A{bson.M{"_id": identityID}, bson.M{"relay": bson.M{"$exists": true}}, bson.M{"expired": true}}}},
		})
	})
	if err != nil {
		return nil, err
	}
	if err := s.checkIdentity(docs); err != nil {
		return nil, err
	}
	var live []ferry.Lease
	var sweep bool
	for _, raw := range docs {
		var doc struct {
			Relay   string `bson:"relay"`
			State   []byte `bson:"state"`
			Expired bool   `bson:"expired"`
		}
		if err := bson.Unmarshal(raw, &doc); err != nil {
			return nil, err
		}
		if doc.Expired {
			sweep = true
		} else if doc.Relay != "" {
			live = append(live, ferry.Lease{Relay: doc.Relay, State: doc.State})
		}
	}
	if sweep && l.Relay != "" {
		_, err = s.state.DeleteMany(ctx, bson.M{"$expr": isExpired})
	}
	return live, err
}

func (s *Store) saveLease(ctx context.Context, l ferry.Lease) (err error) {
	switch id := "lease/" + l.Relay; {
	case l.Relay == "":
	case l.TTL <= 0:
		_, err = s.state.DeleteOne(ctx, bson.M{"_id": id})
	default:
		lease := bson.M{"relay": bson.M{"$literal": l.Relay}, "state": l.State, "expires": fromNow(l.TTL)}
		_, err = s.state.UpdateByID(ctx, id, bson.A{bson.M{"$set": lease}}, options.UpdateOne().SetUpsert(true))
	}
	return err
}

// checkIdentity looks among docs for the identity that the Store was opened with.
func (s *Store) checkIdentity(docs []bson.Raw) error {
	for _, raw := range docs {
		if id, _ := raw.Lookup("_id").StringValueOK(); id != identityID {
			continue
		}
		stored, err := decodeIdentity(raw)
		if err != nil {
			return err
		}
		return storekit.CheckID(s.meta, stored.ID)
	}
	return errMissing
}
