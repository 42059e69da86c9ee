package postgres

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// maxRound bounds the statements of a round, and so the locks that it holds.
	maxRound = 64

	// roundTimeout ends a round whose connection is dead.
	roundTimeout = 5 * time.Second

	// roundLimits keep one outbox from holding up a round. Nothing that a round
	// writes needs to wait for a standby.
	roundLimits = noLockWait + `, set_config('statement_timeout', '100ms', true), set_config('synchronous_commit', 'local', true)`
	noLockWait  = `SELECT set_config('lock_timeout', '1ms', true)`

	// A statement that was too slow for a round rejoins them once it takes less than this.
	quickEnough = 50 * time.Millisecond
)

// A request is a statement that waits for its round.
type request struct {
	ctx    context.Context
	sql    string
	params [][]byte // as text
	writes bool

	answer chan answer // has room for one
}

type answer struct {
	*pgconn.Result
	err error
}

// rounds sends many outboxes' statements as one transaction, in one round trip.
// Those that come while a round is under way make the next.
//
// The statements are not prepared: hundreds of outboxes would overflow pgx's
// cache, and leave their plans on every connection.
type rounds struct {
	pool *pgxpool.Pool

	// linger is how long a round that is not full waits for more statements.
	linger time.Duration

	mu      sync.Mutex
	waiting []*request
	running bool
}

func (r *rounds) ask(q request) answer {
	q.answer = make(chan answer, 1)
	r.mu.Lock()
	if r.waiting = append(r.waiting, &q); !r.running {
		r.running = true
		go r.run()
	}
	r.mu.Unlock()
	select {
	case a := <-q.answer:
		return a
	case <-q.ctx.Done():
		return answer{err: q.ctx.Err()}
	}
}

func (r *rounds) run() {
	for round := r.fill(nil); len(round) > 0; round = r.fill(round) {
		ctx, cancel := context.WithTimeout(context.Background(), roundTimeout)
		round = send(ctx, r.pool, round, readCommitted, roundLimits)
		cancel()
	}
}

// fill adds waiting statements to those left from the last round, and drops the
// ones that nobody waits for any more.
func (r *rounds) fill(round []*request) []*request {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.linger > 0 && len(round) == 0 && len(r.waiting) < maxRound {
		r.mu.Unlock()
		time.Sleep(r.linger)
		r.mu.Lock()
	}
	all := slices.DeleteFunc(slices.Concat(round, r.waiting), func(q *request) bool { return q.ctx.Err() != nil })
	n := min(len(all), maxRound)
	r.waiting, r.running = all[n:], n > 0
	return all[:n:n]
}

// send runs setup and then the round, and answers what it can. A statement that
// fails gets its error alone. That ends the transaction, so send returns what must
// be sent again: the writes before that statement, and everything after it.
func send(ctx context.Context, pool *pgxpool.Pool, round []*request, setup ...string) (again []*request) {
	var batch pgconn.Batch
	for _, sql := range setup {
		batch.ExecParams(sql, nil, nil, nil, nil)
	}
	for _, q := range round {
		batch.ExecParams(q.sql, q.params, nil, nil, []int16{pgx.BinaryFormatCode})
	}
	var results []*pgconn.Result
	err := pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) (err error) {
		results, err = conn.Conn().PgConn().ExecBatch(ctx, &batch).ReadAll()
		return err
	})
	failed := len(results)
	if i := slices.IndexFunc(results, func(r *pgconn.Result) bool { return r.Err != nil }); i >= 0 {
		failed = i
	}
	failed -= len(setup)

	for i, q := range round {
		switch {
		case err == nil || i < failed && !q.writes:
			q.answer <- answer{Result: results[len(setup)+i]}
		case i == failed || failed < 0 || failed == len(round) || sqlState(err) == "":
			q.answer <- answer{err: err}
		default:
			again = append(again, q)
		}
	}
	return again
}
