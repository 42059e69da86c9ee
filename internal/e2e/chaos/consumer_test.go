package chaos

import (
	"context"
	"encoding/json"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

const partitions = 4

// consume passes the run's records to each, from the start and as they come.
// The condition it returns holds once it has read up to what [run.seal] wrote.
func (r *run) consume(level kgo.IsolationLevel, each func(*kgo.Record)) (finished func() bool) {
	client := r.client(
		kgo.ConsumeTopics(r.topic),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchIsolationLevel(level),
		kgo.FetchMaxWait(100*time.Millisecond),
	)
	var sealed atomic.Int32
	done := make(chan struct{})
	go func() {
		defer close(done)
		for sealed.Load() < partitions && r.Context().Err() == nil {
			// The client retries what fails while a broker is away.
			for record := range client.PollFetches(r.Context()).RecordsAll() {
				if record.Key == nil {
					sealed.Add(1)
				} else {
					each(record)
				}
			}
		}
	}()
	r.Cleanup(func() { <-done })
	return func() bool { return sealed.Load() == partitions }
}

func (r *run) enter(record *kgo.Record) {
	e := event{Txn: -1}
	if err := json.Unmarshal(record.Value, &e); err != nil {
		r.Errorf("record %q is damaged: %v", record.Value, err)
	}
	r.ledger.read(string(record.Key), e, producer{record.ProducerID, record.ProducerEpoch})
}

// seal ends each partition with a record that has no key. A read_committed
// consumer reaches it only if no transaction was left hanging.
func (r *run) seal() {
	client := r.client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
	defer cancel()
	for p := range int32(partitions) {
		testkit.Must(r, client.ProduceSync(ctx, &kgo.Record{Topic: r.topic, Partition: p}).FirstErr())
	}
}

func (r *run) client(opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(opts,
		kgo.SeedBrokers(r.cluster.brokers...),
		kgo.MetadataMinAge(100*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }),
	)...)
	testkit.Must(r, err)
	r.Cleanup(client.Close)
	return client
}
