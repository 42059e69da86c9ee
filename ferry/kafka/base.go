package kafka

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/hookq"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/ferry/internal/txn"
)

// base is what a Publisher and a Sender have in common: their settings, and one
// client that asks the cluster questions and never produces.
type base struct {
	cluster Cluster
	cfg     Config
	hooks   hookq.Set[Hooks]
	admin   *kgo.Client
	topics  *topicCache

	living   context.Context // ends at the close
	end      context.CancelFunc
	watchers sync.WaitGroup

	mu      sync.Mutex
	closed  map[string]txn.Identity  // by transactional id; see [conn.noteClosed]
	watched map[ferry.Meta]time.Time // when each was last used; see [base.watchHanging]
	paused  map[string]time.Duration // by transactional id; see [laneProducer.transact]
	pinging *sharedPing

	preparing    chan struct{}             // has room for maxPreparing
	brokersFit   atomic.Pointer[time.Time] // see [base.checkBrokers]
	skipsMarkers atomic.Bool
	loggedIn     atomic.Bool // see [base.afterLogin]
	receiptsFit  atomic.Bool // see [base.sharesReceipts]
}

func newBase(cluster Cluster, cfg Config) (*base, error) {
	if err := cluster.check(); err != nil {
		return nil, err
	}
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, err
	}
	admin, err := cluster.newClient()
	if err != nil {
		return nil, fail("make a client", err)
	}
	b := &base{
		cluster: cluster, cfg: cfg, hooks: hookq.NewSet(cfg.Hooks, cfg.Logger), admin: admin,
		closed: map[string]txn.Identity{}, watched: map[ferry.Meta]time.Time{}, paused: map[string]time.Duration{},
		preparing: make(chan struct{}, maxPreparing),
	}
	b.topics = &topicCache{admin: admin, allAcks: cfg.Acks == AcksAll, grew: b.grew, recreated: b.recreated, known: map[string]*knownTopic{}}
	b.living, b.end = context.WithCancel(context.Background())
	return b, nil
}

func (b *base) grew(g GrowthInfo) {
	b.cfg.Logger.Warn("a topic has gained partitions; its keys move, and their later events can overtake those that consumers have not read",
		"topic", g.Topic, "from", g.From, "to", g.To)
	hookq.Call(b.hooks, onPartitionsAdded, g)
}

func (b *base) recreated(topic string, receipts bool) {
	if receipts {
		b.cfg.Logger.Error("the receipts topic was deleted and created again; batches that were open may repeat", "topic", topic)
	} else {
		b.cfg.Logger.Warn("a topic was deleted and created again; what was sent to it before is gone", "topic", topic)
	}
}

// A sharedPing answers everyone who asks while it is under way, so that many
// relays open one connection between them.
type sharedPing struct {
	done chan struct{}
	err  error
	cut  bool // its caller's context ended, so it says nothing to the others
}

func (b *base) ping(ctx context.Context) error {
	for {
		mine := &sharedPing{done: make(chan struct{})}
		b.mu.Lock()
		p := cmp.Or(b.pinging, mine)
		b.pinging = p
		b.mu.Unlock()
		if p == mine {
			p.err = b.pingAfresh(ctx)
			p.cut = ctx.Err() != nil
			b.mu.Lock()
			b.pinging = nil
			b.mu.Unlock()
			close(p.done)
			return p.err
		}
		select {
		case <-p.done:
			if !p.cut {
				return p.err
			}
		case <-ctx.Done():
			return fail("connect to "+strings.Join(b.cluster.Brokers, ","), ctx.Err())
		}
	}
}

// pingAfresh uses a new client, which tries the seeds in a new order.
func (b *base) pingAfresh(ctx context.Context) error {
	client, err := b.cluster.newClient()
	if err != nil {
		return fail("make a client", err)
	}
	defer client.Close()
	if err := b.cluster.ping(ctx, client); err != nil {
		return b.afterLogin(err)
	}
	b.loggedIn.Store(true)
	return nil
}

// afterLogin makes a refused login retriable once one has worked; see [kafkax.AfterLogin].
func (b *base) afterLogin(err error) error {
	e, ok := errors.AsType[*Error](err)
	if !ok || !kafkax.LoginRefused(e) || !b.loggedIn.Load() {
		return err
	}
	return &Error{Kind: ferry.ErrRetriable, Op: e.Op, Err: e.Err, unknown: e.unknown}
}

// checkStart checks that the cluster answers and the configured topics are writable.
func (b *base) checkStart(ctx context.Context) error {
	if err := b.ping(ctx); err != nil {
		return err
	}
	for _, topic := range b.cfg.Topics {
		info, err := b.topics.refresh(ctx, topic)
		if err != nil {
			return err
		}
		if info.Unavailable != nil {
			return info.Unavailable
		}
	}
	return nil
}

func (b *base) close() {
	b.mu.Lock()
	b.end()
	b.mu.Unlock()
	b.watchers.Wait()
	b.admin.Close()
	b.hooks.Flush()
}
