package member

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/deadletter"
	"github.com/ferry-outbox/ferry-go/ferry/internal/event"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
)

// DeadLetter returns the copy, for topic, of a record that group gave up on.
// It keeps the event's id, so that an inbox knows it if it is replayed.
func DeadLetter(topic, group string, r *kgo.Record, cause error) ferry.Message {
	kind := "failed"
	if errors.Is(cause, ferry.ErrUndecodable) {
		kind = "undecodable"
	}
	return ferry.Message(deadletter.Copy(event.Message[ferry.Header](kafkax.Message(r)), topic, deadletter.Cause{
		Kind: kind, Reason: deadletter.Reason(cause.Error()), At: time.Now(),
		Group: group, Partition: r.Partition, Offset: r.Offset,
	}))
}
