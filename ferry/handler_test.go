package ferry_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
)

func TestHandleBatchCallsItsFunctionOnlyWithAWholeBatch(t *testing.T) {
	var calls [][]ferry.Event[int]
	handler := ferry.HandleBatch(codec.JSON[int](), func(_ context.Context, events []ferry.Event[int]) error {
		calls = append(calls, events)
		return nil
	})
	if err := handler(t.Context(), []ferry.Message{{Value: []byte("1")}, {Value: []byte("{")}}); !errors.Is(err, ferry.ErrUndecodable) || calls != nil {
		t.Fatalf("got %v and the calls %v, want ErrUndecodable and none", err, calls)
	}
	if err := handler(t.Context(), []ferry.Message{{ID: "a", Value: []byte("7")}, {ID: "b"}}); err != nil {
		t.Fatal(err)
	}
	if got := calls[0]; len(got) != 2 || got[0].ID != "a" || got[0].Value != 7 || !got[1].Tombstone {
		t.Errorf("got %+v, want a seven and a tombstone", got)
	}
}

func TestRetryAfterKeepsItsDelayAndCause(t *testing.T) {
	err := fmt.Errorf("charge: %w", ferry.RetryAfter(time.Minute, io.EOF))
	if asked, ok := errors.AsType[*ferry.RetryError](err); !ok || asked.Delay != time.Minute || !errors.Is(err, io.EOF) {
		t.Errorf("got %v, want a minute and the cause", err)
	}
	if got := ferry.RetryAfter(time.Second, nil).Error(); got != "retry after 1s" {
		t.Errorf("without a cause it says %q", got)
	}
}

func TestPlaceOfNeedsExactlyOneRecord(t *testing.T) {
	places := []ferry.Place{{Topic: "t", Offset: 4}, {Topic: "t", Offset: 5}}
	for n := range 3 {
		place, ok := ferry.PlaceOf(ferry.WithPlaces(t.Context(), places[:n]...))
		if ok != (n == 1) || ok && place != places[0] {
			t.Errorf("with %d places: got %v, %v", n, place, ok)
		}
	}
}
