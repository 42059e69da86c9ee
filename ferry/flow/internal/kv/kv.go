// Package kv is what a flow needs of an embedded store. It keeps the store out
// of programs that have no cache.
package kv

import "errors"

// ErrFailed is in every error of an open store. Trying again may help.
var ErrFailed = errors.New("the disk cache has failed")

// A Store is open for as long as a flow runs. It is safe for concurrent use.
type Store interface {
	// Space returns a partition's keys. If the store has failed, it first
	// begins again, empty; the spaces that it gave out before keep failing.
	Space(partition int32) (Space, error)

	// Resident is how many keys a partition may keep in memory after a flush.
	Resident() int

	Close() error
}

// A Space is an ordered map, for one goroutine at a time. A crash may undo its
// latest changes, but only whole ones, and from the last backwards.
type Space interface {
	// Get returns nil for a missing key.
	Get(key []byte) ([]byte, error)

	// Scan shows each the keys from one to below another, until it returns
	// false. A key is valid only during the call.
	Scan(from, below []byte, each func(key []byte) bool) error

	// Write makes all the changes, in order, or none.
	Write(changes []Change) error

	// Clear removes all keys.
	Clear() error
}

// A Change sets a key, or deletes it if Value is nil.
type Change struct{ Key, Value []byte }
