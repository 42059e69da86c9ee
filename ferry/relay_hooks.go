package ferry

import (
	"time"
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
	// Outbox is the outbox's name, or in a [Fleet] the one that it was added with.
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

// size is about how many bytes the batch keeps alive.
func (b BatchInfo) size() (bytes int) {
	const overhead = 256 // the Message itself, its id and its usual headers
	for i := range b.Messages {
		bytes += overhead + len(b.Messages[i].Key) + len(b.Messages[i].Value)
	}
	return bytes
}

func onLaneGained(h Hooks) func(LaneInfo)   { return h.OnLaneGained }
func onLaneLost(h Hooks) func(LaneInfo)     { return h.OnLaneLost }
func onClaimed(h Hooks) func(BatchInfo)     { return h.OnClaimed }
func onPublished(h Hooks) func(BatchInfo)   { return h.OnPublished }
func onDead(h Hooks) func(Letter)           { return h.OnDead }
func onError(h Hooks) func(LaneInfo, error) { return h.OnError }
