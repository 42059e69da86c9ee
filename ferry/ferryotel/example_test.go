package ferryotel_test

import (
	"context"
	"fmt"
	"log"

	"github.com/twmb/franz-go/pkg/kfake"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/ferryotel"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/stores/memory"
)

type OrderPlaced struct{ ID string }

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// A request's trace goes on in the consumer of its event.
func Example() {
	ctx, done := context.WithCancel(context.Background())
	defer done()
	broker := must(kfake.NewCluster(kfake.SeedTopics(1, "orders"))) // stands in for Kafka
	defer broker.Close()
	cluster := kafka.Cluster{Brokers: broker.ListenAddrs()}
	store := must(memory.New("shop", memory.Config{}))
	traces := sdktrace.NewTracerProvider()
	tel := must(ferryotel.New(ferryotel.Config{TracerProvider: traces}))

	// The writer.
	orders := ferry.New(store, codec.JSON[OrderPlaced](), ferry.Route[OrderPlaced]{
		Topic:        "orders",
		Interceptors: []ferry.Interceptor{tel.Interceptor()},
	})
	request, checkout := traces.Tracer("shop").Start(ctx, "checkout")
	check(orders.Enqueue(request, store.NoTx(), OrderPlaced{ID: "o-1"}))
	checkout.End()

	// The relay.
	pub := must(kafka.NewPublisher(cluster, kafka.Config{Hooks: []kafka.Hooks{tel.KafkaHooks()}}))
	defer pub.Close()
	relay := must(ferry.NewRelay(store, pub, ferry.RelayConfig{Hooks: []ferry.Hooks{tel.RelayHooks(store)}}))
	check(relay.Drain(ctx))

	// The consumer.
	bill := ferry.Handle(codec.JSON[OrderPlaced](), func(ctx context.Context, e ferry.Event[OrderPlaced]) error {
		same := trace.SpanContextFromContext(ctx).TraceID() == checkout.SpanContext().TraceID()
		fmt.Println(e.Value.ID, "is in the checkout's trace:", same)
		done()
		return nil
	})
	consumer := must(kafka.NewConsumer(cluster, "billing", []string{"orders"}, tel.Handler("billing", bill), kafka.ConsumerConfig{}))
	check(consumer.Run(ctx))
	// Output: o-1 is in the checkout's trace: true
}

func ExampleTelemetry_Observe() {
	ctx := context.Background()
	reader := sdkmetric.NewManualReader() // stands in for an exporter
	tel := must(ferryotel.New(ferryotel.Config{MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))}))
	store := must(memory.New("shop", memory.Config{}))
	stop := must(tel.Observe(store))
	defer stop()

	orders := ferry.New(store, codec.JSON[OrderPlaced](), ferry.Route[OrderPlaced]{Topic: "orders"})
	check(orders.Enqueue(ctx, store.NoTx(), OrderPlaced{ID: "o-1"}, OrderPlaced{ID: "o-2"}))

	var collected metricdata.ResourceMetrics
	check(reader.Collect(ctx, &collected))
	for _, m := range collected.ScopeMetrics[0].Metrics {
		if m.Name == "ferry.outbox.pending" {
			fmt.Println(m.Data.(metricdata.Gauge[float64]).DataPoints[0].Value, "pending")
		}
	}
	// Output: 2 pending
}
