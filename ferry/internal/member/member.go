package member

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
)

// Options returns the options of a member of group: defaults, the user's, and
// then own, which have the last word.
func Options(cluster kafkax.Cluster, group string, user []kgo.GroupOpt, own ...kgo.Opt) []kgo.Opt {
	cluster.Options = slices.Concat([]kgo.Opt{
		// A resumed partition waits for the fetch in flight.
		kgo.FetchMaxWait(500 * time.Millisecond),
		kgo.AutoCommitInterval(time.Second),
		// A group takes one that all its members offer. The last two are librdkafka's defaults.
		kgo.Balancers(kgo.CooperativeStickyBalancer(), kgo.RangeBalancer(), kgo.RoundRobinBalancer()),
	}, cluster.Options)
	for _, opt := range user {
		cluster.Options = append(cluster.Options, opt)
	}
	return cluster.ClientOptions(append(own, kgo.ConsumerGroup(group))...)
}

// Patience is how long a member that gives partitions up waits for the brokers.
const Patience = 5 * time.Second

// An Assignment is one partition, for as long as the member has it.
type Assignment struct {
	Topic     string
	Partition int32
	Client    *kgo.Client

	// Working ends when no more work should be started. Owned ends when work
	// in progress must be cut short too.
	Working, Owned context.Context
}

// A Worker serves one assignment.
type Worker interface {
	// Run returns soon after Working has ended. An error ends the member's Run.
	Run() error
}

// A Member keeps one worker running for each partition that it is assigned.
// It runs once, and after a login to the cluster has worked.
type Member[W Worker] struct {
	// Options come from [Options].
	Options []kgo.Opt

	// NewWorker is called before any of the partition's records is fetched.
	NewWorker func(Assignment) W

	// Grace is how long Owned outlasts Working, unless the partition is lost.
	// Zero means for as long as the worker runs.
	Grace time.Duration

	// Trouble gets each error from the group or a fetch. It returns the error
	// that ends Run, or nil to go on.
	Trouble func(topic string, err error) error

	// Joined gets the new client, and may refuse it. Fetched hands records to
	// a worker, and must not wait. Revoked runs when workers have ended whose
	// partitions are still this member's. Any of the three may be nil.
	Joined  func(*kgo.Client) error
	Fetched func(W, kgo.FetchPartition)
	Revoked func(context.Context, *kgo.Client)

	// InGroup, if set, learns when the member has joined, with or without
	// partitions, and when it has fallen out of the group.
	InGroup func(bool)

	active context.Context // ends when Run should
	stop   context.CancelFunc

	mu      sync.Mutex
	running map[place]*running[W]
	failure error
}

type place struct {
	topic     string
	partition int32
}

type running[W Worker] struct {
	place
	worker          W
	stop, interrupt context.CancelFunc
	done            chan struct{}
}

// Run takes part in the group until ctx ends or something fails. Then it waits
// for the workers, leaves the group, and returns the first failure.
func (m *Member[W]) Run(ctx context.Context) error {
	m.running = map[place]*running[W]{}
	m.active, m.stop = context.WithCancel(ctx)
	defer m.stop()
	connected, giveUp := context.WithCancel(context.Background())
	defer giveUp()
	fallback := &fallbackWatch{report: func(err error) { m.fail(m.Trouble("", err)) }}
	client, err := kgo.NewClient(append(m.Options, kgo.WithContext(connected), kgo.WithHooks(fallback),
		kgo.OnPartitionsAssigned(m.assigned), kgo.OnPartitionsRevoked(m.revoked), kgo.OnPartitionsLost(m.lost))...)
	if err != nil {
		return err
	}
	if m.Joined != nil {
		m.fail(m.Joined(client))
	}
	for m.active.Err() == nil {
		// A rebalance waits for this hand-over only, never for a worker.
		client.PollFetches(m.active).EachPartition(m.dispatch)
		client.AllowRebalance()
	}

	// The workers' last writes need the membership, so the client closes after them.
	m.mu.Lock()
	all := slices.Collect(maps.Values(m.running))
	m.mu.Unlock()
	m.release(all)
	defer time.AfterFunc(Patience, giveUp).Stop()
	releaseInstance(connected, client)
	client.CloseAllowingRebalance() // which revokes the partitions

	m.mu.Lock()
	defer m.mu.Unlock()
	return m.failure
}

func (m *Member[W]) dispatch(fetched kgo.FetchTopicPartition) {
	if fetched.Err != nil && m.active.Err() == nil {
		m.fail(m.Trouble(fetched.Topic, kafkax.AfterLogin(fetched.Err)))
	}
	if len(fetched.Records) > 0 && m.Fetched != nil {
		for _, r := range m.find(map[string][]int32{fetched.Topic: {fetched.Partition}}) {
			m.Fetched(r.worker, fetched.FetchPartition)
		}
	}
}

// fail ends Run, unless err is nil.
func (m *Member[W]) fail(err error) {
	if err == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.failure = cmp.Or(m.failure, err)
	m.stop()
}

func (m *Member[W]) assigned(_ context.Context, client *kgo.Client, assigned map[string][]int32) {
	if m.InGroup != nil {
		m.InGroup(true)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for topic, partitions := range assigned {
		for _, partition := range partitions {
			r := &running[W]{place: place{topic, partition}, done: make(chan struct{})}
			if m.active.Err() != nil || m.running[r.place] != nil {
				continue
			}
			a := Assignment{Topic: topic, Partition: partition, Client: client}
			a.Working, r.stop = context.WithCancel(m.active)
			a.Owned, r.interrupt = context.WithCancel(context.WithoutCancel(m.active))
			r.worker, m.running[r.place] = m.NewWorker(a), r
			go func() {
				defer close(r.done)
				defer r.interrupt()
				m.fail(r.worker.Run())
			}()
		}
	}
}

func (m *Member[W]) revoked(ctx context.Context, client *kgo.Client, revoked map[string][]int32) {
	if m.release(m.find(revoked)); m.Revoked != nil {
		m.Revoked(ctx, client)
	}
}

// lost ends Owned before Working, so that no worker takes the loss for an
// orderly stop and makes a last write.
func (m *Member[W]) lost(_ context.Context, _ *kgo.Client, lost map[string][]int32) {
	if m.InGroup != nil {
		m.InGroup(false)
	}
	found := m.find(lost)
	for _, r := range found {
		r.interrupt()
	}
	m.release(found)
}

func (m *Member[W]) find(places map[string][]int32) (found []*running[W]) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for topic, partitions := range places {
		for _, partition := range partitions {
			if r := m.running[place{topic, partition}]; r != nil {
				found = append(found, r)
			}
		}
	}
	return found
}

// release stops workers and waits for them, however long they take. One that
// outlived the group's callback would run beside the next owner's, and could
// commit under the next generation.
func (m *Member[W]) release(workers []*running[W]) {
	for _, r := range workers {
		if r.stop(); m.Grace > 0 {
			defer time.AfterFunc(m.Grace, r.interrupt).Stop()
		}
	}
	for _, r := range workers {
		<-r.done
		m.mu.Lock()
		delete(m.running, r.place)
		m.mu.Unlock()
	}
}
