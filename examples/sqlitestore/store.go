// Package sqlitestore keeps a Ferry outbox in a SQLite database, one outbox to
// a database. It is the worked example of docs/writing-a-store.md, and uses
// only Ferry's public API.
//
// Open the database with [Options], call [Open], and enqueue through [Store.Tx].
package sqlitestore

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	_ "modernc.org/sqlite" // the "sqlite" driver

	"github.com/ferry-outbox/ferry-go/ferry"
)

// Options follow the file's name in [sql.Open]. They make commits durable, let
// readers work beside the writer, and make transactions wait their turn to write.
const Options = "?_txlock=immediate&_pragma=busy_timeout(60000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)"

const formatVersion = 1

// A row is in the queue while its kind is NULL, and a letter otherwise, so it
// keeps its position. AUTOINCREMENT keeps positions from being used again.
const schema = `
CREATE TABLE IF NOT EXISTS ferry_outbox (name TEXT NOT NULL, id TEXT NOT NULL, lanes INT NOT NULL, version INT NOT NULL);
CREATE TABLE IF NOT EXISTS ferry_lane (lane INTEGER PRIMARY KEY, token TEXT NOT NULL, writer TEXT NOT NULL, positions TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS ferry_lease (relay TEXT PRIMARY KEY, state BLOB, expires REAL NOT NULL);
CREATE TABLE IF NOT EXISTS ferry_row (
	pos INTEGER PRIMARY KEY AUTOINCREMENT, lane INT NOT NULL, grp INT NOT NULL,
	kind TEXT, reason TEXT, at INT, holds INT,
	id TEXT NOT NULL, type TEXT NOT NULL, topic TEXT NOT NULL, time INT NOT NULL,
	key BLOB, value BLOB, headers BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS ferry_queue ON ferry_row (lane, pos) WHERE kind IS NULL;
CREATE INDEX IF NOT EXISTS ferry_letters ON ferry_row (lane, pos) WHERE kind IS NOT NULL;
CREATE INDEX IF NOT EXISTS ferry_holds ON ferry_row (lane, grp, pos) WHERE holds;`

// A Store is a [ferry.Store].
type Store struct {
	db   *sql.DB
	meta ferry.Meta
}

// Open returns the database's outbox, and creates it if there is none.
// Zero lanes means those that the outbox has, or 8 for a new one.
func Open(ctx context.Context, db *sql.DB, name string, lanes int) (*Store, error) {
	fresh, err := ferry.NewMeta(name, lanes)
	if err != nil {
		return nil, fmt.Errorf("sqlitestore: open: %w", err)
	}
	s := &Store{db: db}
	err = s.write(ctx, "open", func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, schema); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `INSERT INTO ferry_outbox SELECT ?, ?, ?, ? WHERE NOT EXISTS (SELECT * FROM ferry_outbox)`,
			fresh.Name, fresh.ID, fresh.Lanes, formatVersion); err != nil {
			return err
		}
		var version int
		err := tx.QueryRowContext(ctx, `SELECT name, id, lanes, version FROM ferry_outbox`).Scan(&s.meta.Name, &s.meta.ID, &s.meta.Lanes, &version)
		switch {
		case err != nil:
			return err
		case version > formatVersion:
			return fmt.Errorf("version %d: %w", version, ferry.ErrNewerFormat)
		case s.meta.Name != name || lanes != 0 && lanes != s.meta.Lanes:
			return fmt.Errorf("%w name or lanes: the database has the outbox %q, with %d lanes", ferry.ErrInvalid, s.meta.Name, s.meta.Lanes)
		}
		for lane := range s.meta.Lanes {
			if _, err := tx.ExecContext(ctx, `INSERT OR IGNORE INTO ferry_lane VALUES (?, '', '', '[]')`, lane); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Meta implements [ferry.Store].
func (s *Store) Meta() ferry.Meta { return s.meta }

// Tx returns the appender that enqueues inside tx.
func (s *Store) Tx(tx *sql.Tx) ferry.Appender { return appender{s.meta, tx} }

type appender struct {
	meta ferry.Meta
	tx   *sql.Tx
}

func (a appender) Meta() ferry.Meta { return a.meta }

func (a appender) Append(ctx context.Context, rows []ferry.Row) error {
	// To interrupt an INSERT would roll back the caller's whole transaction.
	ctx = context.WithoutCancel(ctx)
	if _, err := a.tx.ExecContext(ctx, `SAVEPOINT ferry`); err != nil {
		return wrap("append", err)
	}
	end := `RELEASE ferry`
	err := insert(ctx, a.tx, rows)
	if err != nil {
		end = `ROLLBACK TO ferry; RELEASE ferry`
	}
	_, endErr := a.tx.ExecContext(ctx, end)
	return wrap("append", errors.Join(err, endErr))
}

func insert(ctx context.Context, tx *sql.Tx, rows []ferry.Row) error {
	stmt, err := tx.PrepareContext(ctx, `INSERT INTO ferry_row (lane, grp, id, type, topic, time, key, value, headers) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)`)
	if err != nil {
		return err
	}
	defer stmt.Close()
	for _, r := range rows {
		if _, err := stmt.ExecContext(ctx, r.Lane, r.Group, r.ID, r.Type, r.Topic, r.Time.UnixMilli(), r.Key, r.Value, r.Headers); err != nil {
			return err
		}
	}
	return nil
}

// Lease implements [ferry.Store].
func (s *Store) Lease(ctx context.Context, l ferry.Lease) ([]ferry.Lease, error) {
	if l.Relay != "" {
		if _, err := s.db.ExecContext(ctx, `
			REPLACE INTO ferry_lease VALUES (?, ?, unixepoch('subsec') + ?);
			DELETE FROM ferry_lease WHERE expires <= unixepoch('subsec')`, l.Relay, l.State, l.TTL.Seconds()); err != nil {
			return nil, wrap("save lease", err)
		}
	}
	leases, err := query(ctx, s.db, func(rows *sql.Rows, l *ferry.Lease) error { return rows.Scan(&l.Relay, &l.State) },
		`SELECT relay, state FROM ferry_lease WHERE expires > unixepoch('subsec')`)
	return leases, wrap("read leases", err)
}

// Ready implements [ferry.Store].
func (s *Store) Ready(ctx context.Context) ([]int, error) {
	lanes, err := query(ctx, s.db, func(rows *sql.Rows, lane *int) error { return rows.Scan(lane) },
		`SELECT lane FROM ferry_lane l WHERE EXISTS (SELECT * FROM ferry_row WHERE lane = l.lane AND kind IS NULL)`)
	return lanes, wrap("ready", err)
}

// Load implements [ferry.Store].
func (s *Store) Load(ctx context.Context, lane int) (b ferry.Batch, err error) {
	var positions []byte
	err = s.db.QueryRowContext(ctx, `SELECT token, writer, positions FROM ferry_lane WHERE lane = ?`, lane).Scan(&b.Token, &b.Writer, &positions)
	if err == nil {
		err = json.Unmarshal(positions, &b.Positions)
	}
	return b, wrap("load", err)
}

// Claim implements [ferry.Store]. The numbers are the steps of [ferry.Claim].
func (s *Store) Claim(ctx context.Context, c ferry.Claim) (claimed ferry.Claimed, err error) {
	err = s.write(ctx, "claim", func(tx *sql.Tx) error {
		var open string // 1
		err := tx.QueryRowContext(ctx, `SELECT positions FROM ferry_lane WHERE lane = ? AND token = ?`, c.Lane, c.Prev).Scan(&open)
		if errors.Is(err, sql.ErrNoRows) {
			return ferry.ErrConflict
		} else if err != nil {
			return err
		}
		if c.Landed { // 2
			if _, err := tx.ExecContext(ctx, `DELETE FROM ferry_row WHERE pos IN (SELECT value FROM json_each(?))`, open); err != nil {
				return err
			}
		}
		for _, b := range c.Bury { // 3
			if err := bury(ctx, tx, b.Cause, jsonList([]uint64{b.Pos})); err != nil {
				return err
			}
		}
		if err := insert(ctx, tx, c.Add); err != nil {
			return err
		}

		holds := map[int64]uint64{} // 4
		first, err := query(ctx, tx, func(rows *sql.Rows, r *ferry.Row) error {
			var hold sql.Null[uint64]
			err := scanRow(rows, r, &hold)
			if hold.Valid {
				holds[r.Group] = hold.V
			}
			return err
		}, `SELECT `+rowColumns+`, (SELECT min(pos) FROM ferry_row WHERE lane = r.lane AND grp = r.grp AND holds)
			FROM ferry_row r WHERE lane = ? AND kind IS NULL ORDER BY pos LIMIT ?`, c.Lane, c.MaxRows)
		if err != nil {
			return err
		}
		batch, held := c.Pick(first, holds)
		if err := bury(ctx, tx, c.Hold, positionsOf(held)); err != nil {
			return err
		}

		claimed = ferry.Claimed{Rows: batch, Held: len(held)} // 5
		_, err = tx.ExecContext(ctx, `UPDATE ferry_lane SET token = ?, writer = ?, positions = ? WHERE lane = ?`, c.Token, c.Writer, positionsOf(batch), c.Lane)
		return err
	})
	return claimed, err
}

func bury(ctx context.Context, tx *sql.Tx, c ferry.Cause, positions string) error {
	_, err := tx.ExecContext(ctx, `UPDATE ferry_row SET kind = ?, reason = ?, at = ?, holds = ? WHERE pos IN (SELECT value FROM json_each(?))`,
		c.Kind, c.Reason, c.At.UnixMilli(), c.Holds, positions)
	return err
}

// Stats implements [ferry.Store].
func (s *Store) Stats(ctx context.Context) ([]ferry.LaneStats, error) {
	stats, err := query(ctx, s.db, func(rows *sql.Rows, s *ferry.LaneStats) error {
		var oldest sql.Null[int64]
		err := rows.Scan(&s.Pending, &s.Dead, &s.Held, &oldest)
		if oldest.Valid {
			s.Oldest = time.UnixMilli(oldest.V).UTC()
		}
		return err
	}, `SELECT
		(SELECT count(*) FROM ferry_row WHERE lane = l.lane AND kind IS NULL),
		(SELECT count(*) FROM ferry_row WHERE lane = l.lane AND kind IS NOT NULL AND kind NOT IN (?1, ?2)),
		(SELECT count(*) FROM ferry_row WHERE lane = l.lane AND kind IS NOT NULL AND kind IN (?1, ?2)),
		(SELECT time FROM ferry_row WHERE lane = l.lane AND kind IS NULL ORDER BY pos LIMIT 1)
		FROM ferry_lane l ORDER BY lane`, ferry.KindWaiting, ferry.KindHeld)
	return stats, wrap("stats", err)
}

// Letters implements [ferry.Store].
func (s *Store) Letters(ctx context.Context, q ferry.LetterQuery) ([]ferry.Letter, error) {
	letters, err := query(ctx, s.db, func(rows *sql.Rows, l *ferry.Letter) error {
		var at int64
		err := scanRow(rows, &l.Row, &l.Kind, &l.Reason, &at, &l.Holds)
		l.At = time.UnixMilli(at).UTC()
		return err
	}, `SELECT `+rowColumns+`, kind, reason, at, holds FROM ferry_row
		WHERE lane = ? AND kind IS NOT NULL AND pos > ? ORDER BY pos LIMIT ?`, q.Lane, q.After, q.Limit)
	return letters, wrap("letters", err)
}

// Resolve implements [ferry.Store]. One statement is one transaction.
func (s *Store) Resolve(ctx context.Context, r ferry.Resolution) (int, error) {
	action := `UPDATE ferry_row SET kind = NULL, reason = NULL, at = NULL, holds = NULL`
	if r.Discard {
		action = `DELETE FROM ferry_row`
	}
	result, err := s.db.ExecContext(ctx, action+` WHERE lane = ? AND kind IS NOT NULL AND pos IN (SELECT value FROM json_each(?))`, r.Lane, jsonList(r.Positions))
	if err != nil {
		return 0, wrap("resolve", err)
	}
	found, err := result.RowsAffected()
	return int(found), wrap("resolve", err)
}

const rowColumns = `pos, lane, grp, id, type, topic, time, key, key IS NULL, value, value IS NULL, headers`

// scanRow reads rowColumns, and any that follow them into more.
func scanRow(rows *sql.Rows, r *ferry.Row, more ...any) error {
	var millis int64
	var noKey, noValue bool
	err := rows.Scan(append([]any{&r.Pos, &r.Lane, &r.Group, &r.ID, &r.Type, &r.Topic, &millis, &r.Key, &noKey, &r.Value, &noValue, &r.Headers}, more...)...)
	r.Time = time.UnixMilli(millis).UTC()

	// The driver reads an empty blob as nil, which would make a tombstone.
	if r.Key == nil && !noKey {
		r.Key = []byte{}
	}
	if r.Value == nil && !noValue {
		r.Value = []byte{}
	}
	return err
}

func positionsOf(rows []ferry.Row) string {
	positions := make([]uint64, len(rows))
	for i, r := range rows {
		positions[i] = r.Pos
	}
	return jsonList(positions)
}

func jsonList(positions []uint64) string {
	list, _ := json.Marshal(positions) // numbers always encode
	return string(list)
}
