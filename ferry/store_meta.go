package ferry

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"regexp"
)

const (
	defaultLanes = 8
	maxLanes     = 256
)

// Meta is the identity of an outbox. A store keeps it with the outbox.
type Meta struct {
	// Name is what the user calls the outbox.
	Name string

	// ID is random. It keeps the outbox's transactional ids and receipts
	// apart from those of every other.
	ID string

	// Lanes is how many batches may be open at once. It never changes.
	Lanes int
}

var outboxName = regexp.MustCompile(`^[a-z][a-z0-9_-]{0,39}$`)

// NewMeta checks a name and a number of lanes, and makes an identity with a
// fresh ID. Stores call it when they create an outbox.
//
// A name has 1 to 40 characters from a-z, 0-9, '_' and '-', and starts with a
// letter. There are at most 256 lanes; zero means 8.
func NewMeta(name string, lanes int) (Meta, error) {
	if !outboxName.MatchString(name) {
		return Meta{}, fmt.Errorf("%w outbox name %.60q: use 1 to 40 of a-z, 0-9, '_' and '-', starting with a letter", ErrInvalid, name)
	}
	if lanes < 0 || lanes > maxLanes {
		return Meta{}, fmt.Errorf("%w number of lanes %d: use 1 to %d", ErrInvalid, lanes, maxLanes)
	}
	if lanes == 0 {
		lanes = defaultLanes
	}
	return Meta{Name: name, ID: randomHex(8), Lanes: lanes}, nil
}

func randomHex(bytes int) string {
	b := make([]byte, bytes)
	rand.Read(b)
	return hex.EncodeToString(b)
}
