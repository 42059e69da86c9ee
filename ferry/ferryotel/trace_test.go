package ferryotel_test

import (
	"context"
	"errors"
	"testing"

	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/ferryotel"
	"github.com/ferry-outbox/ferry-go/ferry/ferrytest"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

const foreignParent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"

func TestATraceReachesTheConsumerThroughKafka(t *testing.T) {
	t.Parallel()
	b, cluster := newBench(t, ferryotel.Config{}), kafka.Cluster{Brokers: testkit.Brokers(t)}
	topic, group := testkit.Topic(t, cluster.Brokers, 1), testkit.Name(t)
	ctx, request := b.tracer.Start(t.Context(), "request")
	check(b.orders(topic).EnqueueEvents(ctx, b.store.NoTx(), ferry.Event[OrderPlaced]{ID: "e-1"}, ferry.Event[OrderPlaced]{ID: "e-2", Tombstone: true}))
	check(b.relay(kafka.Config{Transactional: true}).Drain(t.Context()))

	consuming, stop := context.WithCancel(t.Context())
	defer stop()
	var inHandler []trace.SpanContext
	handler := b.Handler(group, func(ctx context.Context, _ ferry.Message) error {
		if inHandler = append(inHandler, trace.SpanContextFromContext(ctx)); len(inHandler) == 2 {
			stop()
		}
		return nil
	})
	check(must(kafka.NewConsumer(cluster, group, []string{topic}, handler, kafka.ConsumerConfig{})).Run(consuming))

	created, sent, processed := b.ended("create "+topic, 2), b.ended("send "+topic, 1)[0], b.ended("process "+topic, 2)
	common := []string{"messaging.system.name=kafka", "messaging.destination.name=" + topic}
	if sent.SpanKind() != trace.SpanKindClient || len(sent.Links()) != 2 || !has(sent.Attributes(), append(common, "messaging.operation.type=send", "messaging.batch.message_count=2")...) {
		t.Fatalf("send: %+v", sent)
	}
	for i, id := range []string{"messaging.message.id=e-1", "messaging.message.id=e-2"} {
		create, process, own := created[i], processed[i], created[i].SpanContext().SpanID()
		if !create.Parent().Equal(request.SpanContext()) || create.SpanKind() != trace.SpanKindProducer ||
			!has(create.Attributes(), append(common, id, "messaging.operation.name=create", "ferry.event.type=OrderPlaced")...) {
			t.Errorf("create: %+v", create)
		}
		if sent.Links()[i].SpanContext.SpanID() != own || process.Parent().SpanID() != own || process.Links()[0].SpanContext.SpanID() != own {
			t.Errorf("event %d: its spans are not joined", i)
		}
		if !process.SpanContext().Equal(inHandler[i]) || inHandler[i].TraceID() != request.SpanContext().TraceID() || process.SpanKind() != trace.SpanKindConsumer ||
			!has(process.Attributes(), append(common, id, "messaging.consumer.group.name="+group)...) {
			t.Errorf("process: %+v", process)
		}
	}
	b.expect(2, "messaging.client.sent.messages", common...)
	b.expect(2, "messaging.client.consumed.messages", common...)
}

func TestAnEventKeepsAContextOfItsOwn(t *testing.T) {
	b := newBench(t, ferryotel.Config{})
	for _, parent := range []string{foreignParent, "damaged"} {
		headers := []ferry.Header{{Key: "traceparent", Value: []byte(parent)}}
		check(b.orders("t").EnqueueEvents(t.Context(), b.store.NoTx(), ferry.Event[OrderPlaced]{Headers: headers}))
		if string(headers[0].Value) != parent {
			t.Error("the caller's headers were changed")
		}
	}
	msgs, spans := ferrytest.Messages(t, b.store), b.ended("create t", 2)
	if kept, _ := msgs[0].Header("traceparent"); string(kept) != foreignParent || spans[0].Links()[0].SpanContext.SpanID().String() != "b7ad6b7169203331" {
		t.Errorf("the context is %s, and the links are %v", kept, spans[0].Links())
	}
	if replaced, _ := msgs[1].Header("traceparent"); len(replaced) != len(foreignParent) || len(msgs[1].Headers) != len(msgs[0].Headers) {
		t.Errorf("a damaged context left %q", msgs[1].Headers)
	}
}

func TestTheContextTravelsWithNoSDK(t *testing.T) {
	store, tel := ferrytest.New(t), must(ferryotel.New(ferryotel.Config{}))
	orders := ferry.New(store, codec.JSON[OrderPlaced](), ferry.Route[OrderPlaced]{Topic: "t", Interceptors: []ferry.Interceptor{tel.Interceptor()}})
	check(orders.Enqueue(propagation.TraceContext{}.Extract(t.Context(), propagation.MapCarrier{"traceparent": foreignParent}), store.NoTx(), OrderPlaced{}))
	if got, _ := ferrytest.Messages(t, store)[0].Header("traceparent"); string(got) != foreignParent {
		t.Errorf("traceparent is %q", got)
	}
}

func TestBaggageTravelsOnlyOnRequest(t *testing.T) {
	ctx := baggage.ContextWithBaggage(t.Context(), must(baggage.Parse("tenant=acme")))
	for want, propagator := range map[string]propagation.TextMapPropagator{"": nil, "tenant=acme": propagation.Baggage{}} {
		b, got := newBench(t, ferryotel.Config{Propagator: propagator}), "(not called)"
		check(b.orders("t").Enqueue(ctx, b.store.NoTx(), OrderPlaced{}))
		check(b.Handler("", func(ctx context.Context, _ ferry.Message) error {
			got = baggage.FromContext(ctx).String()
			return nil
		})(t.Context(), ferrytest.Messages(t, b.store)[0]))
		if got != want {
			t.Errorf("the baggage is %q, not %q", got, want)
		}
	}
}

func TestFailuresPassThroughAndAreRecorded(t *testing.T) {
	b := newBench(t, ferryotel.Config{})
	if err := b.orders("not legal").Enqueue(t.Context(), b.store.NoTx(), OrderPlaced{}); !errors.Is(err, ferry.ErrInvalid) {
		t.Errorf("enqueue: %v", err)
	}
	if span := b.ended("create not legal", 1)[0]; span.Status().Code != codes.Error || !has(span.Attributes(), "error.type=invalid") {
		t.Errorf("create: %+v", span)
	}

	handler := b.Handler("g", ferry.Handle(codec.JSON[int](), func(context.Context, ferry.Event[int]) error { panic("own") }))
	if err := handler(t.Context(), ferry.Message{Topic: "t", Value: []byte("x")}); !errors.Is(err, ferry.ErrUndecodable) {
		t.Errorf("handler: %v", err)
	}
	func() {
		defer func() {
			if got := recover(); got != "own" {
				t.Errorf("recovered %v", got)
			}
		}()
		_ = handler(t.Context(), ferry.Message{Topic: "t", Value: []byte("1")})
	}()
	for i, kind := range []string{"error.type=undecodable", "error.type=_OTHER"} {
		span := b.ended("process t", 2)[i]
		if _, samples := b.measure("messaging.process.duration", kind); samples != 1 || span.Status().Code != codes.Error || !has(span.Attributes(), kind) {
			t.Errorf("%s: %d samples, and %+v", kind, samples, span)
		}
	}
}
