package flow

import (
	"encoding/binary"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/event"
)

// stableIDs makes each emitted event's id from its cause: the record that is
// being folded, or the one that set the timer, through any chain of timers. A
// timer's own time would not do. It may come from the clock, and a key may set
// one timer for one time twice.
//
// The methods that a fold reaches do nothing on a nil pointer.
type stableIDs struct {
	series  string
	byPlace bool // records are named by ferry.IDFromPlace
	cause   digest
	counts  map[digest]int // of the call's events, by topic, type and key

	timers map[string]map[string]digest // their causes, by key and name
	dirty  map[string]struct{}
}

func newStableIDs(cfg Config) *stableIDs {
	return &stableIDs{
		series: cfg.StableIDs, byPlace: cfg.IDHeader == ferry.IDFromPlace,
		counts: map[digest]int{}, timers: map[string]map[string]digest{}, dirty: map[string]struct{}{},
	}
}

// beginRecord uses the record's place, because ids may repeat, and its id and
// time, because a topic that is made again uses the same places.
func (s *stableIDs) beginRecord(r record) {
	if s == nil {
		return
	}
	partition, offset, id := strconv.Itoa(int(r.partition)), strconv.FormatInt(r.offset, 10), r.ID
	// Only a flow that has read an earlier topic of this name adds the topic's
	// id to the place of a record that has no id. Another group would not.
	if place, _, ok := strings.Cut(id, "@"); ok && !s.byPlace && place == r.Topic+"/"+partition+"/"+offset {
		id = place
	}
	s.begin(digestOf("record", r.Topic, partition, offset, id, strconv.FormatInt(r.Time.UnixMilli(), 10)))
}

func (s *stableIDs) beginTimer(key string, timer Timer) {
	if s == nil {
		return
	}
	cause, ok := s.timers[key][timer.Name]
	if !ok { // it was set before the option was
		cause = digestOf("old timer", key, timer.Name, strconv.FormatInt(timer.At.UnixMilli(), 10))
	}
	s.cancelTimer(key, timer.Name)
	s.begin(cause)
}

func (s *stableIDs) begin(cause digest) {
	s.cause = cause
	clear(s.counts)
}

// next returns a version 8 UUID (RFC 9562).
func (s *stableIDs) next(topic, eventType string, key []byte) string {
	kind := digestOf(topic, eventType, string(key))
	s.counts[kind]++
	return event.FormatID(digestOf(s.series, string(s.cause[:]), string(kind[:]), strconv.Itoa(s.counts[kind])), 8)
}

func (s *stableIDs) setTimer(key, name string) {
	if s != nil {
		s.put(key, name, digestOf("timer", string(s.cause[:]), name))
		s.dirty[key] = struct{}{}
	}
}

func (s *stableIDs) put(key, name string, cause digest) {
	if s.timers[key] == nil {
		s.timers[key] = map[string]digest{}
	}
	s.timers[key][name] = cause
}

func (s *stableIDs) cancelTimer(key, name string) {
	if s == nil || s.timers[key] == nil {
		return
	}
	if delete(s.timers[key], name); len(s.timers[key]) == 0 {
		delete(s.timers, key)
	}
	s.dirty[key] = struct{}{}
}

func (s *stableIDs) remove(key string) {
	if s != nil && s.timers[key] != nil {
		delete(s.timers, key)
		s.dirty[key] = struct{}{}
	}
}

// encode returns nil for a key without timers.
func (s *stableIDs) encode(key string) []byte {
	causes := s.timers[key]
	if causes == nil {
		return nil
	}
	b := []byte{extendedFormat}
	for _, name := range slices.Sorted(maps.Keys(causes)) {
		cause := causes[name]
		b = append(append(binary.AppendUvarint(b, uint64(len(name))), name...), cause[:]...)
	}
	return b
}

func (s *stableIDs) changes(write func(name string, value []byte)) {
	for key := range s.dirty {
		write(causesPrefix+key, s.encode(key))
	}
}

func (s *stableIDs) restore(key string, value []byte) error {
	if delete(s.timers, key); value == nil {
		return nil
	}
	b, err := payloadUpTo(extendedFormat, value)
	for len(b) > 0 {
		size, n := binary.Uvarint(b)
		if n <= 0 || len(b)-n < digestSize || size > uint64(len(b)-n-digestSize) {
			return errDamaged
		}
		name, rest := b[n:n+int(size)], b[n+int(size):]
		s.put(key, string(name), digest(rest))
		b = rest[digestSize:]
	}
	return err
}

// restored drops the causes if the option is off, since nothing keeps them true then.
func (s *stableIDs) restored() {
	if s.series == "" {
		for key := range s.timers {
			s.remove(key)
		}
	}
}
