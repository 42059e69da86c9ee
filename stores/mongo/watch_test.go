package mongo_test

import (
	"fmt"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	driver "go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"

	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/stores/internal/storetest"
	"github.com/ferry-outbox/ferry-go/stores/mongo"
)

func TestOutboxesBeyondFourShareAChangeStream(t *testing.T) {
	t.Parallel()
	app, first, second := testkit.Name(t), newDatabase(t), newDatabase(t)
	relays := connect(t, testkit.MongoURL(t), options.Client().SetAppName(app).SetReadConcern(readconcern.Local())) // which a change stream refuses
	var watched, written []storetest.Store
	for i, db := range []*driver.Database{first, first, first, first, first, first, second} {
		name := fmt.Sprint("orders", i%6) // the last has a namesake
		written = append(written, create(t, db, name, mongo.Config{Lanes: 1}))
		store, err := mongo.Open(t.Context(), relays.Database(db.Name()), name, mongo.Config{})
		testkit.Must(t, err)
		watched = append(watched, store)
	}
	storetest.WakesOnlyItsOwn(t, watched, func(i int) { storetest.Add(t, written[i], "a") })

	testkit.Eventually(t, "five streams wait for changes", func() bool {
		var waiting []bson.Raw
		ops, err := first.Client().Database("admin").Aggregate(t.Context(), bson.A{
			bson.M{"$currentOp": bson.M{}}, bson.M{"$match": bson.M{"appName": app, "op": "getmore"}},
		})
		testkit.Must(t, err)
		testkit.Must(t, ops.All(t.Context(), &waiting))
		return len(waiting) == 5
	})
}
