package conformance

import (
	"context"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
)

// A process is a real relay, with a handle on the store and a publisher of its
// own, that a check can hold at any moment, freeze, stop or kill.
type process struct {
	*scene
	handle ferry.Store

	// A check may change these before start.
	relayConfig ferry.RelayConfig
	kafkaConfig kafka.Config
	claimVia    func(c ferry.Claim, claim claimFunc) (ferry.Claimed, error)
	refuse      func(ferry.Message) error

	life      context.Context // ends when the process is killed
	die       context.CancelFunc
	terminate context.CancelFunc // asks the relay to stop, as SIGTERM would
	exited    <-chan struct{}

	// heartbeat is full during a call of Lease, and while frozen.
	heartbeat chan struct{}

	// sending counts the calls of Send. An EndTxn outside one commits nothing.
	sending atomic.Int32

	mu       sync.Mutex
	name     string // in the leases
	barriers map[moment]*barrier
}

type claimFunc func(ferry.Claim) (ferry.Claimed, error)

// relay returns a transactional relay that sends batches of two. Its lease
// outlasts the check, so that the check decides when it is lost.
func (s *scene) relay(name string) *process {
	handle := s.reopen().Store
	life, die := context.WithCancel(s.t.ctx)
	log := slog.New(slog.NewTextHandler(s.t.test.Output(), &slog.HandlerOptions{Level: warnWhile{life}})).With("relay", name)
	return &process{
		scene: s, handle: handle, life: life, die: die, heartbeat: make(chan struct{}, 1), barriers: map[moment]*barrier{},
		relayConfig: ferry.RelayConfig{
			Name: name, BatchSize: 2, Lease: time.Hour, StopTimeout: time.Hour, Poll: 50 * time.Millisecond,
			Retry: ferry.Backoff{Min: 10 * time.Millisecond, Max: 250 * time.Millisecond}, Logger: log,
		},
		// The timeout frees the shared receipts topic after a check that fails.
		kafkaConfig: kafka.Config{Transactional: true, ReceiptsTopic: s.broker.receipts, TransactionTimeout: 30 * time.Second, Logger: log},
		claimVia:    func(c ferry.Claim, claim claimFunc) (ferry.Claimed, error) { return claim(c) },
		refuse:      func(ferry.Message) error { return nil },
	}
}

// warnWhile lets a relay log its warnings for as long as it lives.
type warnWhile struct{ life context.Context }

func (w warnWhile) Level() slog.Level {
	if w.life.Err() != nil {
		return math.MaxInt
	}
	return slog.LevelWarn
}

func (p *process) start() *process {
	publisher, err := kafka.NewPublisher(kafka.Cluster{Brokers: p.broker.addrs, Options: []kgo.Opt{kgo.Dialer(p.dial)}}, p.kafkaConfig)
	p.t.must(mBrokers, err)
	p.t.atEnd(publisher.Close)
	relay, err := ferry.NewRelay(tappedStore{p.handle, p}, tappedPublisher{publisher, p}, p.relayConfig)
	p.t.must(mRelay, err)

	var running context.Context
	running, p.terminate = context.WithCancel(p.life)
	p.exited = p.t.spawn(func() {
		if err := relay.Run(running); err != nil && p.life.Err() == nil {
			p.t.blame(mLease+" or "+mBrokers, "the relay gave up: %v", err)
		}
	})
	return p
}

// stop ends the relay in good order.
func (p *process) stop() {
	p.terminate()
	p.t.await(mRelay, "a relay stops", p.exited)
}

// freeze stops the relay's heartbeat, so that it neither renews its lease nor
// learns of other relays.
func (p *process) freeze() {
	select {
	case p.heartbeat <- struct{}{}:
	case <-time.After(p.t.patience):
		p.t.blame(mLease, "waited %v in vain until a call returns", p.t.patience)
	case <-p.t.ctx.Done():
		panic(abandon{})
	}
}

func (p *process) thaw() { <-p.heartbeat }

// evict freezes the relay and removes its lease, as time would.
func (p *process) evict() {
	p.freeze()
	p.mu.Lock()
	name := p.name
	p.mu.Unlock()
	for _, l := range p.lease(ferry.Lease{Relay: name}) {
		if l.Relay == name {
			p.t.blame(mLease, "the lease of %q is listed after its release", name)
		}
	}
}

// kill cuts the relay off from the store and from Kafka, and frees its lanes.
func (p *process) kill() {
	p.evict()
	p.die()
}

// A moment is a point in a relay's work on a lane.
type moment string

const (
	afterLoad    moment = "after loading the open batch"
	afterOpen    moment = "after initialising its producer"
	afterFence   moment = "after fencing the last writer"
	afterReceipt moment = "after reading the receipt"
	afterClaim   moment = "after claiming a batch"
	beforeSend   moment = "just before sending a batch"
	beforeCommit moment = "in the middle of a Kafka transaction"
	duringCommit moment = "with its commit on the way to Kafka"
	afterCommit  moment = "after Kafka's commit"
	beforeSettle moment = "just before settling a batch"
	afterSettle  moment = "after settling a batch"

	// These are passed whatever the result, which the barrier keeps.
	claimReturns moment = "on the return of Claim"
	sendReturns  moment = "on the return of Send"
)

// A barrier holds a relay the next time that it comes to a moment.
type barrier struct {
	t                 *trial
	at                moment
	reached, released chan struct{}
	err               error
}

func (p *process) holdAt(m moment) *barrier {
	b := &barrier{t: p.t, at: m, reached: make(chan struct{}), released: make(chan struct{})}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.barriers[m] = b
	return b
}

// pass waits at the moment's barrier, if there is one. It returns the error
// that the relay has in hand, or one that says that it is dead.
func (p *process) pass(m moment, err error) error {
	p.mu.Lock()
	b := p.barriers[m]
	delete(p.barriers, m)
	p.mu.Unlock()
	if b != nil {
		b.err = err
		close(b.reached)
		select {
		case <-b.released:
		case <-p.life.Done():
		}
	}
	if p.life.Err() != nil {
		return errKilled
	}
	return err
}

func (b *barrier) wait() {
	b.t.await(mLease+", "+mReady+" or "+mClaim, "a relay is held "+string(b.at), b.reached)
}

// result returns, once the relay is held, the error that it has in hand.
func (b *barrier) result() error {
	b.wait()
	return b.err
}

func (b *barrier) release() { close(b.released) }
