package kafkax

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
)

// Package kerr is Kafka's own list of errors, with its word on which are retriable.
func TestKindsAgreeWithKafkasList(t *testing.T) {
	byKind := map[error][]string{}
	for code := int16(1); code < 200; code++ {
		e := kerr.TypedErrorForCode(code)
		if e.Code != code {
			continue
		}
		kind := Kind(fmt.Errorf("wrapped: %w", e))
		byKind[kind] = append(byKind[kind], e.Message)
		if e.Retriable && !errors.Is(kind, ferry.ErrRetriable) && !errors.Is(kind, ferry.ErrBackpressure) {
			t.Errorf("Kafka calls %s retriable, and its kind is %v", e.Message, kind)
		}
	}
	for kind, want := range map[error]string{
		ferry.ErrFenced:       "[INVALID_PRODUCER_EPOCH PRODUCER_FENCED]",
		ferry.ErrPoison:       "[MESSAGE_TOO_LARGE RECORD_LIST_TOO_LARGE INVALID_RECORD]",
		ferry.ErrBackpressure: "[THROTTLING_QUOTA_EXCEEDED]",
	} {
		if got := fmt.Sprint(byKind[kind]); got != want {
			t.Errorf("%v: %s", kind, got)
		}
	}
}

func TestClientErrorsNeverBlameARecord(t *testing.T) {
	for err, want := range map[error]error{
		io.EOF: ferry.ErrRetriable, context.DeadlineExceeded: ferry.ErrRetriable, kgo.ErrRecordTimeout: ferry.ErrRetriable,
		kgo.ErrClientClosed: ferry.ErrRetriable, kgo.ErrMaxBuffered: ferry.ErrBackpressure,
	} {
		if got := Kind(err); !errors.Is(got, want) {
			t.Errorf("%v has the kind %v", err, got)
		}
	}
}
