package ferry

import (
	"time"

	"github.com/ferry-outbox/ferry-go/ferry/internal/hookq"
)

// Hooks observe a [Relay]. Any may be nil.
//
// The functions of one Hooks value run in order on a goroutine of their own,
// after the fact, so they cannot hold up or break delivery. A panic is logged.
// While 1,024 calls or 64 MiB of events are waiting, further calls are dropped,
// and a relay that stops waits one second for the rest. Hooks must not change
// what they are given.
type Hooks struct {
	// OnLaneGained runs when the relay starts work on a lane.
	OnLaneGained func(LaneInfo)

	// OnLaneLost runs when it has stopped, for whatever reason.
	OnLaneLost func(LaneInfo)

	// OnClaimed runs for each batch that the relay opens.
	OnClaimed func(BatchInfo)

	// OnPublished runs for each batch that the relay saw land. It does not
	// run for one whose landing is only learnt from its receipt.
	OnPublished func(BatchInfo)

	// OnDead runs for each event that the relay makes a dead letter.
	OnDead func(Letter)

	// OnError runs for each failure that makes a lane start over.
	OnError func(LaneInfo, error)
}

// LaneInfo names a lane.
type LaneInfo struct {
	Outbox string
	Lane   int
}

// BatchInfo describes a batch.
type BatchInfo struct {
	LaneInfo
	Messages []Message

	// Start and End are when the step began and ended: the claim for
	// OnClaimed, the send for OnPublished.
	Start, End time.Time
}

func (b BatchInfo) post(q *hookq.Queue, hook func(BatchInfo)) {
	if hook == nil {
		return
	}
	const overhead = 256 // the Message itself, its id and its usual headers
	bytes := 0
	for _, m := range b.Messages {
		bytes += overhead + len(m.Key) + len(m.Value)
	}
	q.Post(bytes, func() { hook(b) })
}

type observers []hookq.Observer[Hooks]

func (all observers) gained(l LaneInfo) {
	for _, o := range all {
		hookq.Call(o.Queue, o.Hooks.OnLaneGained, l)
	}
}

func (all observers) lost(l LaneInfo) {
	for _, o := range all {
		hookq.Call(o.Queue, o.Hooks.OnLaneLost, l)
	}
}

func (all observers) claimed(b BatchInfo) {
	for _, o := range all {
		b.post(o.Queue, o.Hooks.OnClaimed)
	}
}

func (all observers) published(b BatchInfo) {
	for _, o := range all {
		b.post(o.Queue, o.Hooks.OnPublished)
	}
}

func (all observers) dead(l Letter) {
	for _, o := range all {
		if o.Hooks.OnDead != nil {
			o.Queue.Post(l.Size(), func() { o.Hooks.OnDead(l) })
		}
	}
}

func (all observers) failed(l LaneInfo, err error) {
	for _, o := range all {
		hookq.Call2(o.Queue, o.Hooks.OnError, l, err)
	}
}
