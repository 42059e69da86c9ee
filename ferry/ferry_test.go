package ferry_test

import (
	"context"
	"errors"
	"math"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

type Payment struct {
	Account string
	Amount  float64
}

var payments = ferry.Route[Payment]{Topic: "events", Key: func(p Payment) string { return p.Account }}

// A recorder is an appender that keeps each call's rows.
type recorder struct {
	meta  ferry.Meta
	calls [][]ferry.Row
}

func (r *recorder) Meta() ferry.Meta { return r.meta }

func (r *recorder) Append(_ context.Context, rows []ferry.Row) error {
	r.calls = append(r.calls, rows)
	return nil
}

func enqueue(t *testing.T, route ferry.Route[Payment], events ...ferry.Event[Payment]) (*recorder, error) {
	store := newStore(t, 0)
	tx := &recorder{meta: store.Meta()}
	return tx, ferry.New(store, codec.JSON[Payment](), route).EnqueueEvents(t.Context(), tx, events...)
}

func TestEventsGetTheirDetailsFromTheRoute(t *testing.T) {
	before := time.Now().Truncate(time.Millisecond)
	tx, err := enqueue(t, payments, ferry.Event[Payment]{Value: Payment{"a", 1}}, ferry.Event[Payment]{Value: Payment{}, Tombstone: true})
	testkit.Must(t, err)
	if len(tx.calls) != 1 || len(tx.calls[0]) != 2 {
		t.Fatalf("two events took the calls %v", tx.calls)
	}
	m, err := tx.calls[0][0].Message()
	testkit.Must(t, err)
	want := ferry.Message{
		ID: m.ID, Type: "Payment", Topic: "events", Key: []byte("a"), Value: []byte(`{"Account":"a","Amount":1}`), Time: m.Time,
		Headers: []ferry.Header{{Key: "content-type", Value: []byte("application/json")}},
	}
	if !reflect.DeepEqual(m, want) || m.Time.Before(before) {
		t.Errorf("the message is %+v", m)
	}
	tombstone := tx.calls[0][1]
	if tombstone.Value != nil || tombstone.Key == nil {
		t.Errorf("the tombstone of the empty key is %+v", tombstone)
	}
	if uuid7 := regexp.MustCompile(`^[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`); !uuid7.MatchString(m.ID) || m.ID == tombstone.ID {
		t.Errorf("the ids are %s and %s", m.ID, tombstone.ID)
	}
}

func TestEventSurvivesEnqueueAndDecode(t *testing.T) {
	event := ferry.Event[Payment]{
		Value: Payment{"a", 2}, ID: "mine", Topic: "other", Type: "payment.v2", Key: []byte{0, 255}, Time: time.UnixMilli(1e12).UTC(),
		Headers: []ferry.Header{{Key: "h"}, {Key: "h", Value: []byte{}}, {Key: "\x00\xff", Value: []byte{0}}, {Key: "content-type", Value: []byte("x")}},
	}
	tx, err := enqueue(t, payments, event)
	testkit.Must(t, err)
	m, err := tx.calls[0][0].Message()
	testkit.Must(t, err)
	handle := ferry.Handle(codec.JSON[Payment](), func(_ context.Context, got ferry.Event[Payment]) error {
		if !reflect.DeepEqual(got, event) {
			t.Errorf("the event became %+v", got)
		}
		return context.Canceled
	})
	testkit.WantError(t, handle(t.Context(), m), context.Canceled)
	m.Value = []byte("{")
	testkit.WantError(t, handle(t.Context(), m), ferry.ErrUndecodable, `"mine"`)
}

func TestOneBadEventWritesNothingAndNamesItsCause(t *testing.T) {
	for cause, e := range map[string]ferry.Event[Payment]{
		`"a b"`:             {Topic: "a b"},
		"249":               {Topic: strings.Repeat("t", 250)},
		`".."`:              {Topic: ".."},
		`id "a\x00"`:        {ID: "a\x00"},
		`type "\xff"`:       {Type: "\xff"},
		"the year 1969":     {Time: time.Unix(-1, 0)},
		`header "ferry-id"`: {Headers: []ferry.Header{{Key: ferry.HeaderID}}},
		"unsupported value": {Value: Payment{Amount: math.NaN()}},
		"limit is 1000000":  {Key: make([]byte, 1_000_000)},
	} {
		tx, err := enqueue(t, payments, ferry.Event[Payment]{}, e)
		kind := ferry.ErrInvalid
		if len(e.Key) > 0 {
			kind = ferry.ErrTooLarge
		}
		testkit.WantError(t, err, kind, cause)
		if testkit.WantError(t, err, kind, "event 2 of 2"); len(tx.calls) > 0 {
			t.Errorf("%s: rows were written", cause)
		}
	}
}

func TestBadRouteOrTransactionIsRefused(t *testing.T) {
	for cause, route := range map[string]ferry.Route[Payment]{
		"topic":    {},
		"MaxBytes": {Topic: "t", MaxBytes: 9 << 20},
		"no key":   {Topic: "t", KeyBytes: func(Payment) ([]byte, error) { return nil, errors.New("no key") }},
	} {
		_, err := enqueue(t, route, ferry.Event[Payment]{})
		testkit.WantError(t, err, ferry.ErrInvalid, cause)
	}
	f := ferry.New(newStore(t, 0), codec.JSON[Payment](), payments)
	testkit.WantError(t, f.Enqueue(t.Context(), nil, Payment{}), ferry.ErrInvalid, "nil")
	testkit.WantError(t, f.Enqueue(t.Context(), newStore(t, 0).NoTx(), Payment{}), ferry.ErrInvalid, "bound to outbox")
}

func TestBadOutboxIsRefused(t *testing.T) {
	for _, name := range []string{"", "Orders", "1st", "a b", `a";--`, "a\n", strings.Repeat("a", 41)} {
		_, err := ferry.NewMeta(name, 0)
		testkit.WantError(t, err, ferry.ErrInvalid, "outbox name")
	}
	_, err := ferry.NewMeta("orders", 257)
	testkit.WantError(t, err, ferry.ErrInvalid, "1 to 256")
}

func TestInterceptorsRunOutermostFirst(t *testing.T) {
	route := payments
	for _, name := range []string{"outer", "inner"} {
		route.Interceptors = append(route.Interceptors, func(ctx context.Context, msgs []ferry.Message, next func(context.Context) error) error {
			msgs[0].Type += " " + name
			return next(ctx)
		})
	}
	tx, err := enqueue(t, route, ferry.Event[Payment]{})
	if testkit.Must(t, err); tx.calls[0][0].Type != "Payment outer inner" {
		t.Error(tx.calls[0][0].Type)
	}
}

// These values are in users' databases. They must never change.
func TestStoredFormOfARowIsKept(t *testing.T) {
	for key, want := range map[string]struct {
		lane  int
		group int64
	}{
		"":         {4, 5301494334662665947},
		"order-1":  {6, -6956851342750713197},
		"order-2":  {5, 3298707488998893749},
		"\x00\xff": {4, 2973472815475113599},
	} {
		tx, err := enqueue(t, payments, ferry.Event[Payment]{Key: []byte(key), Headers: []ferry.Header{{Key: "n"}, {Key: "e", Value: []byte{}}}})
		testkit.Must(t, err)
		row := tx.calls[0][0]
		if row.Lane != want.lane || row.Group != want.group || string(row.Headers) != "\x01\x01n\x00\x01e\x01\x0ccontent-type\x11application/json" {
			t.Errorf("key %q has lane %d, group %d and headers %q", key, row.Lane, row.Group, row.Headers)
		}
	}
}

func TestUnreadableHeadersAreAnError(t *testing.T) {
	for headers, kind := range map[string]error{"\x02": ferry.ErrNewerFormat, "": ferry.ErrInvalid, "\x01\x05a": ferry.ErrInvalid, "\x01\x01a\x09": ferry.ErrInvalid, "\x01\x01a": ferry.ErrInvalid} {
		_, err := ferry.Row{ID: "id", Headers: []byte(headers)}.Message()
		testkit.WantError(t, err, kind, `"id"`)
	}
}
