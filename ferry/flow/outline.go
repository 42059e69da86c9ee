package flow

import "math"

// never is the time of a timer that is not there.
const never = math.MaxInt64

// An outline is what a snapshot says, short of decoding its state.
type outline struct {
	state  []byte // part of the snapshot
	keys   int    // 1 if there is a state
	timers int
	due    int64 // of the first timer
}

func (t *table[S]) outline(key string) outline {
	o := outline{timers: len(t.timers[key]), due: never}
	if _, ok := t.states[key]; ok {
		o.keys = 1
	}
	for _, tm := range t.timers[key] {
		o.due = min(o.due, tm.at, never-1)
	}
	return o
}

// An outliner reads snapshots for those who keep them encoded.
type outliner struct{ scratch *table[[]byte] }

func newOutliner() outliner { return outliner{newTable[[]byte]()} }

func (o outliner) read(snapshot []byte) (outline, error) {
	if err := o.scratch.restore(encoded{}, "", snapshot); err != nil {
		return outline{due: never}, err
	}
	found := o.scratch.outline("")
	found.state = o.scratch.states[""]
	return found, nil
}

// encoded is the codec that leaves a state as it is.
type encoded struct{}

func (encoded) ContentType() string                      { return "" }
func (encoded) Append(dst, state []byte) ([]byte, error) { return append(dst, state...), nil }
func (encoded) Decode(data []byte) ([]byte, error)       { return data, nil }
