package jsonrt

import (
	"bytes"
	"slices"
	"strconv"
	"sync"
)

// A sorter puts the members of maps in order after they have been written,
// which works for keys of every type and needs no memory of the map's own.
// Nested maps use it as a stack.
type sorter struct {
	members []member
	text    []byte // unescaped keys, and then room to shuffle members in
}

// A member is a key in sorter.text, and `"key":value` in Encoder.buf.
type member struct{ keyFrom, keyTo, from, to int }

var sorters = sync.Pool{New: func() any { return new(sorter) }}

func (s *sorter) release() {
	const keepBytes = 1 << 20
	if cap(s.text) <= keepBytes {
		sorters.Put(s)
	}
}

// OpenMap begins an object whose members come in any order, each after a call
// of a Key method. Its result is for [Encoder.CloseMap].
func (e *Encoder) OpenMap() (mark int) {
	if e.sorter == nil {
		e.sorter = sorters.Get().(*sorter)
	}
	e.Open('{')
	return len(e.sorter.members)
}

// Key begins a member of a map with string keys.
func (e *Encoder) Key(key string) { e.beginMember(append(e.sorter.text, key...)) }

// IntKey begins a member of a map with signed keys.
func (e *Encoder) IntKey(key int64) { e.beginMember(strconv.AppendInt(e.sorter.text, key, 10)) }

// UintKey begins a member of a map with unsigned keys.
func (e *Encoder) UintKey(key uint64) { e.beginMember(strconv.AppendUint(e.sorter.text, key, 10)) }

// TextKey begins a member with the results of its key's MarshalText method.
func (e *Encoder) TextKey(key []byte, err error) {
	if err != nil {
		e.fail(err)
	}
	e.beginMember(append(e.sorter.text, key...))
}

// beginMember takes the sorter's text with a key appended.
func (e *Encoder) beginMember(text []byte) {
	s := e.sorter
	e.Comma()
	m := member{keyFrom: len(s.text), keyTo: len(text), from: len(e.buf)}
	s.text, s.members = text, append(s.members, m)
	e.buf = append(appendQuoted(e.buf, text[m.keyFrom:]), ':')
}

// CloseMap sorts the members by key and ends the object.
func (e *Encoder) CloseMap(mark int) {
	s := e.sorter
	if members := s.members[mark:]; len(members) > 0 {
		first := members[0]
		if len(members) > 1 && !e.Failed() {
			e.sort(members)
		}
		s.members, s.text = s.members[:mark], s.text[:first.keyFrom]
	}
	e.Close('}')
}

func (e *Encoder) sort(members []member) {
	s := e.sorter
	to := len(e.buf)
	for i := len(members) - 1; i >= 0; i-- {
		members[i].to, to = to, members[i].from-len(",")
	}
	from, keys := members[0].from, len(s.text)
	slices.SortFunc(members, func(a, b member) int {
		return bytes.Compare(s.text[a.keyFrom:a.keyTo], s.text[b.keyFrom:b.keyTo])
	})
	for _, m := range members {
		s.text = append(append(s.text, e.buf[m.from:m.to]...), ',')
	}
	copy(e.buf[from:], s.text[keys:]) // the last comma finds no room
}
