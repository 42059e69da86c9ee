package flow

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/consume"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/internal/backoff"
)

// A member holds a place in the group and keeps one worker running for each
// partition that it is assigned. Its client fetches nothing: each worker reads
// its own partition, from the offset that goes with the state it recovered.
type member struct {
	*Flow
	tearDown context.CancelFunc

	mu      sync.Mutex
	workers map[int32]*worker
	failure error
}

// A worker runs one tenure of its partition after another.
type worker struct {
	partition int32

	// identity returns the live member id and generation.
	identity func() (string, int32)

	// owned ends when the partition is known to be lost. Flushes run under it,
	// so they outlive a request to stop but not a loss.
	owned context.Context

	// progressed is set by a tenure that has flushed.
	progressed bool

	stop, lose context.CancelFunc
	done       chan struct{}
}

func (f *Flow) memberOptions(callbacks ...kgo.Opt) []kgo.Opt {
	return consume.Options(kafkax.Cluster(f.cluster), f.group, f.cfg.GroupOptions, append(callbacks, kgo.DisableAutoCommit())...)
}

func (f *Flow) runMember(ctx context.Context) error {
	ctx, tearDown := context.WithCancel(ctx)
	defer tearDown()
	m := &member{Flow: f, tearDown: tearDown, workers: map[int32]*worker{}}

	client, leave, err := consume.Join(f.memberOptions(
		kgo.OnPartitionsAssigned(func(_ context.Context, client *kgo.Client, assigned map[string][]int32) {
			m.assign(ctx, client, assigned[f.topic])
		}),
		kgo.OnPartitionsRevoked(func(_ context.Context, _ *kgo.Client, revoked map[string][]int32) {
			release(m.find(revoked[f.topic]))
		}),
		kgo.OnPartitionsLost(func(_ context.Context, _ *kgo.Client, lost map[string][]int32) {
			workers := m.find(lost[f.topic])
			for _, w := range workers {
				w.lose()
			}
			release(workers)
		}),
	))
	if err != nil {
		return err
	}
	defer leave()
	if serverSide, _ := client.OptValue(kgo.ServerSideBalancer).(bool); serverSide {
		return fmt.Errorf("%w group options: a flow needs the classic group protocol", ferry.ErrInvalid)
	}
	client.PauseFetchTopics(f.topic)
	client.AddConsumeTopics(f.topic)

	for ctx.Err() == nil {
		client.PollFetches(ctx).EachError(func(_ string, _ int32, err error) {
			if ctx.Err() != nil {
				return
			}
			if err = kafkaError("take part in the group", err); isFinal(err) {
				m.fail(err)
			} else {
				f.log.Warn("flow has trouble with its group", "error", err)
			}
		})
		client.AllowRebalance()
	}

	// The last flushes need the membership, so the client closes after them.
	release(m.all())
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.failure
}

// fail starts the teardown. Run returns the first failure.
func (m *member) fail(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.failure == nil {
		m.failure = err
	}
	m.tearDown()
}

func (m *member) assign(ctx context.Context, client *kgo.Client, partitions []int32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, partition := range partitions {
		if ctx.Err() != nil || m.workers[partition] != nil {
			continue
		}
		w := &worker{partition: partition, identity: client.GroupMetadata, done: make(chan struct{})}
		w.owned, w.lose = context.WithCancel(context.WithoutCancel(ctx))
		working, stop := context.WithCancel(ctx)
		w.stop = stop
		m.workers[partition] = w
		go m.work(working, w)
	}
}

func (m *member) find(partitions []int32) (workers []*worker) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, partition := range partitions {
		if w := m.workers[partition]; w != nil {
			workers = append(workers, w)
		}
	}
	return workers
}

func (m *member) all() (workers []*worker) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, w := range m.workers {
		workers = append(workers, w)
	}
	return workers
}

// release stops workers and waits for them, however long a fold takes. One that
// outlived the group's callback could commit under the next generation, for a
// partition that by then is another's.
func release(workers []*worker) {
	for _, w := range workers {
		w.stop()
	}
	for _, w := range workers {
		<-w.done
	}
}

func (m *member) work(ctx context.Context, w *worker) {
	defer func() {
		w.stop()
		w.lose()
		m.meter.hide(w.partition)
		m.hooks.released(w.partition)
		m.mu.Lock()
		delete(m.workers, w.partition)
		m.mu.Unlock()
		close(w.done)
	}()
	m.meter.show(PartitionStats{Partition: w.partition})
	for failures := 1; ctx.Err() == nil; failures++ {
		err := m.runTenure(ctx, w)
		m.meter.show(PartitionStats{Partition: w.partition})
		if err == nil || (ctx.Err() != nil && errors.Is(err, context.Canceled)) {
			return
		}
		m.report(w.partition, err)
		if isFinal(err) {
			m.fail(fmt.Errorf("partition %d: %w", w.partition, err))
			return
		}
		if w.progressed {
			failures, w.progressed = 1, false
		}
		backoff.Sleep(ctx, m.retry.Delay(failures))
	}
}

func (f *Flow) report(partition int32, err error) {
	f.log.Warn("flow partition failed", "partition", partition, "error", err)
	f.meter.count(func(s *Stats) {
		s.Errors++
		if errors.Is(err, ferry.ErrFenced) {
			s.Fenced++
		}
	})
	f.hooks.failed(partition, err)
}
