package ferry

import "context"

// A Publisher connects a [Relay] to Kafka. Package kafka has the
// implementation; wrap it to observe or disturb a relay in tests. With wrapped
// producers there are no convoys: each lane sends its own batches.
type Publisher interface {
	// Prepare checks that the outbox can be published, and creates what it
	// needs for that. A relay calls it when it starts.
	Prepare(ctx context.Context, outbox Meta) error

	// Open makes a new producer for a lane and initialises it at once, which
	// fences every earlier producer of the same writer.
	Open(ctx context.Context, outbox Meta, lane int) (Producer, error)

	// Writable returns nil if the topic can be written now. The error matches
	// [ErrTopicUnavailable] if the topic is missing or forbidden.
	Writable(ctx context.Context, topic string) error
}

// A Producer sends the batches of one lane, from one goroutine.
// After any error, it is only closed.
type Producer interface {
	// Writer identifies the producer to its successors. It is empty if the
	// producer sends no receipts.
	Writer() string

	// Fence makes sure that no earlier producer of writer can publish again,
	// and that its last transaction has ended.
	Fence(ctx context.Context, writer string) error

	// Receipt returns the token of the last batch that a fenced writer
	// committed, or "" if there was none.
	Receipt(ctx context.Context, writer string) (token string, err error)

	// Screen names the messages that are certain to fail, in order, without
	// sending any.
	Screen(ctx context.Context, msgs []Message) ([]Refusal, error)

	// Send publishes a batch, with token as its receipt. It returns nil only
	// with proof that the batch landed. An error proves nothing.
	Send(ctx context.Context, msgs []Message, token string) error

	// Close releases the producer's connections.
	Close()
}

// A Refusal blames one message of a batch.
type Refusal struct {
	Index int

	// Err matches [ErrPoison] or [ErrTopicUnavailable].
	Err error
}
