package ferry

import (
	"context"
	"fmt"

	"github.com/ferry-outbox/ferry-go/codec"
	"github.com/ferry-outbox/ferry-go/ferry/internal/event"
)

// A Handler processes one consumed message. It returns an error that matches
// [ErrUndecodable] for a message that it can never read.
type Handler func(ctx context.Context, m Message) error

// Handle returns a Handler that decodes each message with c and passes it to fn.
func Handle[T any](c codec.Codec[T], fn func(context.Context, Event[T]) error) Handler {
	return func(ctx context.Context, m Message) error {
		e, err := Decode(c, m)
		if err != nil {
			return err
		}
		return fn(ctx, e)
	}
}

// Decode turns a message back into its event. A tombstone has the zero Value.
// The error matches [ErrUndecodable], or else [codec.ErrUnavailable].
func Decode[T any](c codec.Codec[T], m Message) (Event[T], error) {
	e := Event[T]{ID: m.ID, Topic: m.Topic, Type: m.Type, Key: m.Key, Headers: m.Headers, Time: m.Time, Tombstone: m.Value == nil}
	if e.Tombstone {
		return e, nil
	}
	var err error
	if e.Value, err = c.Decode(m.Value); err != nil {
		return Event[T]{}, fmt.Errorf("ferry: %w", event.CodecError(ErrUndecodable, fmt.Sprintf("event %q", m.ID), err))
	}
	return e, nil
}
