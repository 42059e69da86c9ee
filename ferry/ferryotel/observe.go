package ferryotel

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/ferry-outbox/ferry-go/ferry"
)

// statusTimeout is half of what Prometheus allows a scrape by default.
const statusTimeout = 5 * time.Second

// Observe reports the state of an outbox, from any process, until stop is called.
// The gauges are ferry.outbox.pending, .dead, .held, .oldest_age, .relays,
// .stuck_lanes and .open_transaction_age.
//
// Each collection calls [ferry.ReadStatus], which counts the backlog. If that
// fails or takes over five seconds, ferry.outbox.up is 0, the other gauges are
// left out, and the error goes to [otel.Handle].
func (t *Telemetry) Observe(store ferry.Store) (stop func(), err error) {
	var all []metric.Observable
	gauge := func(name, unit, description string) metric.Float64Observable {
		g, failure := t.meter.Float64ObservableGauge("ferry.outbox."+name, metric.WithUnit(unit), metric.WithDescription(description))
		all, err = append(all, g), cmp.Or(err, failure)
		return g
	}
	var (
		up      = gauge("up", "", "Whether the outbox's state could be read.")
		pending = gauge("pending", "{event}", "Events in the queue, open batches included.")
		dead    = gauge("dead", "{event}", "Dead letters.")
		held    = gauge("held", "{event}", "Events that wait behind a dead letter, or for their topic.")
		age     = gauge("oldest_age", "s", "Age of the oldest pending event, or zero.")
		relays  = gauge("relays", "{relay}", "Relays with a live lease, other than those that wait for Kafka.")
		stuck   = gauge("stuck_lanes", "{lane}", "Lanes in which some or all events are not moving.")
		open    = gauge("open_transaction_age", "s", "Age of the oldest open transaction that has enqueued, or zero.")
	)
	attrs := metric.WithAttributes(outboxKey.String(store.Meta().Name))
	collect := func(ctx context.Context, o metric.Observer) error {
		ctx, cancel := context.WithTimeout(ctx, statusTimeout)
		defer cancel()
		s, err := ferry.ReadStatus(ctx, store)
		if err != nil {
			// Returned, the error would make a periodic reader drop every metric.
			otel.Handle(err)
			o.ObserveFloat64(up, 0, attrs)
			return nil
		}
		o.ObserveFloat64(up, 1, attrs)
		o.ObserveFloat64(pending, float64(s.Pending), attrs)
		o.ObserveFloat64(dead, float64(s.Dead), attrs)
		o.ObserveFloat64(held, float64(s.Held), attrs)
		o.ObserveFloat64(age, oldestAge(s), attrs)
		o.ObserveFloat64(relays, workingRelays(s), attrs)
		o.ObserveFloat64(stuck, stuckLanes(s), attrs)
		o.ObserveFloat64(open, s.OpenTransaction.Age.Seconds(), attrs, transactionName(s.OpenTransaction))
		return nil
	}
	var registration metric.Registration
	if err == nil {
		registration, err = t.meter.RegisterCallback(collect, all...)
	}
	if err != nil {
		return nil, fmt.Errorf("ferryotel: observe outbox %q: %w", store.Meta().Name, err)
	}
	return func() {
		if err := registration.Unregister(); err != nil {
			otel.Handle(err)
		}
	}, nil
}

func oldestAge(s ferry.Status) float64 {
	if s.Oldest.IsZero() {
		return 0
	}
	return max(0, time.Since(s.Oldest).Seconds())
}

func workingRelays(s ferry.Status) (n float64) {
	for _, r := range s.RelayStatus {
		if !r.Waiting {
			n++
		}
	}
	return n
}

func stuckLanes(s ferry.Status) (n float64) {
	for _, l := range s.Lanes {
		if l.Stuck != "" {
			n++
		}
	}
	return n
}

// transactionName names only a transaction that has been open for a while.
// Otherwise each collection would make a new series.
func transactionName(t ferry.OpenTransaction) metric.MeasurementOption {
	if t.Age < 10*time.Second {
		t.Name = ""
	}
	return metric.WithAttributes(attribute.String("ferry.transaction", t.Name))
}
