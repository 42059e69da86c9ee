package kafka

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry/internal/hookq"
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
	watched map[string]bool          // outbox ids; see [base.watchHanging]
	paused  map[string]time.Duration // by transactional id; see [laneProducer.transact]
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
		closed: map[string]txn.Identity{}, watched: map[string]bool{}, paused: map[string]time.Duration{},
	}
	b.topics = &topicCache{admin: admin, allAcks: cfg.Acks == AcksAll, grew: b.grew, known: map[string]*knownTopic{}}
	b.living, b.end = context.WithCancel(context.Background())
	return b, nil
}

func (b *base) grew(g GrowthInfo) {
	b.cfg.Logger.Warn("a topic has gained partitions; its keys move, and their later events can overtake those that consumers have not read",
		"topic", g.Topic, "from", g.From, "to", g.To)
	hookq.Call(b.hooks, onPartitionsAdded, g)
}

// ping uses a new client, which tries the seeds in a new order.
func (b *base) ping(ctx context.Context) error {
	client, err := b.cluster.newClient()
	if err != nil {
		return fail("make a client", err)
	}
	defer client.Close()
	return b.cluster.ping(ctx, client)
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
