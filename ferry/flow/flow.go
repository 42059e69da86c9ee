package flow

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/flow/internal/kv"
	"github.com/ferry-outbox/ferry-go/ferry/internal/hookq"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/ferry/internal/member"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/backoff"
)

// A Flow is one member of a consumer group that folds a topic into per-key
// state. Run as many as you like, in any number of processes.
type Flow struct {
	cluster      kafka.Cluster
	group, topic string   // the group shares out this topic's partitions
	inputs       []string // topic, then the others
	cfg          Config
	retry        backoff.Policy
	log          *slog.Logger
	hooks        hookq.Set[Hooks]
	meter        meter
	placement    *placement
	running      atomic.Bool
	store        kv.Store                   // the cache, while Run runs
	client       atomic.Pointer[kgo.Client] // the member's, once it has one
	topicsSeen   atomic.Pointer[topicsSeen] // by that client, for idle partitions

	// needsUndo is set once the fold has used its entry, and then found the
	// record undecodable or asked to get it again.
	needsUndo atomic.Bool

	// runTenure is the only part that knows the fold's types.
	runTenure func(context.Context, *worker) error
}

// New returns a member of group that folds topic, and any [Config].MoreInputs.
// It does not connect.
func New[S, E any](cluster kafka.Cluster, group, topic string, fold Fold[S, E], cfg Config) (*Flow, error) {
	cfg, err := cfg.withDefaults(group, topic)
	if err = cmp.Or(fold.check(), member.CheckGroup(group), err, kafkax.Cluster(cluster).Check()); err != nil {
		return nil, fmt.Errorf("flow: %w", err)
	}
	f := &Flow{
		cluster: cluster, group: group, topic: topic, cfg: cfg,
		inputs:    append([]string{topic}, cfg.MoreInputs...),
		placement: newPlacement(1 + len(cfg.MoreInputs)),
		retry:     backoff.Policy(cfg.Retry),
		log:       cfg.Logger.With("group", group),
		meter:     meter{partitions: map[int32]*gauge{}, trouble: errStarting},
	}
	if err := kgo.ValidateOpts(f.memberOptions()...); err != nil {
		return nil, fmt.Errorf("flow: %w group options: %w", ferry.ErrInvalid, err)
	}
	f.hooks = hookq.NewSet(cfg.Hooks, f.log)
	f.runTenure = func(ctx context.Context, w *worker) error {
		err := runTenure(ctx, f, fold, w)
		if ctx.Err() == nil {
			f.meter.setFailure(w.Partition, err)
		}
		return err
	}
	return f, nil
}

// Run folds until ctx ends, and then returns nil. It rides out outages and
// fences, and returns an error only for what trying again cannot mend: a
// fold's error, a record that cannot be read or written, or wrong settings.
//
// Either way it first flushes each partition that it believes it owns and
// whose state is whole, and leaves the group. It may then be called again.
func (f *Flow) Run(ctx context.Context) error {
	if !f.running.CompareAndSwap(false, true) {
		return fmt.Errorf("flow: %w call: Run is already running", ferry.ErrInvalid)
	}
	defer f.running.Store(false)
	defer f.hooks.Flush()
	defer f.meter.setTrouble(errStarting)
	closeCache, err := f.openCache()
	if err != nil {
		return fmt.Errorf("flow: group %q: %w", f.group, err)
	}
	defer closeCache()

	for failures := 1; ; failures++ {
		err := f.prepareTopics(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case isFinal(err):
			return fmt.Errorf("flow: group %q: %w", f.group, err)
		case err == nil:
			if err := f.runWatched(ctx); err != nil {
				return fmt.Errorf("flow: group %q: %w", f.group, err)
			}
			return nil
		}
		f.log.Warn("flow cannot start yet", "error", err)
		f.meter.setTrouble(fmt.Errorf("it cannot start yet: %w", err))
		backoff.Sleep(ctx, f.retry.Delay(failures))
	}
}

func (f *Flow) runWatched(ctx context.Context) error {
	f.meter.setTrouble(nil)
	f.client.Store(nil)
	watching, stop := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer stop()
	watcher.Go(func() { f.watchEnds(watching) })
	return f.runMember(ctx)
}
