package ferryotel

import (
	"sync"

	"go.opentelemetry.io/otel/attribute"

	"github.com/ferry-outbox/ferry-go/ferry"
)

// Named returns a Telemetry whose [Telemetry.RelayHooks] and [Telemetry.Observe]
// report under the given name, in the attribute ferry.outbox, and not under the
// outbox's own. Use the name that it has in a [ferry.Fleet].
//
// Without it, outboxes of one name all get the attribute ferry.outbox.id, from the
// moment that the second is seen. A lone outbox has no such attribute.
func (t *Telemetry) Named(outbox string) *Telemetry {
	named := *t
	named.name = outbox
	return &named
}

// namesakes knows which names several outboxes have.
type namesakes struct {
	firstID sync.Map // by name
	shared  sync.Map // the names that have had another id too
}

// An identity adds the attributes that name an outbox to others.
type identity func(more ...attribute.KeyValue) []attribute.KeyValue

func (t *Telemetry) identify(outbox ferry.Meta) identity {
	name := t.name
	if name != "" {
		return func(more ...attribute.KeyValue) []attribute.KeyValue { return append(more, outboxKey.String(name)) }
	}
	name = outbox.Name
	if first, _ := t.namesakes.firstID.LoadOrStore(name, outbox.ID); first != outbox.ID {
		t.namesakes.shared.Store(name, true)
	}
	return func(more ...attribute.KeyValue) []attribute.KeyValue {
		if _, shared := t.namesakes.shared.Load(name); shared {
			more = append(more, idKey.String(outbox.ID))
		}
		return append(more, outboxKey.String(name))
	}
}
