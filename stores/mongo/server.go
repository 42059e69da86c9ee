package mongo

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	driver "go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/ferry-outbox/ferry-go/ferry"
)

// minWireVersion is that of MongoDB 6.0.
const minWireVersion = 17

// A helloReply is how a server describes itself to the hello command.
type helloReply struct {
	SetName       string         `bson:"setName"`
	Hosts         []string       `bson:"hosts"`
	Arbiters      []string       `bson:"arbiters"`
	Primary       bool           `bson:"isWritablePrimary"`
	Msg           string         `bson:"msg"`
	WireVersion   int            `bson:"maxWireVersion"`
	LocalTime     time.Time      `bson:"localTime"`
	OperationTime bson.Timestamp `bson:"operationTime"`
}

func (h helloReply) sharded() bool { return h.Msg == "isdbgrid" }

// checkServer refuses a deployment that cannot keep an outbox.
func checkServer(ctx context.Context, db *driver.Database) (helloReply, error) {
	if db == nil {
		return helloReply{}, fmt.Errorf("%w database: it is nil", ferry.ErrInvalid)
	}
	h, err := runCommand[helloReply](ctx, db, bson.D{{Key: "hello", Value: 1}})
	switch {
	case err != nil:
		return h, err
	case h.SetName == "" && !h.sharded():
		return h, errors.New("the server is standalone, and transactions need a replica set: " +
			"start mongod with --replSet and run rs.initiate(); one member is enough")
	case h.WireVersion < minWireVersion:
		return h, errors.New("the server is too old: MongoDB 6.0 or later is needed")
	}
	return h, nil
}

// runCommand runs cmd on the primary and decodes the reply.
func runCommand[Reply any](ctx context.Context, db *driver.Database, cmd bson.D) (Reply, error) {
	var reply Reply
	raw, err := db.RunCommand(ctx, cmd).Raw()
	if err != nil {
		return reply, err
	}
	err = bson.Unmarshal(raw, &reply)
	return reply, err
}

// decodeAll decodes the whole result of a query.
func decodeAll[Doc any](ctx context.Context, query func() (*driver.Cursor, error)) ([]Doc, error) {
	cursor, err := query()
	if err != nil {
		return nil, err
	}
	var docs []Doc
	err = cursor.All(ctx, &docs)
	return docs, err
}
