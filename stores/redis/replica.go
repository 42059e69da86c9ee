package redis

import (
	"context"
	"time"

	driver "github.com/redis/go-redis/v9"
)

// probePause is the least time between a Store's calls of leaveReplicas.
const probePause = 250 * time.Millisecond

// masterScript does nothing, and fails on a replica; see flagMaster.
var masterScript = newScript(flagMaster, `return 1`)

// leaveReplicas makes the client drop its connections to a master that has turned
// replica. A transaction never does that: its error is EXECABORT and not READONLY,
// so a process that only enqueues would fail for ever. Only notify may call this.
func (s *Store) leaveReplicas(ctx context.Context) {
	if time.Since(s.probed) < probePause {
		return
	}
	s.probed = time.Now()
	// Watch and pipelines use different pools. The writers' own transactions
	// report whatever else is wrong.
	keys := []string{s.metaKey()}
	masterScript.Run(ctx, s.db, keys)
	_, _ = s.db.Pipelined(ctx, func(pipe driver.Pipeliner) error { return masterScript.Eval(ctx, pipe, keys).Err() })
}
