package cloudevents_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/binding"
	"github.com/cloudevents/sdk-go/v2/event"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/codec/cloudevents"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/ferrytest"
	"github.com/ferry-outbox/ferry-go/stores/memory"
)

type OrderPlaced struct{ ID string }

func Example() {
	attributes, err := cloudevents.Binary("/shop", cloudevents.Config{TypePrefix: "com.example."})
	if err != nil {
		log.Fatal(err)
	}
	store, _ := memory.New("shop", memory.Config{})
	orders := ferry.New(store, codec.JSON[OrderPlaced](), ferry.Route[OrderPlaced]{
		Topic:        "orders",
		Interceptors: []ferry.Interceptor{attributes},
	})
	fmt.Println(orders.Enqueue(context.Background(), store.NoTx(), OrderPlaced{ID: "o-1"}))
	// Output: <nil>
}

// readWithSDK gives a message to the SDK's reader of binary mode. The Kafka
// and HTTP bindings differ only in the prefix of their headers, and the SDK's
// Kafka modules would each bring another Kafka client.
func readWithSDK(t *testing.T, m ferry.Message) *event.Event {
	t.Helper()
	headers := http.Header{}
	for _, h := range m.Headers {
		if name, ok := strings.CutPrefix(h.Key, "ce_"); ok {
			headers.Add("ce-"+name, string(h.Value))
		} else if h.Key == "content-type" {
			headers.Add(h.Key, string(h.Value))
		}
	}
	e, err := binding.ToEvent(t.Context(), cehttp.NewMessage(headers, io.NopCloser(bytes.NewReader(m.Value))))
	if err != nil {
		t.Fatal(err)
	}
	if err := e.Validate(); err != nil {
		t.Fatal(err)
	}
	return e
}

func TestTheSDKReadsTheEventBack(t *testing.T) {
	attributes, err := cloudevents.Binary("/shop", cloudevents.Config{
		TypePrefix: "com.example.", DataSchema: "urn:order:1", KeyAsSubject: true, Extensions: map[string]string{"region": "eu"},
	})
	if err != nil {
		t.Fatal(err)
	}
	outbox := ferrytest.New(t)
	orders := ferry.New(outbox, codec.JSON[OrderPlaced](), ferry.Route[OrderPlaced]{
		Topic: "orders", Key: func(o OrderPlaced) string { return o.ID }, Interceptors: []ferry.Interceptor{attributes},
	})
	at := time.Date(2026, 1, 2, 3, 4, 5, 6e6, time.FixedZone("", 3600))
	err = orders.EnqueueEvents(t.Context(), outbox.NoTx(),
		ferry.Event[OrderPlaced]{ID: "e-1", Time: at, Value: OrderPlaced{"o-1"}},
		ferry.Event[OrderPlaced]{Value: OrderPlaced{"o-2"}, Tombstone: true, Headers: []ferry.Header{{Key: "ce_subject", Value: []byte("own")}}},
		ferry.Event[OrderPlaced]{Key: []byte{0, 1}},
	)
	if err != nil {
		t.Fatal(err)
	}

	msgs := ferrytest.Messages(t, outbox)
	e := readWithSDK(t, msgs[0])
	var data OrderPlaced
	if err := e.DataAs(&data); err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprintln(e.ID(), e.Source(), e.Type(), e.Subject(), e.DataSchema(), e.DataContentType(), e.Extensions(), e.Time().Equal(at), data)
	if want := "e-1 /shop com.example.OrderPlaced o-1 urn:order:1 application/json map[region:eu] true {o-1}\n"; got != want {
		t.Errorf("got  %swant %s", got, want)
	}
	if e := readWithSDK(t, msgs[1]); e.Subject() != "own" || len(e.Data()) != 0 {
		t.Errorf("the tombstone is %v", e)
	}
	if e := readWithSDK(t, msgs[2]); e.Subject() != "" {
		t.Errorf("a binary key became the subject %q", e.Subject())
	}
}

func TestWhatIsNoCloudEventIsRefused(t *testing.T) {
	for source, cfg := range map[string]cloudevents.Config{
		"":    {},
		"%zz": {},
		"/a":  {DataSchema: "relative"},
		"/b":  {Extensions: map[string]string{"Region": ""}},
		"/c":  {Extensions: map[string]string{"id": ""}},
	} {
		if _, err := cloudevents.Binary(source, cfg); !errors.Is(err, ferry.ErrInvalid) {
			t.Errorf("%q, %+v: %v", source, cfg, err)
		}
	}
	attributes, _ := cloudevents.Binary("/shop", cloudevents.Config{})
	outbox := ferrytest.New(t)
	untyped := ferry.New(outbox, codec.Bytes(), ferry.Route[[]byte]{Topic: "t", Interceptors: []ferry.Interceptor{attributes}})
	if err := untyped.Enqueue(t.Context(), outbox.NoTx(), []byte("x")); !errors.Is(err, ferry.ErrInvalid) || len(ferrytest.Messages(t, outbox)) > 0 {
		t.Errorf("an event without a type: %v", err)
	}
}
