package ferry

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ferry-outbox/ferry-go/internal/backoff"
)

// restartFactor stretches the longest retry for a relay that has stopped, which
// usually takes a person to mend.
const restartFactor = 6

// A fleetMember keeps one outbox's relay running.
type fleetMember struct {
	name, id string
	relay    *Relay

	// stop ends the relay and waits for it. It is nil until the first start.
	stop func()

	// stopped is why the relay last stopped, until it has run for a whole lease.
	stopped atomic.Pointer[error]
}

func (m *fleetMember) start(ctx context.Context, relays *sync.WaitGroup) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	m.stop = func() {
		cancel()
		<-done
	}
	relays.Go(func() {
		defer close(done)
		m.run(ctx)
	})
}

func (m *fleetMember) run(ctx context.Context) {
	cfg := m.relay.cfg
	retry := backoff.Policy{Min: cfg.Retry.Min, Max: max(cfg.Retry.Max, restartFactor*cfg.Retry.Max)}
	for failures := 1; ; failures++ {
		working := time.AfterFunc(cfg.Lease, func() { m.stopped.Store(nil) })
		err := m.relay.Run(ctx)
		if !working.Stop() {
			failures = 1
		}
		if err == nil {
			return
		}
		if before := m.stopped.Swap(&err); before == nil || (*before).Error() != err.Error() {
			cfg.Logger.Error("the outbox cannot be relayed; trying on", "error", err)
		}
		if !backoff.Sleep(ctx, retry.Delay(failures)) {
			return
		}
	}
}

// health gives the reason for a restart, rather than say that the relay is starting.
func (m *fleetMember) health() error {
	err := m.relay.Health()
	if stopped := m.stopped.Load(); err != nil && stopped != nil {
		return *stopped
	}
	return err
}
