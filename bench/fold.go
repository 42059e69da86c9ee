package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/bench/internal/fold"
	"github.com/ferry-outbox/ferry-go/bench/internal/report"
	"github.com/ferry-outbox/ferry-go/bench/internal/system"
)

const foldGroup = "Folds, exactly once"

var (
	foldRate    = metric{"fold", "events/s"}
	warmRestart = metric{"warm restart", "s"}
	coldRestart = metric{"cold restart", "s"}
	warmToCold  = metric{"warm to cold", ""}
	coldMemory  = metric{"memory in a cold restart", "MB"}
)

// foldLimit ends a fold that hangs.
const foldLimit = 20 * time.Minute

func foldRates() scenario {
	const what, events = "fold of 10,000 keys that emits every state", 800_000
	bare := twice(newArm("bare franz-go transactional loop", bareLoops, foldAndEmit(events, false)))
	return scenario{name: "fold", group: foldGroup, checks: []check{
		compare(what, foldRate, twice(newArm("flow", ferryDefault, foldAndEmit(events, false))), noTarget, bare),
		compare(what+", with a disk cache", foldRate, twice(newArm("flow with a disk cache", ferryDefault, foldAndEmit(events, true))), noTarget, bare),
	}}
}

func largeFold() scenario {
	const what = "fold of 10,000,000 keys with a disk cache: "
	a := once(newArm("10,000,000 keys", ferryDefault, foldAndRestart(10_000_000)))
	return scenario{name: "state", group: foldGroup, checks: []check{
		compare(what+"peak memory", peakMemory, a, report.Below(300)),
		compare(what+"rate", foldRate, a, noTarget),
		compare("its restart on a warm cache", warmRestart, a, noTarget),
		compare("its restart on an empty cache", coldRestart, a, noTarget),
		compare("the warm restart's time, to the cold one's", warmToCold, a, report.AtMost(0.1)),
		compare("peak memory in the cold restart", coldMemory, a, report.Below(300)),
	}}
}

// foldAndEmit times a backlog of deposits, and then checks all that was emitted.
func foldAndEmit(events int, cached bool) procedure {
	const keys = 10_000
	return func(ctx context.Context, t *trial) (figures, error) {
		ctx, cancel := context.WithTimeout(ctx, foldLimit)
		defer cancel()
		events := t.scaled(events)
		folder, err := t.deposit(ctx, events, keys)
		if err != nil {
			return nil, err
		}
		job := folder.Job
		if job.Events, job.Output = int64(events), folder.Output; cached {
			job.Cache = filepath.Join(folder.Dir, "cache")
		}
		found, err := t.timeFold(ctx, folder, job)
		if err != nil {
			return nil, err
		}
		return found, t.checkBalances(ctx, job.Output, events)
	}
}

// foldAndRestart folds one deposit for each key, and then restarts on that cache and on an empty one.
func foldAndRestart(keys int) procedure {
	return func(ctx context.Context, t *trial) (figures, error) {
		ctx, cancel := context.WithTimeout(ctx, foldLimit)
		defer cancel()
		keys := t.scaled(keys)
		folder, err := t.deposit(ctx, keys, keys)
		if err != nil {
			return nil, err
		}
		job := folder.Job
		job.Events, job.Cache = int64(keys), filepath.Join(folder.Dir, "cache")
		found, err := t.timeFold(ctx, folder, job)
		if err != nil {
			return nil, err
		}
		job.Events = 0
		warm, warmErr := folder.Run(ctx, job)
		job.Cache = filepath.Join(folder.Dir, "empty")
		cold, coldErr := folder.Run(ctx, job)
		if err := errors.Join(warmErr, coldErr); err != nil {
			return nil, err
		}
		if warm.Keys != keys || cold.Keys != keys || warm.Warm != job.Partitions || cold.Warm != 0 {
			return nil, fmt.Errorf("after %d keys the warm restart found %+v, and the cold one %+v", keys, warm, cold)
		}
		found[warmRestart], found[coldRestart] = warm.Recovery.Seconds(), cold.Recovery.Seconds()
		found[warmToCold], found[coldMemory] = found[warmRestart]/found[coldRestart], float64(cold.PeakMemory)/1e6
		return found, nil
	}
}

func (t *trial) timeFold(ctx context.Context, folder *system.Folder, job fold.Job) (figures, error) {
	spent := t.meter()
	result, err := folder.Run(ctx, job)
	if err != nil {
		return nil, err
	}
	found := figures{foldRate: float64(job.Events) / result.Folding.Seconds(), peakMemory: float64(result.PeakMemory) / 1e6}
	spent(found)
	return found, nil
}

const depositCents = 125

// deposit fills the trial's topic, and returns what folds it.
func (t *trial) deposit(ctx context.Context, events, keys int) (*system.Folder, error) {
	client, err := t.lab.Client(kgo.DefaultProduceTopic(t.Name), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(10*time.Millisecond))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	value, _ := json.Marshal(fold.Deposit{Cents: depositCents}) // an integer cannot fail
	var failure error                                           // promises run one at a time, and before Flush returns
	promise := func(_ *kgo.Record, err error) { failure = cmp.Or(failure, err) }
	for i := 0; i < events && ctx.Err() == nil; i++ {
		client.Produce(ctx, &kgo.Record{Key: fold.Key(i % keys), Value: value}, promise)
	}
	if err := client.Flush(ctx); err != nil {
		return nil, err
	}
	if failure != nil {
		return nil, fmt.Errorf("fill the input: %w", failure)
	}
	return t.NewFolder(ctx)
}

// checkBalances reads that many events, each of which must add one deposit to its key's last.
func (t *trial) checkBalances(ctx context.Context, topic string, events int) error {
	ctx, cancel := context.WithTimeout(ctx, system.Patience)
	defer cancel()
	client, err := t.lab.Client(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return err
	}
	defer client.Close()
	for deposits := map[string]int64{}; events > 0; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("%d emitted events are missing: %w", events, err)
		}
		for r := range fetches.RecordsAll() {
			n := deposits[string(r.Key)] + 1
			var got fold.Account
			if json.Unmarshal(r.Value, &got) != nil || got != (fold.Account{Balance: n * depositCents, Deposits: n}) || !system.HasLabels(r) {
				return fmt.Errorf("event %d of key %s is %s, with the headers %q", n, r.Key, r.Value, r.Headers)
			}
			deposits[string(r.Key)] = n
			events--
		}
	}
	return nil
}
