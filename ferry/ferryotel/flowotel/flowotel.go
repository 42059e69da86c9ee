// Package flowotel gives a flow metrics, through OpenTelemetry. It stands apart
// from package ferryotel so that a program with no flow does not compile one.
package flowotel

import (
	"context"
	"fmt"
	"strconv"

	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/ferryotel/internal/polled"
	"github.com/ferry-outbox/ferry-go/ferry/flow"
)

// Observe reports a flow's Health and Stats, under the name of its group, until
// stop is called. A nil provider means the global one. A collection does no I/O.
//
// The metrics are ferry.flow.unhealthy, .events, .timers_fired, .emitted,
// .dead_letters, .repeats, .misplaced, .flushes, .recoveries, .errors and .fences;
// and for each partition that it holds, .ready, .failing, .failing_age, .lag,
// .running_age, .keys and .timers.
func Observe(provider metric.MeterProvider, group string, f *flow.Flow) (stop func(), err error) {
	if group == "" || f == nil {
		return nil, fmt.Errorf("flowotel: %w call: Observe needs a flow and its group's name", ferry.ErrInvalid)
	}
	var (
		set        = polled.Set{Meter: polled.Meter(provider), Prefix: "ferry.flow."}
		unhealthy  = set.Sum("unhealthy", "{member}", "Members whose Health reports a fault.")
		events     = set.Counter("events", "{event}", "Events that were folded and flushed.")
		fired      = set.Counter("timers_fired", "{timer}", "Timers that fired and were flushed.")
		emitted    = set.Counter("emitted", "{event}", "Events that were emitted and flushed.")
		dead       = set.Counter("dead_letters", "{event}", "Records that were copied to the dead-letter topic.")
		repeats    = set.Counter("repeats", "{event}", "Records that were dropped for a repeated id.")
		misplaced  = set.Counter("misplaced", "{event}", "Records whose key belongs in another partition.")
		flushes    = set.Counter("flushes", "{flush}", "Flushes that succeeded.")
		recoveries = set.Counter("recoveries", "{recovery}", "Recoveries of a partition's state that succeeded.")
		failures   = set.Counter("errors", "{error}", "Failures of partitions.")
		fences     = set.Counter("fences", "{fence}", "Failures in which Kafka refused this member as the owner.")

		ready      = set.Gauge("ready", "{partition}", "Whether the state is recovered.")
		failing    = set.Gauge("failing", "{partition}", "Whether the partition has failed, and not got on since.")
		failingAge = set.Gauge("failing_age", "s", "How long one record or timer has been failing, or zero.")
		lag        = set.Gauge("lag", "{offset}", "Distance from the last flush to the end of the inputs.")
		runningAge = set.Gauge("running_age", "s", "Age of the running call of the fold, or zero.")
		keys       = set.Gauge("keys", "{key}", "Keys that have a state.")
		timers     = set.Gauge("timers", "{timer}", "Pending timers.")
	)
	name := semconv.MessagingConsumerGroupName(group)
	stop, err = set.Register(func(_ context.Context, o metric.Observer) {
		s, attrs := f.Stats(), metric.WithAttributes(name)
		o.ObserveFloat64(unhealthy, polled.Flag(f.Health() != nil), attrs)
		o.ObserveFloat64(events, float64(s.Events), attrs)
		o.ObserveFloat64(fired, float64(s.Timers), attrs)
		o.ObserveFloat64(emitted, float64(s.Emitted), attrs)
		o.ObserveFloat64(dead, float64(s.DeadLetters), attrs)
		o.ObserveFloat64(repeats, float64(s.Repeats), attrs)
		o.ObserveFloat64(misplaced, float64(s.Misplaced), attrs)
		o.ObserveFloat64(flushes, float64(s.Flushes), attrs)
		o.ObserveFloat64(recoveries, float64(s.Recoveries), attrs)
		o.ObserveFloat64(failures, float64(s.Errors), attrs)
		o.ObserveFloat64(fences, float64(s.Fenced), attrs)
		for _, p := range s.Partitions {
			attrs := metric.WithAttributes(name, semconv.MessagingDestinationPartitionID(strconv.Itoa(int(p.Partition))))
			o.ObserveFloat64(ready, polled.Flag(p.Ready), attrs)
			o.ObserveFloat64(failing, polled.Flag(p.Err != nil), attrs)
			o.ObserveFloat64(failingAge, polled.Age(p.Failing.Since), attrs)
			o.ObserveFloat64(runningAge, polled.Age(p.Folding.Since), attrs)
			// What is unknown until a recovery must not look like zero.
			if p.Ready || p.Lag > 0 {
				o.ObserveFloat64(lag, float64(p.Lag), attrs)
			}
			if p.Ready {
				o.ObserveFloat64(keys, float64(p.Keys), attrs)
				o.ObserveFloat64(timers, float64(p.Timers), attrs)
			}
		}
	})
	if err != nil {
		return nil, fmt.Errorf("flowotel: observe group %q: %w", group, err)
	}
	return stop, nil
}
