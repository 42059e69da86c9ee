package storetest

import (
	"reflect"
	"testing"
	"time"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

// DeliverFixture checks an outbox that load has made from frozen data. It has:
//
//   - on the topic "stuck", the dead letter s1 and the held s2;
//   - on "flowing", f1 and f2 in an open batch, and then the tombstone f3;
//   - on "other", o1 in the second lane.
func DeliverFixture(t *testing.T, load func(*testing.T) Store) {
	t.Run("OpenBatchHadLanded", func(t *testing.T) {
		deliverFixture(t, load(t), "frozen-token", "f3", "f4")
	})
	t.Run("OpenBatchHadNotLanded", func(t *testing.T) {
		deliverFixture(t, load(t), "earlier-token", "f1", "f2", "f3", "f4")
	})
}

func deliverFixture(t *testing.T, s Store, receipt string, flowing ...string) {
	at := time.UnixMilli(1_700_000_000_123).UTC()
	testkit.Must(t, ferry.New(s, codec.JSON[int](), ferry.Route[int]{}).EnqueueEvents(t.Context(), s.NoTx(),
		ferry.Event[int]{ID: "f4", Topic: "flowing", Key: []byte("k")},
		ferry.Event[int]{ID: "s3", Topic: "stuck", Key: []byte("k")}))

	sink := &testkit.Publisher{Receipts: map[string]string{"frozen-writer": receipt}}
	testkit.Drain(t, s, sink, ferry.RelayConfig{})
	sink.Want(t, "flowing", flowing...)
	sink.Want(t, "other", "o1")
	sink.Want(t, "stuck")
	if tombstone := sink.Messages("flowing")[len(flowing)-2]; tombstone.Value != nil {
		t.Errorf("the tombstone has the value %q", tombstone.Value)
	}

	var causes []ferry.Cause
	for letter, err := range ferry.ListLetters(t.Context(), s, ferry.Selection{All: true}) {
		testkit.Must(t, err)
		causes = append(causes, letter.Cause)
	}
	if want := []ferry.Cause{{Kind: ferry.KindTooLarge, Reason: "too large for its topic", At: at, Holds: true}}; !reflect.DeepEqual(causes, want) {
		t.Errorf("the dead letters' causes are %+v, want %+v", causes, want)
	}
	_, err := ferry.Redrive(t.Context(), s, ferry.Selection{All: true})
	testkit.Must(t, err)
	testkit.Drain(t, s, sink, ferry.RelayConfig{})
	sink.Want(t, "stuck", "s1", "s2", "s3")

	got := sink.Messages("stuck")[0]
	trace, _ := got.Header("trace")
	if got.Type != "Frozen" || string(got.Key) != "k" || string(got.Value) != `"s1"` || string(trace) != "\x00\xff" || !got.Time.Equal(at) {
		t.Errorf("s1 arrived as %+v", got)
	}
}
