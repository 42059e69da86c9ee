package conformance

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ferry-outbox/ferry-go/ferry"
)

const (
	forgetsIDs       flaw = "Once records no id"
	foldsCase        flaw = "ids are compared without case"
	checksThenActs   flaw = "Once looks for the id without locking it"
	recordsFirst     flaw = "the id is committed before the handler runs"
	recordsLast      flaw = "the id is committed after the handler's events"
	skipsWhileBusy   flaw = "an id that is being handled counts as seen"
	purgesEverything flaw = "Purge ignores the age"
)

// A toyInbox is an inbox with at most one flaw.
type toyInbox struct {
	flaw  flaw
	store *toy
	busy  sync.Mutex // held for the length of a delivery
	seen  sync.Map   // from id to the time of its delivery
}

func toyInboxHarness(f flaw) InboxHarness {
	return InboxHarness{New: func(t *testing.T) Inbox {
		in := &toyInbox{flaw: f, store: newToy(t, flawless, 1)}
		return Inbox{in.store, in.once, in.purge}
	}}
}

func (in *toyInbox) once(ctx context.Context, id string, handler func(context.Context, ferry.Appender) error) (bool, error) {
	switch in.flaw {
	case checksThenActs:
	case skipsWhileBusy:
		if !in.busy.TryLock() {
			return false, nil
		}
		defer in.busy.Unlock()
	default:
		in.busy.Lock()
		defer in.busy.Unlock()
	}
	if in.flaw == foldsCase {
		id = strings.ToLower(id)
	}
	if _, seen := in.seen.Load(id); seen {
		return false, nil
	}
	if in.flaw == recordsFirst {
		in.seen.Store(id, time.Now())
	}

	x := in.store.begin()
	if err := handler(ctx, x); err != nil {
		return false, err
	}
	if err := x.commit(ctx); err != nil {
		return false, err
	}
	if in.flaw == recordsLast && ctx.Err() != nil {
		return false, ctx.Err()
	}
	if in.flaw != forgetsIDs {
		in.seen.Store(id, time.Now())
	}
	return true, nil
}

func (in *toyInbox) purge(_ context.Context, olderThan time.Duration) (purged int, _ error) {
	for id, at := range in.seen.Range {
		if time.Since(at.(time.Time)) > olderThan || in.flaw == purgesEverything {
			in.seen.Delete(id)
			purged++
		}
	}
	return purged, nil
}
