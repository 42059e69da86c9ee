package ferryotel

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/ferryotel/internal/polled"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
)

// ObserveConsumer reports a consumer's Health and Stats, under the name of its
// group, until stop is called. A collection does no I/O.
//
// The metrics are ferry.consumer.unhealthy, .handled, .failures, .dead_letters and
// .errors; and for each partition that it holds, .lag, .backlog, .paused,
// .running_age, .failing_age and .failing_offset.
func (t *Telemetry) ObserveConsumer(group string, consumer *kafka.Consumer) (stop func(), err error) {
	if group == "" || consumer == nil {
		return nil, fmt.Errorf("ferryotel: %w call: ObserveConsumer needs a consumer and its group's name", ferry.ErrInvalid)
	}
	var (
		set       = polled.Set{Meter: t.meter, Prefix: "ferry.consumer."}
		unhealthy = set.Sum("unhealthy", "{member}", "Members whose Health reports a fault.")
		handled   = set.Counter("handled", "{event}", "Records that the handler finished.")
		failures  = set.Counter("failures", "{failure}", "Calls of the handler that failed.")
		dead      = set.Counter("dead_letters", "{event}", "Records that were copied to the dead-letter topic.")
		troubles  = set.Counter("errors", "{error}", "Trouble with Kafka that the consumer rode out.")

		lag           = set.Gauge("lag", "{offset}", "Distance from the first unfinished record to the partition's end.")
		backlog       = set.Gauge("backlog", "{event}", "Records that are fetched and not finished.")
		paused        = set.Gauge("paused", "{partition}", "Whether the backlog is too large to fetch more.")
		runningAge    = set.Gauge("running_age", "s", "Age of the oldest running call of the handler, or zero.")
		failingAge    = set.Gauge("failing_age", "s", "How long the longest-failing record has been failing, or zero.")
		failingOffset = set.Gauge("failing_offset", "{offset}", "Offset of the longest-failing record.")
	)
	name := semconv.MessagingConsumerGroupName(group)
	stop, err = set.Register(func(_ context.Context, o metric.Observer) {
		s, attrs := consumer.Stats(), metric.WithAttributes(name)
		o.ObserveFloat64(unhealthy, polled.Flag(consumer.Health() != nil), attrs)
		o.ObserveFloat64(handled, float64(s.Handled), attrs)
		o.ObserveFloat64(failures, float64(s.Failures), attrs)
		o.ObserveFloat64(dead, float64(s.DeadLetters), attrs)
		o.ObserveFloat64(troubles, float64(s.Errors), attrs)
		for _, p := range s.Partitions {
			attrs := metric.WithAttributes(name, semconv.MessagingDestinationName(p.Topic), semconv.MessagingDestinationPartitionID(strconv.Itoa(int(p.Partition))))
			if p.Offset >= 0 { // a lag that is unknown must not look like none
				o.ObserveFloat64(lag, float64(p.Lag), attrs)
			}
			o.ObserveFloat64(backlog, float64(p.Backlog), attrs)
			o.ObserveFloat64(paused, polled.Flag(p.Paused), attrs)
			var none kafka.RecordStats
			o.ObserveFloat64(runningAge, polled.Age(cmp.Or(p.Running, &none).Since), attrs)
			o.ObserveFloat64(failingAge, polled.Age(cmp.Or(p.Failing, &none).Since), attrs)
			if p.Failing != nil {
				o.ObserveFloat64(failingOffset, float64(p.Failing.Offset), attrs)
			}
		}
	})
	if err != nil {
		return nil, fmt.Errorf("ferryotel: observe group %q: %w", group, err)
	}
	return stop, nil
}
