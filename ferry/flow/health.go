package flow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/ferry-outbox/ferry-go/ferry/internal/member"
	"github.com/ferry-outbox/ferry-go/internal/backoff"
)

// hungAfter is how long a call may take before Health reports it, if the fold has no limit.
const hungAfter = 30 * time.Second

// Health returns nil while the flow runs and its partitions get on. Otherwise it
// says why not: the flow is not running or has not started, Kafka does not
// answer, a partition has failed and not flushed since, or a call of the fold
// has run for FoldTimeout, or without one for 30 seconds.
//
// It does no I/O. Lag and a recovery in progress are not faults.
func (f *Flow) Health() error { return f.healthAt(time.Now()) }

func (f *Flow) healthAt(now time.Time) error {
	if !f.running.Load() {
		return errors.New("flow: it is not running")
	}
	f.meter.mu.Lock()
	faults := []error{f.meter.trouble}
	f.meter.mu.Unlock()
	for _, p := range f.Stats().Partitions {
		if took := now.Sub(p.Folding.Since); !p.Folding.Since.IsZero() && took >= cmp.Or(f.cfg.FoldTimeout, hungAfter) {
			faults = append(faults, fmt.Errorf("partition %d: the fold of %s has run for %v", p.Partition, p.Folding.describe(), took.Round(time.Second)))
		} else if p.Err != nil {
			faults = append(faults, fmt.Errorf("partition %d: %w", p.Partition, p.Err))
		}
	}
	if err := errors.Join(faults...); err != nil {
		return fmt.Errorf("flow: group %q is not healthy: %w", f.group, err)
	}
	return nil
}

var errStarting = errors.New("it is starting")

// watchEnds keeps the lag true until ctx ends. A partition learns of its input's
// end only when it fetches, which one that hangs or fails does not. It also
// looks at the topics on behalf of the idle ones.
func (f *Flow) watchEnds(ctx context.Context) {
	for backoff.Sleep(ctx, time.Second) {
		client, held := f.client.Load(), f.Stats().Partitions
		if client == nil {
			continue
		}
		asking, cancel := context.WithTimeout(ctx, member.Patience)
		ends, err := kadm.NewClient(client).ListEndOffsets(asking, f.inputs...)
		if seen, err := f.lookAtTopics(asking, client); err == nil {
			f.topicsSeen.Store(seen)
		}
		cancel()
		var trouble error
		if err != nil && len(held) == 0 { // an outage takes the partitions away
			trouble = fmt.Errorf("the end of its input is unknown: %w", err)
		}
		for _, p := range held {
			for i, topic := range f.inputs {
				end, ok := ends.Lookup(topic, p.Partition)
				if !ok || end.Err != nil {
					trouble = fmt.Errorf("partition %d: the end of topic %q is unknown: %w", p.Partition, topic, cmp.Or(end.Err, err, member.ErrNoTopic))
					continue
				}
				f.meter.update(p.Partition, func(g *gauge) {
					if g.ends != nil {
						g.ends[i] = end.Offset
					}
				})
			}
		}
		f.meter.setTrouble(trouble)
	}
}
