package corpus

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"

	previous "github.com/ferry-outbox/ferry-go/cmd/ferrygen/testdata/release1"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

func TestHandlerSkipsAndWarnsAsInTheFirstRelease(t *testing.T) {
	defer slog.SetDefault(slog.Default())
	for known, handle := range map[string]ferry.Handler{
		ScalarsEventType:              PlainHandlers{}.Handler(),
		previous.OrderPlacedEventType: previous.OrdersHandlers{}.Handler(),
	} {
		var log strings.Builder
		slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
		for _, eventType := range []string{known, "FromTheFuture", ""} {
			testkit.Must(t, handle(t.Context(), ferry.Message{Type: eventType}))
		}
		if got := log.String(); strings.Count(got, "\n") != 2 || !strings.Contains(got, "FromTheFuture") || !strings.Contains(got, `type=""`) {
			t.Errorf("beside %s, the log has %q", known, got)
		}
	}
}

func TestCodeOfTheFirstReleaseStillDecodes(t *testing.T) {
	var got previous.OrderPlaced
	handle := previous.OrdersHandlers{OrderPlaced: func(_ context.Context, e ferry.Event[previous.OrderPlaced]) error {
		got = e.Value
		return nil
	}}.Handler()
	testkit.Must(t, handle(t.Context(), ferry.Message{Type: "OrderPlaced", Value: []byte(`{"items":[{"sku":"tea"}]}`)}))
	if len(got.Items) != 1 || got.Items[0].SKU != "tea" {
		t.Errorf("got %+v", got)
	}
}

func TestStrictHandlerRefusesOnlyWhatNothingKnows(t *testing.T) {
	errCalled := errors.New("called")
	handlers := PlainHandlers{Order: func(context.Context, ferry.Event[Order]) error { return errCalled }}
	handle := func(eventType string) error {
		return handlers.StrictHandler()(t.Context(), ferry.Message{ID: "e-1", Type: eventType})
	}
	testkit.WantError(t, handle(OrderEventType), errCalled)
	testkit.Must(t, handle(ScalarsEventType))
	testkit.WantError(t, handle(""), ferry.ErrUndecodable, `"e-1"`, "no type")
	testkit.WantError(t, handle("New\x1b"), ferry.ErrUndecodable, `"e-1"`, `"New\x1b" is unknown`)

	handlers.Other = func(context.Context, ferry.Message) error { return errCalled }
	for _, eventType := range []string{ScalarsEventType, "", "New"} {
		testkit.WantError(t, handle(eventType), errCalled)
	}
}
