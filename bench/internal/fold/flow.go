package fold

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/flow"
	"github.com/ferry-outbox/ferry-go/ferry/flow/diskcache"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
)

// runFlow leaves every setting at its default.
func (j Job) runFlow(ctx context.Context) (result Result, _ error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var (
		folded      atomic.Int64
		first, last time.Time
		recovered   int
		failure     error
	)
	began, accounts := time.Now(), codec.JSON[Account]()
	cfg := flow.Config{SnapshotTopic: j.Snapshots, Hooks: []flow.Hooks{{
		OnRecovered: func(info flow.RecoveryInfo) {
			result.Recovery, result.Keys = max(result.Recovery, info.End.Sub(began)), result.Keys+info.Keys
			if info.Warm {
				result.Warm++
			}
			if recovered++; recovered == j.Partitions && j.Events == 0 {
				stop()
			}
		},
		OnFlushed: func(info flow.FlushInfo) { last = info.End },
		OnError: func(_ int32, err error) { // events would be folded, and counted, again
			failure = err
			stop()
		},
	}}}
	if j.Cache != "" {
		cfg.Cache = diskcache.Cache{Dir: j.Cache}
	}
	f, err := flow.New(kafka.Cluster{Brokers: j.Brokers}, j.Input, j.Input, flow.Fold[Account, Deposit]{
		Events: codec.JSON[Deposit](), State: accounts,
		OnEvent: func(_ context.Context, entry *flow.Entry[Account], e ferry.Event[Deposit]) error {
			n := folded.Add(1)
			if n == 1 {
				first = time.Now()
			}
			if n == j.Events {
				stop() // which flushes
			}
			account, _ := entry.State()
			account = account.add(e.Value)
			if entry.Set(account); j.Output == "" {
				return nil
			}
			return flow.Emit(entry, accounts, ferry.Event[Account]{Topic: j.Output, Type: "Account", Value: account})
		},
	}, cfg)
	if err != nil {
		return result, err
	}
	err = f.Run(ctx)
	result.Folding = last.Sub(first)
	return result, errors.Join(err, failure)
}
