package mongo

import (
	"context"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/ferry-outbox/ferry-go/ferry"
)

// longTransaction is the age from which a transaction is worth naming. A busy
// server always has younger ones.
const longTransaction = 10 * time.Second

// OldestTransaction implements [ferry.TransactionFinder]. The server does not tell
// where a transaction has written, so this finds any that has been open for 10
// seconds. Without the role clusterMonitor it sees only those of the same user.
func (s *Store) OldestTransaction(ctx context.Context) (ferry.OpenTransaction, error) {
	ctx = withoutSession(ctx)
	oldest, err := s.oldestTransaction(ctx, true)
	if hasCode(err, codeUnauthorized) {
		oldest, err = s.oldestTransaction(ctx, false)
	}
	return oldest, wrapError("find the open transactions of", s.meta.Name, err)
}

func (s *Store) oldestTransaction(ctx context.Context, allUsers bool) (ferry.OpenTransaction, error) {
	pipeline := bson.A{
		bson.M{"$currentOp": bson.M{"allUsers": allUsers}},
		bson.M{"$project": bson.M{"session": "$lsid.id", "application": "$appName", "micros": "$transaction.timeOpenMicros"}},
		bson.M{"$match": bson.M{"micros": bson.M{"$gte": longTransaction.Microseconds()}}},
		bson.M{"$sort": bson.M{"micros": -1}},
		bson.M{"$limit": 1},
	}
	reply, err := runCommand[struct {
		Cursor struct {
			Found []struct {
				Session     bson.Binary `bson:"session"`
				Application string      `bson:"application"`
				Micros      int64       `bson:"micros"`
			} `bson:"firstBatch"`
		} `bson:"cursor"`
	}](ctx, s.admin(), bson.D{{Key: "aggregate", Value: 1}, {Key: "pipeline", Value: pipeline}, {Key: "cursor", Value: bson.M{}}})
	if err != nil || len(reply.Cursor.Found) == 0 {
		return ferry.OpenTransaction{}, err
	}
	oldest := reply.Cursor.Found[0]
	name := fmt.Sprintf("session %x (%s)", oldest.Session.Data, oldest.Application)
	return ferry.OpenTransaction{Name: name, Age: time.Duration(oldest.Micros) * time.Microsecond}, nil
}
