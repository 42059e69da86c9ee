package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit/faultproxy"
)

// A moment is a bad time to crash: when a proxy has caught one of the relay's
// requests on its way to Kafka, or the reply on its way back.
type moment struct {
	name    string
	catch   func(*faultproxy.Proxy, kmsg.Key) *faultproxy.Fault
	request kmsg.Key
}

var (
	claimed     = moment{"with a batch claimed, and nothing sent", (*faultproxy.Proxy).Hold, kmsg.Produce}
	sent        = moment{"with a batch in Kafka, before the store knows", (*faultproxy.Proxy).HoldReply, kmsg.Produce}
	uncommitted = moment{"in the middle of a Kafka transaction", (*faultproxy.Proxy).Hold, kmsg.EndTxn}
	committed   = moment{"after Kafka's commit, before the store knows", (*faultproxy.Proxy).HoldReply, kmsg.EndTxn}
	recovering  = moment{"while finding out what the last crash left", (*faultproxy.Proxy).HoldReply, kmsg.Fetch}
)

// A deployment runs one relay after another on an outbox.
type deployment struct {
	store         ferry.Store
	cluster       kafka.Cluster
	receipts      string
	transactional bool
}

// crashAndDrain crashes a relay at each bad moment, and lets the last one finish.
func (d deployment) crashAndDrain(ctx context.Context, out io.Writer) error {
	moments := []moment{claimed, uncommitted, committed, committed, recovering}
	if !d.transactional {
		moments = []moment{claimed, sent}
	}
	for i, m := range moments {
		if err := d.crash(ctx, m); err != nil {
			return err
		}
		status, err := ferry.ReadStatus(ctx, d.store)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "   relay %d crashes %-46s %d events pending\n", i+1, m.name, status.Pending)
	}
	if err := d.drain(ctx); err != nil {
		return err
	}
	fmt.Fprintf(out, "   relay %d empties the outbox\n", len(moments)+1)
	return nil
}

// drain runs a relay until the outbox is empty.
func (d deployment) drain(ctx context.Context) error {
	cfg := kafka.Config{Logger: slog.New(slog.DiscardHandler)}
	if d.transactional {
		cfg.Transactional, cfg.ReceiptsTopic = true, d.receipts
	}
	publisher, err := kafka.NewPublisher(d.cluster, cfg)
	if err != nil {
		return err
	}
	defer publisher.Close()
	relay, err := ferry.NewRelay(d.store, publisher, ferry.RelayConfig{
		BatchSize: 4, StopTimeout: time.Millisecond, Logger: cfg.Logger,
	})
	if err != nil {
		return err
	}
	return relay.Drain(ctx)
}

// crash runs a relay until the moment comes, and then cuts it off from both the
// store and Kafka. As after SIGKILL, it settles, aborts and releases nothing.
func (d deployment) crash(ctx context.Context, m moment) error {
	proxy := faultproxy.New()
	defer proxy.Close()
	// The trap is set once the relay has a lane, to miss the checks at its start.
	caught := make(chan struct{})
	running, stop := context.WithCancel(ctx)
	defer stop()
	store := &severableStore{Store: d.store, onLoad: sync.OnceFunc(func() {
		trap := m.catch(proxy, m.request)
		go func() {
			select {
			case <-trap.Hit():
				close(caught)
			case <-running.Done():
			}
		}()
	})}
	d.store, d.cluster.Options = store, []kgo.Opt{kgo.Dialer(proxy.Dial)}

	var err error
	ended := make(chan struct{})
	go func() { err = d.drain(running); close(ended) }()
	select {
	case <-ended:
		return errors.Join(fmt.Errorf("the relay ended before it could crash %s", m.name), err)
	case <-caught:
	}
	store.severed.Store(true)
	proxy.Close()
	stop()
	<-ended
	return expireLeases(ctx, store.Store)
}

// expireLeases spares the demo the ten seconds for which a crashed relay keeps its lanes.
func expireLeases(ctx context.Context, store ferry.Store) error {
	leases, err := store.Lease(ctx, ferry.Lease{})
	for _, lease := range leases {
		if _, err := store.Lease(ctx, ferry.Lease{Relay: lease.Relay}); err != nil {
			return err
		}
	}
	return err
}

// A severableStore refuses a relay's writes once it is severed.
type severableStore struct {
	ferry.Store
	onLoad  func()
	severed atomic.Bool
}

func (s *severableStore) Load(ctx context.Context, lane int) (ferry.Batch, error) {
	s.onLoad()
	return s.Store.Load(ctx, lane)
}

var errSevered = errors.New("the relay has crashed")

func (s *severableStore) Claim(ctx context.Context, c ferry.Claim) (ferry.Claimed, error) {
	if s.severed.Load() {
		return ferry.Claimed{}, errSevered
	}
	return s.Store.Claim(ctx, c)
}

func (s *severableStore) Lease(ctx context.Context, l ferry.Lease) ([]ferry.Lease, error) {
	if s.severed.Load() {
		return nil, errSevered
	}
	return s.Store.Lease(ctx, l)
}
