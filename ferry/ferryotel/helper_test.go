package ferryotel_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/attribute"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/ferryotel"
	"github.com/ferry-outbox/ferry-go/ferry/ferrytest"
	"github.com/ferry-outbox/ferry-go/stores/memory"
)

// A bench is an instrumented outbox, and all that it has recorded.
type bench struct {
	*ferryotel.Telemetry
	t      *testing.T
	store  *memory.Store
	tracer trace.Tracer
	spans  *tracetest.SpanRecorder
	reader *sdkmetric.ManualReader

	meters   *sdkmetric.MeterProvider
	registry *prometheus.Registry
}

func newBench(t *testing.T, cfg ferryotel.Config) *bench {
	b := &bench{t: t, store: ferrytest.New(t), spans: tracetest.NewSpanRecorder(), reader: sdkmetric.NewManualReader()}
	cfg.TracerProvider = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(b.spans))
	b.registry = prometheus.NewRegistry()
	b.meters = sdkmetric.NewMeterProvider(sdkmetric.WithReader(b.reader), sdkmetric.WithReader(must(exporter.New(exporter.WithRegisterer(b.registry)))))
	cfg.MeterProvider = b.meters
	b.Telemetry, b.tracer = must(ferryotel.New(cfg)), cfg.TracerProvider.Tracer("test")
	return b
}

func (b *bench) orders(topic string) *ferry.Ferry[OrderPlaced] {
	return ferry.New(b.store, codec.JSON[OrderPlaced](), ferry.Route[OrderPlaced]{Topic: topic, Interceptors: []ferry.Interceptor{b.Interceptor()}})
}

// ended returns the spans with a name, of which there must be n.
func (b *bench) ended(name string, n int) []sdktrace.ReadOnlySpan {
	b.t.Helper()
	spans := slices.DeleteFunc(b.spans.Ended(), func(s sdktrace.ReadOnlySpan) bool { return s.Name() != name })
	if len(spans) != n {
		b.t.Fatalf("%d spans are named %q, not %d", len(spans), name, n)
	}
	return spans
}

// has reports whether attrs has each "key=value".
func has(attrs []attribute.KeyValue, want ...string) bool {
	return !slices.ContainsFunc(want, func(pair string) bool {
		key, value, _ := strings.Cut(pair, "=")
		return !slices.ContainsFunc(attrs, func(a attribute.KeyValue) bool { return string(a.Key) == key && a.Value.String() == value })
	})
}

// measure adds up a metric's points that have the attributes. For a histogram,
// count is that of its samples; otherwise, of its points.
func (b *bench) measure(name string, attrs ...string) (sum float64, count int) {
	var collected metricdata.ResourceMetrics
	check(b.reader.Collect(b.t.Context(), &collected))
	add := func(set attribute.Set, value float64, n uint64) {
		if has(set.ToSlice(), attrs...) {
			sum, count = sum+value, count+int(n)
		}
	}
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			if m.Name != name {
				continue
			}
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, float64(p.Value), 1)
				}
			case metricdata.Sum[float64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, p.Value, 1)
				}
			case metricdata.Gauge[float64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, p.Value, 1)
				}
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, p.Sum, p.Count)
				}
			}
		}
	}
	return sum, count
}

func (b *bench) expect(want float64, name string, attrs ...string) {
	b.t.Helper()
	if got, points := b.measure(name, attrs...); got != want || points == 0 {
		b.t.Errorf("%s%v is %v in %d points, not %v", name, attrs, got, points, want)
	}
}
