package flow

import (
	"context"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

type account struct{ Balance, Postings int64 }

// BenchmarkRecovery measures one partition's recovery, from before its producer
// is initialised until it can fold, and the live heap that the flow then holds.
func BenchmarkRecovery(b *testing.B) {
	fold := Fold[account, string]{
		Events: text{}, State: codec.JSON[account](),
		OnEvent: func(_ context.Context, entry *Entry[account], e ferry.Event[string]) error {
			entry.Set(account{Balance: int64(len(e.Value)) * 1000, Postings: 1})
			return nil
		},
	}
	for _, keys := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint("keys=", keys), func(b *testing.B) {
			r := newRig(b, testkit.Brokers(b), 1)
			run := func(observe func(recovered RecoveryInfo)) {
				var recoveries testkit.Log[RecoveryInfo]
				f, err := New(kafka.Cluster{Brokers: r.brokers}, r.group, r.input, fold, Config{Hooks: []Hooks{{OnRecovered: recoveries.Add}}})
				r.must(err)
				n := (&node{Flow: f, rig: r}).start()
				observe(recoveries.Await(b, 1)[0])
				r.must(n.stop())
			}
			for i := range keys {
				r.producer.Produce(b.Context(), &kgo.Record{Topic: r.input, Key: fmt.Appendf(nil, "account-%08d", i), Value: []byte("deposit")}, nil)
			}
			r.must(r.producer.Flush(b.Context()))
			run(func(RecoveryInfo) { r.awaitCommit(0, int64(keys)) })

			var elapsed time.Duration
			var held int64
			for b.Loop() {
				before := liveHeap()
				run(func(recovered RecoveryInfo) {
					r.equal("keys recovered", recovered.Keys, keys)
					elapsed += recovered.End.Sub(recovered.Start)
					held += liveHeap() - before
				})
			}
			b.ReportMetric(float64(elapsed)/float64(b.N), "ns/op")
			b.ReportMetric(float64(elapsed)/float64(b.N*keys), "ns/key")
			b.ReportMetric(float64(held)/float64(b.N)/1e6, "heap-MB")
			b.ReportMetric(float64(held)/float64(b.N*keys), "heap-B/key")
		})
	}
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
