// Package flow folds Kafka topics into state, one state for each key, exactly
// once.
//
// A [Fold] says how an event changes its key's [Entry]. It may set or delete the
// state, set timers, and [Emit] further events. [New] makes a member of a consumer
// group from it, and [Flow.Run] runs that.
//
// State lives in memory and in a compacted snapshot topic that is partitioned
// like the input. A flush writes the changed keys, the emitted events and the
// input's offset in one Kafka transaction. So every record below the committed
// offset is in the snapshots, and none above it.
//
// Two fences keep a former owner from writing. Each partition has a
// transactional.id of its own, which a new owner initialises before it recovers,
// and each offset commit names the member and its generation. Neither rests on
// a clock.
//
// [Config] sets when to flush, adds inputs, and says what to do about ids.
// [Hooks], [Flow.Stats] and [Flow.Health] show what happens. A [TestDriver] runs
// a fold in a unit test.
package flow
