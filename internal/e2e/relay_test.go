package e2e

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/internal/testkit/faultproxy"
)

// A relay is a real relay that a test can hold at any step, freeze or kill.
// Set its fields before start.
type relay struct {
	rig     *rig
	cfg     ferry.RelayConfig
	kafka   kafka.Config
	cluster kafka.Cluster
	proxy   *faultproxy.Proxy

	// wrap, if set, stands between the relay and each of its producers.
	wrap func(ferry.Producer) ferry.Producer

	running  *ferry.Relay
	task     *testkit.Task
	steps    testkit.Log[string]
	failures testkit.Log[error]

	mu       sync.Mutex
	barriers map[string]*barrier
	frozen   chan struct{}
	dead     bool
}

type barrier struct {
	reached chan struct{}
	release func()
	open    chan struct{}
}

func newBarrier() *barrier {
	b := &barrier{reached: make(chan struct{}), open: make(chan struct{})}
	b.release = sync.OnceFunc(func() { close(b.open) })
	return b
}

func (b *barrier) wait() {
	close(b.reached)
	<-b.open
}

func (r *rig) relay(name string) *relay {
	a := &relay{rig: r, proxy: faultproxy.New(), barriers: map[string]*barrier{}}
	r.Cleanup(a.proxy.Close)
	a.cluster = kafka.Cluster{Brokers: r.brokers, Options: []kgo.Opt{kgo.Dialer(a.proxy.Dial)}}
	a.kafka = kafka.Config{Transactional: r.transactional, TransactionTimeout: 10 * time.Minute, Logger: r.logger(name)}
	a.cfg = ferry.RelayConfig{
		Name: name, Lease: time.Hour, Logger: r.logger(name), Retry: ferry.Backoff{Min: 10 * time.Millisecond, Max: 200 * time.Millisecond},
		Hooks: []ferry.Hooks{{OnError: func(_ ferry.LaneInfo, err error) { a.failures.Add(err) }}},
	}
	return a
}

// mortal is a relay that sees by its own clock that its lease has run out, soon
// after it falls silent. That may also happen earlier, on a slow machine.
func (r *rig) mortal(name string) *relay {
	a := r.relay(name)
	a.cfg.Lease = 3 * time.Second
	return a
}

func (a *relay) publisher() *kafka.Publisher {
	pub, err := kafka.NewPublisher(a.cluster, a.kafka)
	testkit.Must(a.rig, err)
	return pub
}

// start runs the relay with steps, which makes each of its lanes run alone.
func (a *relay) start() *relay {
	pub := a.publisher()
	return a.run(pub, testkit.NewRelay(a.rig, steppedStore{a.rig.store, a}, steppedPublisher{pub, a}, a.cfg))
}

// startConvoy runs the relay with its real producers, so that quiet lanes share a convoy.
func (a *relay) startConvoy() *relay {
	pub := a.publisher()
	return a.run(pub, testkit.NewRelay(a.rig, a.rig.store, pub, a.cfg))
}

func (a *relay) run(pub *kafka.Publisher, relay *ferry.Relay) *relay {
	a.running = relay
	a.task = testkit.Go(a.rig, func(ctx context.Context) error {
		defer pub.Close()
		return a.running.Run(ctx)
	})
	a.rig.Cleanup(func() {
		a.thaw()
		a.stop()
	})
	return a
}

func (a *relay) stop() {
	if err := a.task.Stop(); err != nil {
		a.rig.Errorf("relay %s: %v", a.cfg.Name, err)
	}
}

// holdAt makes the relay wait when it next reaches a step.
func (a *relay) holdAt(step string) *barrier {
	a.mu.Lock()
	defer a.mu.Unlock()
	b := newBarrier()
	a.barriers[step] = b
	return b
}

// freeze holds every step, heartbeats too, until thaw.
func (a *relay) freeze() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.frozen = make(chan struct{})
}

// expire ends the lease of a relay that has fallen silent.
func (a *relay) expire() {
	testkit.Eventually(a.rig, "the lease is gone", func() bool { return !testkit.ExpireLeases(a.rig, a.rig.store, a.cfg.Name+"-") })
}

func (a *relay) thaw() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.frozen != nil {
		close(a.frozen)
		a.frozen = nil
	}
}

// kill lets nothing more from the relay reach the store or Kafka.
func (a *relay) kill() {
	defer a.expire()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.dead = true
	a.proxy.Blackout()
	a.task.Cancel()
}

var errKilled = errors.New("killed")

func (a *relay) step(name string) error {
	a.mu.Lock()
	b, frozen := a.barriers[name], a.frozen
	delete(a.barriers, name)
	a.steps.Add(name)
	a.mu.Unlock()
	if b != nil {
		a.rig.Cleanup(b.release)
		b.wait()
	} else if frozen != nil {
		<-frozen
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.dead {
		return errKilled
	}
	return nil
}

func (a *relay) count(step string) int {
	return len(slices.DeleteFunc(a.steps.All(), func(s string) bool { return s != step }))
}

func (a *relay) failed(match func(error) bool) bool {
	return slices.ContainsFunc(a.failures.All(), match)
}

func (a *relay) awaitFailure(text string) {
	a.rig.Helper()
	testkit.Eventually(a.rig, "a failure that says "+text, func() bool {
		return a.failed(func(err error) bool { return strings.Contains(err.Error(), text) })
	})
}

func (a *relay) awaitLane() {
	a.rig.Helper()
	testkit.Eventually(a.rig, a.cfg.Name+" has lane 0", func() bool { return strings.HasPrefix(testkit.Status(a.rig, a.rig.store).Lanes[0].Owner, a.cfg.Name) })
}

// stepped has a step before the call and one after it.
func stepped[T any](a *relay, name string, call func() (T, error)) (result T, err error) {
	if err := a.step(name); err != nil {
		return result, err
	}
	if result, err = call(); err != nil {
		return result, err
	}
	return result, a.step("after " + name)
}

type steppedStore struct {
	ferry.Store
	a *relay
}

func (s steppedStore) Lease(ctx context.Context, l ferry.Lease) ([]ferry.Lease, error) {
	name := "roster"
	if l.TTL > 0 {
		name = "heartbeat"
	}
	return stepped(s.a, name, func() ([]ferry.Lease, error) { return s.Store.Lease(ctx, l) })
}

func (s steppedStore) Load(ctx context.Context, lane int) (ferry.Batch, error) {
	return stepped(s.a, "load", func() (ferry.Batch, error) { return s.Store.Load(ctx, lane) })
}

func (s steppedStore) Claim(ctx context.Context, c ferry.Claim) (ferry.Claimed, error) {
	name := "claim"
	if c.Landed {
		name = "settle"
	}
	return stepped(s.a, name, func() (ferry.Claimed, error) { return s.Store.Claim(ctx, c) })
}

type steppedPublisher struct {
	ferry.Publisher
	a *relay
}

func (p steppedPublisher) Open(ctx context.Context, outbox ferry.Meta, lane int) (ferry.Producer, error) {
	if err := p.a.step("open"); err != nil {
		return nil, err
	}
	// A process that is resumed carries on before it notices the time.
	producer, err := p.Publisher.Open(context.WithoutCancel(ctx), outbox, lane)
	if err != nil {
		return nil, err
	}
	if p.a.steps.Add("opened"); p.a.wrap != nil {
		producer = p.a.wrap(producer)
	}
	return steppedProducer{producer, p.a}, nil
}

type steppedProducer struct {
	ferry.Producer
	a *relay
}

func (p steppedProducer) Receipt(ctx context.Context, writer string) (string, error) {
	return stepped(p.a, "receipt", func() (string, error) { return p.Producer.Receipt(ctx, writer) })
}

func (p steppedProducer) Send(ctx context.Context, msgs []ferry.Message, token string) error {
	_, err := stepped(p.a, "send", func() (struct{}, error) { return struct{}{}, p.Producer.Send(ctx, msgs, token) })
	return err
}
