package mongo

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"math"

	"go.mongodb.org/mongo-driver/v2/bson"
	driver "go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/stores/internal/storekit"
)

// Claim implements [ferry.Store].
//
// A claim takes four round trips if this Store also made the lane's previous one:
// delete, read, swap the token, commit.
func (s *Store) Claim(ctx context.Context, c ferry.Claim) (ferry.Claimed, error) {
	claimed, err := s.claim(ctx, c)
	if err != nil {
		return ferry.Claimed{}, wrapError(fmt.Sprintf("claim lane %d of", c.Lane), s.meta.Name, err)
	}
	if len(claimed.Rows) >= busyEvents {
		s.largeBatches.Add(1)
	}
	return claimed, nil
}

func (s *Store) claim(ctx context.Context, c ferry.Claim) (claimed ferry.Claimed, err error) {
	if err := storekit.CheckLane(s.meta, c.Lane); err != nil {
		return claimed, err
	}
	last := s.lanes[c.Lane].swapLast(nil)
	var next lastClaim
	err = s.transactOnLane(ctx, c.Lane, func(ctx context.Context) (err error) {
		if last != nil && last.doc.Token == c.Prev {
			next, last = *last, nil // saveLane fails if this copy is out of date
		} else if next.doc, err = s.lockLane(ctx, c.Lane); err != nil {
			return err
		}
		if next.doc.Token != c.Prev {
			return ferry.ErrConflict
		}
		if err := s.settle(ctx, c, &next.doc); err != nil {
			return err
		}
		if claimed, err = s.readBatch(ctx, c, &next); err != nil {
			return err
		}
		next.doc.Token, next.doc.Writer, next.doc.Positions = c.Token, c.Writer, packPositions(claimed.Rows)
		return s.saveLane(ctx, c.Lane, c.Prev, &next.doc)
	})
	if err == nil {
		s.lanes[c.Lane].swapLast(&next)
	}
	return claimed, err
}

// settle removes the open batch if it reached Kafka, sets aside c.Bury and appends
// c.Add: steps 2 and 3 of [ferry.Claim].
func (s *Store) settle(ctx context.Context, c ferry.Claim, doc *laneDoc) error {
	if open := doc.positions(); c.Landed && len(open) > 0 {
		result, err := s.events.DeleteMany(ctx, atPositions(inQueue(c.Lane), open), options.DeleteMany().SetHint(queueIndex))
		if err != nil {
			return err
		}
		// Fewer do no harm: they are gone. One more has never been sent.
		if result.DeletedCount > int64(len(open)) {
			return fmt.Errorf("%d events have the %d positions of the open batch, as if two outboxes had been merged; give each event a pos of its own",
				result.DeletedCount, len(open))
		}
	}
	if len(c.Bury) > 0 {
		burials := make([]driver.WriteModel, len(c.Bury))
		for i, b := range c.Bury {
			burials[i] = setAside(c.Lane, []uint64{b.Pos}, b.Cause)
			doc.Holding = doc.Holding || b.Holds
		}
		if _, err := s.events.BulkWrite(ctx, burials); err != nil {
			return err
		}
	}
	added, err := s.encode(c.Add)
	if err != nil {
		return err
	}
	return s.insert(ctx, added)
}

// readBatch sets aside held rows and reads the next batch: steps 4 and 5 of
// [ferry.Claim]. Held rows go first, so that their payloads are never fetched.
func (s *Store) readBatch(ctx context.Context, c ferry.Claim, last *lastClaim) (claimed ferry.Claimed, err error) {
	limit := c.MaxRows
	if last.doc.Holding && limit > 0 {
		if claimed.Held, limit, err = s.setAsideHeld(ctx, c); err != nil {
			return claimed, err
		}
	}
	if limit <= 0 {
		return claimed, nil
	}
	// The server cannot stop at MaxBytes, so ask for little more than fitted
	// last time, and for the rest only if there is room.
	page := limit
	if last.rowsThatFit > 0 {
		page = min(limit, last.rowsThatFit+last.rowsThatFit/8+1)
	}
	cursor, err := s.events.Find(ctx, inQueue(c.Lane), findInOrder(limit).SetBatchSize(int32(page)))
	if err != nil {
		return claimed, err
	}
	defer cursor.Close(ctx)
	cursor.SetBatchSize(int32(limit))

	last.rowsThatFit = 0
	claimed.Rows = make([]ferry.Row, 0, cursor.RemainingBatchLength())
	for size := 0; cursor.Next(ctx); {
		event, err := decodeEvent(bytes.Clone(cursor.Current))
		if err != nil {
			return claimed, err
		}
		if size += event.Size(); size > c.MaxBytes && len(claimed.Rows) > 0 {
			last.rowsThatFit = len(claimed.Rows)
			break
		}
		claimed.Rows = append(claimed.Rows, event.Row)
	}
	return claimed, cursor.Err()
}

func findInOrder(limit int) *options.FindOptionsBuilder {
	return options.Find().SetHint(queueIndex).SetSort(byPosition).SetLimit(int64(limit))
}

// setAsideHeld turns into letters those of the queue's first rows that must wait
// behind an earlier letter of their group. It returns how many, and how many
// others the batch may be taken from.
func (s *Store) setAsideHeld(ctx context.Context, c ferry.Claim) (moved, free int, _ error) {
	others, held, err := s.findHeld(ctx, c)
	if err != nil || len(held) == 0 {
		return 0, len(others), err
	}
	positions := make([]uint64, len(held))
	for i, row := range held {
		positions[i] = row.Pos
	}
	_, err = s.events.BulkWrite(ctx, []driver.WriteModel{setAside(c.Lane, positions, c.Hold)})
	return len(held), len(others), err
}

// firstPage is how many events to ask for while their size is unknown.
const firstPage = 100

var groupAndSize = bson.M{"group": 1, "pos": 1, "omitted": bson.M{"$add": bson.A{bytesOf("$key"), bytesOf("$value"), bytesOf("$headers")}}}

// findHeld divides the queue's first rows by their groups and sizes alone. The
// server must read a whole event to tell its size, so findHeld asks for growing
// pages, and for no more once Pick has stopped.
func (s *Store) findHeld(ctx context.Context, c ferry.Claim) (others, held []ferry.Row, _ error) {
	cursor, err := s.events.Find(ctx, inQueue(c.Lane), findInOrder(c.MaxRows).SetBatchSize(firstPage).SetProjection(groupAndSize))
	if err != nil {
		return nil, nil, err
	}
	defer cursor.Close(ctx)
	c.MaxBytes = math.MaxInt // so that Pick leaves rows out only by stopping
	var first []ferry.Row
	var groups []int64 // of this page
	holds := map[int64]uint64{}
	for cursor.Next(ctx) {
		event, err := decodeEvent(cursor.Current)
		if err != nil {
			return nil, nil, err
		}
		if first, groups = append(first, event.Row), append(groups, event.Group); cursor.RemainingBatchLength() > 0 {
			continue
		}
		found, err := s.firstHolds(ctx, c.Lane, groups)
		if err != nil {
			return nil, nil, err
		}
		maps.Copy(holds, found)
		if others, held = c.Pick(first, holds); len(others)+len(held) < len(first) {
			break
		}
		groups = nil
		cursor.SetBatchSize(int32(4 * len(first)))
	}
	return others, held, cursor.Err()
}

type groupPosition struct {
	Group int64          `bson:"group"`
	Pos   bson.Timestamp `bson:"pos"`
}

// firstHolds returns, for each group, the position of the first letter that holds
// it. With $sort and $first the server reads one index entry for each group,
// however many letters the group has.
func (s *Store) firstHolds(ctx context.Context, lane int, groups []int64) (map[int64]uint64, error) {
	firsts, err := decodeAll[groupPosition](ctx, func() (*driver.Cursor, error) {
		return s.events.Aggregate(ctx, bson.A{
			bson.M{"$match": bson.M{"holds": true, "lane": lane, "group": bson.M{"$in": groups}}},
			bson.M{"$sort": bson.D{{Key: "group", Value: 1}, {Key: "pos", Value: 1}}},
			bson.M{"$group": bson.M{"_id": "$group", "group": bson.M{"$first": "$group"}, "pos": bson.M{"$first": "$pos"}}},
		})
	})
	holds := make(map[int64]uint64, len(firsts))
	for _, p := range firsts {
		holds[p.Group] = position(p.Pos)
	}
	return holds, err
}
