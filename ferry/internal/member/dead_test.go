package member

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
)

func TestEveryCopyFitsAndLeadsBackToItsOriginal(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	part := func() []byte {
		if size := [...]int{-1, 0, 10, 255, 3000, 20_000}[random.IntN(6)]; size >= 0 {
			return bytes.Repeat([]byte("x"), size)
		}
		return nil
	}
	topic, group := strings.Repeat("t", 249), strings.Repeat("g", 255)
	seen := map[string]bool{}
	for range 2000 {
		r := &kgo.Record{Topic: topic, Partition: 1 << 30, Offset: 1 << 62, Key: part(), Value: part(), Timestamp: time.UnixMilli(1e12).UTC()}
		for _, name := range []string{ferry.HeaderID, ferry.HeaderType, "tenant", "ferry-dead-topic", "ferry-dead-omitted"} {
			if random.IntN(2) == 0 {
				r.Headers = append(r.Headers, kgo.RecordHeader{Key: name, Value: part()})
			}
		}
		limit, compacted := ShortestLetter<<random.IntN(4), random.IntN(2) == 0
		whole := DeadLetter("dead", group, r, errors.New(string(part())))
		letter := FitDeadLetter(whole, limit, compacted)
		if size := kafkax.Size(&letter); size > limit || compacted && letter.Key == nil {
			t.Fatalf("a copy of %d bytes with the key %.10q, for a limit of %d", size, letter.Key, limit)
		}
		if kafkax.Size(&whole) <= limit && (!compacted || r.Key != nil) && !reflect.DeepEqual(letter, whole) {
			t.Fatal("a copy that fits was changed")
		}

		sent := kafkax.Records([]ferry.Message{letter})[0]
		if o, err := ReadDeadLetter("another", sent); o != nil || err != nil {
			t.Fatalf("another group read it, with the error %v", err)
		}
		o, err := ReadDeadLetter(group, sent)
		if err != nil {
			t.Fatal(err)
		}
		if seen[o.Omitted] = true; o.Omitted != "" {
			later := *r
			later.Timestamp = r.Timestamp.Add(time.Millisecond)
			if o.Complete(&later) || !o.Complete(r) {
				t.Fatal("the original was not told from a later record in its place")
			}
		}
		want := kafkax.Message(r)
		if len(o.Headers) == 0 {
			o.Headers = nil
		}
		if !reflect.DeepEqual(o.Message, want) || o.Partition != r.Partition || o.Offset != r.Offset {
			t.Fatalf("got %.20q, want %.20q", o.Message, want)
		}
	}
	if len(seen) != 8 {
		t.Errorf("the copies left out only %v", seen)
	}
}
