package flow

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/hookq"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/ferry/internal/member"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/backoff"
)

// A worker runs one tenure of its partition after another. Flushes run under
// Owned, so they outlive a request to stop but not the partition's loss.
type worker struct {
	member.Assignment
	flow *Flow
	pace *member.Pace

	// progressed is set by a tenure that has flushed.
	progressed bool
}

func (f *Flow) memberOptions() []kgo.Opt {
	// With no eager balancer to fall back on, no newcomer can make the group give
	// a partition away while its owner still commits under the new generation.
	cluster := kafkax.Cluster(f.cluster)
	cluster.Options = append([]kgo.Opt{kgo.Balancers(kgo.CooperativeStickyBalancer())}, cluster.Options...)
	return member.Options(cluster, f.group, f.cfg.GroupOptions, kgo.DisableAutoCommit())
}

// runMember takes part in the group. The member's client fetches nothing: each
// worker reads its own partition, from the offset that goes with its state.
func (f *Flow) runMember(ctx context.Context) error {
	// A tenure opens eight connections or so. Services limit their rate, and that of logins most.
	pace := &member.Pace{Burst: 8, Interval: 100 * time.Millisecond}
	if f.cluster.SASL != nil {
		pace = &member.Pace{Burst: 2, Interval: 250 * time.Millisecond}
	}
	m := member.Member[*worker]{
		Options:   f.memberOptions(),
		NewWorker: func(a member.Assignment) *worker { return &worker{Assignment: a, flow: f, pace: pace} },
		Joined: func(client *kgo.Client) error {
			f.client.Store(client)
			client.PauseFetchTopics(f.topic)
			client.AddConsumeTopics(f.topic)
			return nil
		},
		Trouble: func(_ string, err error) error {
			if errors.Is(err, member.ErrClassicProtocol) {
				return fmt.Errorf("%w group options: %w", ferry.ErrInvalid, err)
			}
			if err = kafkaError("take part in the group", err); isFinal(err) {
				return err
			}
			f.log.Warn("flow has trouble with its group", "error", err)
			return nil
		},
	}
	return m.Run(ctx)
}

// Run implements [member.Worker].
func (w *worker) Run() error {
	f, ctx := w.flow, w.Working
	defer hookq.Call(f.hooks, onReleased, w.Partition)
	defer f.meter.hide(w.Partition)
	f.meter.show(PartitionStats{Partition: w.Partition})
	for failures := 1; w.pace.Wait(ctx); failures++ {
		err := afterLogin(f.runTenure(ctx, w))
		f.meter.show(PartitionStats{Partition: w.Partition})
		if err == nil || (ctx.Err() != nil && errors.Is(err, context.Canceled)) {
			break
		}
		f.report(w.Partition, err)
		if isFinal(err) {
			return fmt.Errorf("partition %d: %w", w.Partition, err)
		}
		if w.progressed {
			failures, w.progressed = 1, false
		}
		backoff.Sleep(ctx, f.delay(err, failures))
	}
	return nil
}

// afterLogin takes back the finality of a refused login; see [kafkax.AfterLogin].
func afterLogin(err error) error {
	if e, ok := errors.AsType[*kafka.Error](err); ok && isFinal(err) && kafkax.LoginRefused(e) {
		return kafkaError(e.Op, kafkax.AfterLogin(e.Err))
	}
	return err
}

func (f *Flow) report(partition int32, err error) {
	f.log.Warn("flow partition failed", "partition", partition, "error", err)
	f.meter.count(func(s *Stats) {
		s.Errors++
		if errors.Is(err, ferry.ErrFenced) {
			s.Fenced++
		}
	})
	hookq.Call2(f.hooks, onError, partition, err)
}
