// Package polled makes instruments whose values are read at each collection.
package polled

import (
	"cmp"
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
)

// Scope is the instrumentation scope of all of Ferry's telemetry.
const Scope = "github.com/ferry-outbox/ferry-go/ferry/ferryotel"

// Meter returns Ferry's meter. Nil means the global provider.
func Meter(provider metric.MeterProvider) metric.Meter {
	if provider == nil {
		provider = otel.GetMeterProvider()
	}
	return provider.Meter(Scope, metric.WithSchemaURL(semconv.SchemaURL))
}

// A Set is the instruments of one callback. Register reports a failure to make one.
type Set struct {
	Meter  metric.Meter
	Prefix string

	all []metric.Observable
	err error
}

// Gauge makes an instrument for a value that cannot be added up.
func (s *Set) Gauge(name, unit, description string) metric.Float64Observable {
	return s.add(s.Meter.Float64ObservableGauge(s.Prefix+name, metric.WithUnit(unit), metric.WithDescription(description)))
}

// Counter makes an instrument for a count that only grows.
func (s *Set) Counter(name, unit, description string) metric.Float64Observable {
	return s.add(s.Meter.Float64ObservableCounter(s.Prefix+name, metric.WithUnit(unit), metric.WithDescription(description)))
}

// Sum makes an instrument that adds up what several callbacks report under the
// same attributes, where a gauge would keep only the last.
func (s *Set) Sum(name, unit, description string) metric.Float64Observable {
	return s.add(s.Meter.Float64ObservableUpDownCounter(s.Prefix+name, metric.WithUnit(unit), metric.WithDescription(description)))
}

func (s *Set) add(instrument metric.Float64Observable, err error) metric.Float64Observable {
	s.all, s.err = append(s.all, instrument), cmp.Or(s.err, err)
	return instrument
}

// Register calls read at each collection, until stop is called.
func (s *Set) Register(read func(context.Context, metric.Observer)) (stop func(), err error) {
	if s.err != nil {
		return nil, s.err
	}
	registration, err := s.Meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		read(ctx, o)
		return nil
	}, s.all...)
	if err != nil {
		return nil, err
	}
	return sync.OnceFunc(func() {
		if err := registration.Unregister(); err != nil {
			otel.Handle(err)
		}
	}), nil
}

// Age returns the seconds since a time, or zero for the zero time.
func Age(since time.Time) float64 {
	if since.IsZero() {
		return 0
	}
	return max(0, time.Since(since).Seconds())
}

// Flag returns 1 for true and 0 for false.
func Flag(set bool) float64 {
	if set {
		return 1
	}
	return 0
}
