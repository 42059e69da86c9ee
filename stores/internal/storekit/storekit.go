// Package storekit holds the checks and the wording that Ferry's stores share.
package storekit

import (
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/ferry-outbox/ferry-go/ferry"
)

const maxInboxID = 1024

// WrapError adds the store, the operation and the name of the outbox or inbox to
// err. It returns nil for nil.
func WrapError(store, op, name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %s %.60q: %w", store, op, name, err)
}

// CheckFormat compares a stored format with the one that this release writes.
func CheckFormat(stored, known int64) error {
	switch {
	case stored > known:
		return fmt.Errorf("it has format %d and this release knows %d; upgrade Ferry: %w", stored, known, ferry.ErrNewerFormat)
	case stored < known:
		return fmt.Errorf("it has format %d and this release needs %d: %w", stored, known, ferry.ErrNotMigrated)
	}
	return nil
}

// CheckLanes compares the stored number of lanes with the configured one, which
// may be zero.
func CheckLanes(stored, configured int) error {
	if _, err := ferry.NewMeta("outbox", stored); err != nil || stored == 0 {
		return fmt.Errorf("%w stored number of lanes %d", ferry.ErrInvalid, stored)
	}
	if configured != 0 && configured != stored {
		return fmt.Errorf("%w number of lanes %d: the outbox has %d, and that cannot change", ferry.ErrInvalid, configured, stored)
	}
	return nil
}

// CheckLane refuses a lane that the outbox does not have.
func CheckLane(outbox ferry.Meta, lane int) error {
	if lane < 0 || lane >= outbox.Lanes {
		return fmt.Errorf("%w lane %d: the outbox has %d", ferry.ErrInvalid, lane, outbox.Lanes)
	}
	return nil
}

// CheckConvoy refuses claims unless their lanes exist and are in ascending order.
func CheckConvoy(outbox ferry.Meta, claims []ferry.Claim) error {
	for i := range claims {
		lane := claims[i].Lane
		if err := CheckLane(outbox, lane); err != nil {
			return err
		}
		if i > 0 && lane <= claims[i-1].Lane {
			return fmt.Errorf("%w claims: lane %d follows lane %d, and they must ascend", ferry.ErrInvalid, lane, claims[i-1].Lane)
		}
	}
	return nil
}

// CheckID compares the id that an outbox was opened with and the stored one.
func CheckID(opened ferry.Meta, stored string) error {
	if stored != opened.ID {
		return fmt.Errorf("its id has changed from %s to %s since it was opened; open it again (the old one is %w)", opened.ID, stored, ferry.ErrNotMigrated)
	}
	return nil
}

// CheckInboxID refuses an event id unless the inboxes of all stores can keep it.
func CheckInboxID(id string) error {
	if id == "" || len(id) > maxInboxID || !utf8.ValidString(id) || strings.Contains(id, "\x00") {
		return fmt.Errorf("%w id %.60q: use 1 to %d bytes of UTF-8 without NUL", ferry.ErrInvalid, id, maxInboxID)
	}
	return nil
}

// CheckAge refuses a negative age for purging an inbox.
func CheckAge(age time.Duration) error {
	if age < 0 {
		return fmt.Errorf("%w age %v: it is negative", ferry.ErrInvalid, age)
	}
	return nil
}
