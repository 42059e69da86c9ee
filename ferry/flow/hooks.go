package flow

import (
	"time"
)

// Hooks observe a [Flow]. Any may be nil.
//
// The functions of one Hooks value run in order on a goroutine of their own,
// after the fact, so they cannot hold up or break the flow. A panic is logged.
// While 1,024 calls are waiting, further ones are dropped, and a flow that
// stops waits one second for the rest.
type Hooks struct {
	// OnRecovered runs each time a partition's state has been read back.
	OnRecovered func(RecoveryInfo)

	// OnFlushed runs for each flush that Kafka confirmed.
	OnFlushed func(FlushInfo)

	// OnReleased runs when the flow has given a partition up, for whatever
	// reason.
	OnReleased func(partition int32)

	// OnError runs for each failure of a partition. The error matches
	// [github.com/ferry-outbox/ferry-go/ferry.ErrFenced] if Kafka refused a
	// flush because the partition has another owner.
	OnError func(partition int32, err error)
}

// RecoveryInfo describes a recovery.
type RecoveryInfo struct {
	Partition int32

	// Offset is where the first input resumes.
	Offset int64

	// Keys counts the keys that have a state, and Timers their timers.
	Keys, Timers int

	Start, End time.Time

	// Warm means that [Config].Cache had the state, so only what it lacked was read.
	Warm bool
}

// FlushInfo describes a flush.
type FlushInfo struct {
	Partition int32

	// Offset is the first input's committed offset: one past the last record folded.
	Offset int64

	// Snapshots counts the keys written or deleted, and Emitted the events
	// and dead letters.
	Snapshots, Emitted int

	Start, End time.Time
}

func onRecovered(h Hooks) func(RecoveryInfo) { return h.OnRecovered }
func onFlushed(h Hooks) func(FlushInfo)      { return h.OnFlushed }
func onReleased(h Hooks) func(int32)         { return h.OnReleased }
func onError(h Hooks) func(int32, error)     { return h.OnError }
