package producer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/ferry/internal/txn"
)

// A wire is a franz-go client as package txn wants to see it.
type wire struct {
	client *kgo.Client

	// endTxns counts the EndTxn requests that were written, even in part.
	endTxns atomic.Int64

	// coordinator is the broker that the last of them went to.
	coordinator atomic.Int32
}

// OnBrokerWrite implements [kgo.HookBrokerWrite].
func (w *wire) OnBrokerWrite(to kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if key == kmsg.EndTxn.Int16() {
		w.endTxns.Add(1)
		w.coordinator.Store(to.NodeID)
	}
}

func (w *wire) Identity(ctx context.Context) (txn.Identity, error) {
	id, epoch, err := w.client.ProducerID(ctx)
	return txn.Identity{ID: id, Epoch: epoch}, err
}

func (w *wire) Begin() error { return w.client.BeginTransaction() }

func (w *wire) Commit(ctx context.Context) (int, error) {
	before := w.endTxns.Load()
	err := w.client.EndTransaction(ctx, kgo.TryCommit)
	return int(w.endTxns.Load() - before), err
}

// Produce gives up on the unsent records as soon as one fails.
func (w *wire) Produce(ctx context.Context, records []*kgo.Record, acked func(txn.Identity)) error {
	unsent, giveUp := context.WithCancel(ctx)
	defer giveUp()
	var blamed *RecordError
	err := w.produceEach(ctx, unsent, records, func(r *kgo.Record, err error) {
		switch {
		case err == nil:
			acked(txn.Identity{ID: r.ProducerID, Epoch: r.ProducerEpoch})
		case blamed == nil,
			// A record that is too large fails its neighbours too.
			errors.Is(err, kerr.MessageTooLarge) && len(r.Value) > len(blamed.Record.Value):
			blamed = &RecordError{r, err}
			giveUp()
		}
	})
	if blamed != nil {
		return blamed
	}
	return err
}

// produceEach buffers all the records before it sends any, so that when one
// fails, the later ones of its partition fail with it instead of passing it.
// It calls done for each, one at a time and never after it has returned; if
// ctx ends first, some are left out.
func (w *wire) produceEach(ctx, unsent context.Context, records []*kgo.Record, done func(*kgo.Record, error)) error {
	var mu sync.Mutex
	left := len(records)
	promise := func(r *kgo.Record, err error) {
		mu.Lock()
		defer mu.Unlock()
		if left > 0 {
			left--
			done(r, err)
		}
	}
	for _, r := range records {
		w.client.Produce(unsent, r, promise)
	}
	err := w.client.Flush(ctx)

	mu.Lock()
	defer mu.Unlock()
	if left == 0 {
		return nil
	}
	left = 0
	if err == nil {
		err = errors.New("records were left without an answer")
	}
	return err
}

// A RecordError is the failure of one record.
type RecordError struct {
	Record *kgo.Record
	Err    error
}

func (e *RecordError) Error() string {
	if errors.Is(e.Err, kerr.TopicAuthorizationFailed) {
		return fmt.Sprintf("the right Write on topic %q is missing: %v", e.Record.Topic, e.Err)
	}
	return fmt.Sprintf("topic %q: %v", e.Record.Topic, e.Err)
}

func (e *RecordError) Unwrap() error { return e.Err }

// keyPartitioner places keys as the Java client does. Records for the topic
// that it names, or all, keep the partition they were given.
type keyPartitioner struct {
	manual string
	all    bool
}

func (p keyPartitioner) ForTopic(topic string) kgo.TopicPartitioner {
	if p.all || topic == p.manual {
		return kgo.ManualPartitioner().ForTopic(topic)
	}
	return kgo.StickyKeyPartitioner(nil).ForTopic(topic)
}
