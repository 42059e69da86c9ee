package mongo

import (
	"context"
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	driver "go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/stores/internal/storekit"
)

// format is the version of the stored layout, of outboxes and inboxes alike.
const format = 1

const (
	identityID = "meta"
	queueIndex = "ferry_queue"
	holdsIndex = "ferry_holds"
)

// An identity is the document that describes an outbox or an inbox. Without it,
// the outbox or inbox counts as not migrated.
type identity struct {
	Format int    `bson:"format"`
	ID     string `bson:"id,omitempty"`
	Lanes  int    `bson:"lanes,omitempty"`
	Origin string `bson:"origin,omitempty"` // where the outbox was when it got ID; see Store.origin
}

var errMissing = fmt.Errorf("it is not in this database; migrate it first: %w", ferry.ErrNotMigrated)

func readIdentity(ctx context.Context, coll *driver.Collection) (identity, error) {
	var stored identity
	raw, err := coll.FindOne(ctx, bson.M{"_id": identityID}).Raw()
	if errors.Is(err, driver.ErrNoDocuments) {
		return stored, errMissing
	} else if err != nil {
		return stored, err
	}
	// The format comes first, since a later one may give the other members new types.
	version, _ := raw.Lookup("format").AsInt64OK()
	if err := storekit.CheckFormat(version, format); err != nil {
		return stored, err
	}
	err = bson.Unmarshal(raw, &stored)
	return stored, err
}

// createIdentity stores fresh unless another migration was quicker, and
// returns whichever is stored.
func createIdentity(ctx context.Context, coll *driver.Collection, fresh identity) (identity, error) {
	_, err := coll.UpdateByID(ctx, identityID, bson.M{"$setOnInsert": fresh}, options.UpdateOne().SetUpsert(true))
	if err != nil && !driver.IsDuplicateKeyError(err) {
		return identity{}, err
	}
	return readIdentity(ctx, coll)
}

// Migrate creates the outbox, or brings it up to this release's format, and
// applies cfg's validator and indexes. It may be called again, and by several
// processes at once.
func Migrate(ctx context.Context, db *driver.Database, name string, cfg Config) error {
	ctx = withoutSession(ctx)
	s, err := newStore(ctx, db, name, cfg)
	if err == nil {
		err = s.migrate(ctx, cfg)
	}
	return wrapError("migrate", name, err)
}

// migrate writes the identity last, so that Open never finds half an outbox.
func (s *Store) migrate(ctx context.Context, cfg Config) error {
	stored, err := readIdentity(ctx, s.state)
	isNew := errors.Is(err, errMissing)
	if err == nil {
		err = storekit.CheckLanes(stored.Lanes, cfg.Lanes)
	}
	if err != nil && !isNew {
		return err
	}
	if err := s.createEvents(ctx, cfg); err != nil || !isNew {
		return err
	}
	if err := createCollection(ctx, s.state); err != nil {
		return err
	}
	origin, err := s.origin(ctx)
	if err != nil {
		return err
	}
	stored, err = createIdentity(ctx, s.state, identity{Format: format, ID: s.meta.ID, Lanes: s.meta.Lanes, Origin: origin})
	if err != nil {
		return err
	}
	return storekit.CheckLanes(stored.Lanes, cfg.Lanes)
}

func (s *Store) createEvents(ctx context.Context, cfg Config) error {
	if err := createCollection(ctx, s.events); err != nil {
		return err
	}
	indexes := append([]driver.IndexModel{{
		Keys:    bson.D{{Key: "state", Value: 1}, {Key: "lane", Value: 1}, {Key: "pos", Value: 1}},
		Options: options.Index().SetName(queueIndex),
	}, {
		Keys:    bson.D{{Key: "lane", Value: 1}, {Key: "group", Value: 1}, {Key: "pos", Value: 1}},
		Options: options.Index().SetName(holdsIndex).SetPartialFilterExpression(bson.M{"holds": true}),
	}}, cfg.Indexes...)
	if _, err := s.events.Indexes().CreateMany(ctx, indexes); err != nil {
		return fmt.Errorf("create indexes: %w", err)
	}
	if cfg.Validator == nil {
		return nil
	}
	return s.installValidator(ctx, cfg.Validator)
}

// installValidator exempts events without fields. The level is moderate so
// that an event from before a change of schema can still become a letter.
func (s *Store) installValidator(ctx context.Context, validator bson.D) error {
	if len(validator) > 0 {
		validator = bson.D{{Key: "$or", Value: bson.A{bson.M{"fields": bson.M{"$exists": false}}, validator}}}
	}
	err := s.events.Database().RunCommand(ctx, bson.D{
		{Key: "collMod", Value: s.events.Name()},
		{Key: "validator", Value: validator},
		{Key: "validationLevel", Value: "moderate"},
		{Key: "writeConcern", Value: bson.M{"w": "majority"}},
	}).Err()
	if err != nil {
		return fmt.Errorf("install the validator: %w", err)
	}
	return nil
}

// createCollection clusters a new collection by _id, so that writes have no
// separate _id index to update.
func createCollection(ctx context.Context, coll *driver.Collection) error {
	clustered := bson.D{{Key: "key", Value: bson.M{"_id": 1}}, {Key: "unique", Value: true}}
	err := coll.Database().CreateCollection(ctx, coll.Name(), options.CreateCollection().SetClusteredIndex(clustered))
	if err != nil && !hasCode(err, codeNamespaceExists) {
		return fmt.Errorf("create %s: %w", coll.Name(), err)
	}
	return nil
}

// ResetID gives a copy of an outbox an identity of its own, so that its relays
// and the original's do not fence each other. Events, letters and open batches
// stay. Stores that are already open must be opened again.
func ResetID(ctx context.Context, db *driver.Database, name string, cfg Config) error {
	ctx = withoutSession(ctx)
	s, err := newStore(ctx, db, name, cfg)
	if err == nil {
		err = s.resetID(ctx, cfg)
	}
	return wrapError("reset the id of", name, err)
}

func (s *Store) resetID(ctx context.Context, cfg Config) error {
	stored, err := readIdentity(ctx, s.state)
	if err != nil {
		return err
	}
	if err := storekit.CheckLanes(stored.Lanes, cfg.Lanes); err != nil {
		return err
	}
	origin, err := s.origin(ctx)
	if err != nil {
		return err
	}
	_, err = s.state.UpdateByID(ctx, identityID, bson.M{"$set": bson.M{"id": s.meta.ID, "origin": origin}})
	return err
}

// origin describes where the outbox lives. A dump and restore changes the
// collection's UUID; a copy of the files keeps it, but seldom the set's name.
func (s *Store) origin(ctx context.Context) (string, error) {
	db := s.state.Database()
	server, err := checkServer(ctx, db)
	if err != nil {
		return "", err
	}
	specs, err := db.ListCollectionSpecifications(ctx, bson.M{"name": s.state.Name()})
	if err != nil {
		return "", err
	}
	if len(specs) == 0 || specs[0].UUID == nil {
		return "", errMissing
	}
	return fmt.Sprintf("%s/%s/%x", server.SetName, db.Name(), specs[0].UUID.Data), nil
}
