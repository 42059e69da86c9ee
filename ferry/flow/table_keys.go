package flow

import (
	"iter"
	"maps"
)

func (t *table[S]) get(key string) (state S, ok bool) {
	state, ok = t.states[key]
	return state, ok
}

// size counts the keys that have a state, and the timers.
func (t *table[S]) size() (keys, timers int) { return len(t.states), len(t.queue) }

// changedKeys are those that the next flush must write.
func (t *table[S]) changedKeys() iter.Seq[string] { return maps.Keys(t.dirty) }
