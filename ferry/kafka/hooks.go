package kafka

import (
	"errors"
	"time"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/hookq"
)

// Hooks observe a [Publisher] or a [Sender]. Any may be nil. They run as
// [ferry.Hooks] do: in order, after the fact, on a goroutine of their own, and
// unable to hold up or break a send.
type Hooks struct {
	// OnConnect runs when a producer has been initialised.
	OnConnect func(ProducerInfo)

	// OnDisconnect runs when that producer has been closed.
	OnDisconnect func(ProducerInfo)

	// OnPublished runs for each batch that landed whole.
	OnPublished func(PublishInfo)

	// OnError runs for each connect or send that failed.
	OnError func(ProducerInfo, error)

	// OnProducerFenced runs when another producer has taken the id, whether
	// or not this one then recovers.
	OnProducerFenced func(ProducerInfo, error)

	// OnTransactionAbort runs for a transaction that is known not to commit.
	OnTransactionAbort func(ProducerInfo, error)

	// OnPartitionsAdded runs when a topic that is in use has gained partitions,
	// which moves its keys. A topic is looked at every 30 seconds while it gets
	// records.
	OnPartitionsAdded func(GrowthInfo)
}

// GrowthInfo describes a topic that has gained partitions.
type GrowthInfo struct {
	Topic    string
	From, To int
}

// ProducerInfo names a producer.
type ProducerInfo struct {
	// TransactionalID is empty outside transactional mode.
	TransactionalID string
}

// PublishInfo describes a batch that landed.
type PublishInfo struct {
	ProducerInfo

	// Records does not count a relay's receipt.
	Records int

	Start, End time.Time
}

func onConnect(h Hooks) func(ProducerInfo)                 { return h.OnConnect }
func onDisconnect(h Hooks) func(ProducerInfo)              { return h.OnDisconnect }
func onPublished(h Hooks) func(PublishInfo)                { return h.OnPublished }
func onError(h Hooks) func(ProducerInfo, error)            { return h.OnError }
func onProducerFenced(h Hooks) func(ProducerInfo, error)   { return h.OnProducerFenced }
func onTransactionAbort(h Hooks) func(ProducerInfo, error) { return h.OnTransactionAbort }
func onPartitionsAdded(h Hooks) func(GrowthInfo)           { return h.OnPartitionsAdded }

func (b *base) reportError(p ProducerInfo, err error) {
	if hookq.Call2(b.hooks, onError, p, err); errors.Is(err, ferry.ErrFenced) {
		hookq.Call2(b.hooks, onProducerFenced, p, err)
	}
}
