package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/internal/topicname"
)

// Config tunes a [Publisher] or a [Sender]. The zero value is an idempotent
// producer that waits for all in-sync replicas, with at most 5 requests in flight.
type Config struct {
	// Transactional sends each batch as one Kafka transaction. Under a relay
	// that gives read_committed consumers each event exactly once.
	// It forces idempotence on.
	Transactional bool

	// TransactionalID is a Sender's transactional.id, which it must have. For
	// a Publisher it is the prefix of the ids, "ferry" if empty: each lane's is
	// <prefix>-<outbox id>-<lane>, so replicas may share a prefix.
	TransactionalID string

	// TransactionalIDFunc supplies TransactionalID at each connect, in its
	// place. See [InstanceID].
	TransactionalIDFunc func(context.Context) (string, error)

	// TransactionTimeout is how long the broker lets a transaction stay open.
	// Zero means 60 seconds. A Sender may ask for up to 1% less, so that it can
	// tell its own transactions from those of the id's other owners.
	TransactionTimeout time.Duration

	// SendTimeout bounds the sending of one batch. Zero means 30 seconds.
	// A relay adds a quota's pause for a lone event that has timed out.
	SendTimeout time.Duration

	// Acks is who must have a record before it counts as sent.
	// Empty means [AcksAll].
	Acks Acks

	// DisableIdempotence lets a retry repeat records. It is needed for
	// [AcksLeader], and leaves one request in flight, to keep the order.
	DisableIdempotence bool

	// Compression defaults to none. Size limits apply before compression.
	Compression Compression

	// Topics must exist and be writable at the start.
	Topics []string

	// ReceiptsTopic is for a transactional Publisher only.
	// Empty means ferry-receipts-<outbox id>.
	ReceiptsTopic string

	// AutoRecoverFromFence is for a transactional Sender only. When it is
	// fenced, it takes its id back and sends the batch once more. Use it only
	// if no other live producer can have the id. Without it, a fenced Sender
	// stays fenced. Under a relay it has no effect: the lease decides.
	AutoRecoverFromFence bool

	// Hooks observe the producer.
	Hooks []Hooks

	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Acks is a value of Kafka's acks setting.
type Acks string

const (
	// AcksAll waits for every in-sync replica.
	AcksAll Acks = "all"

	// AcksLeader waits for the leader alone, so its failure can lose records.
	AcksLeader Acks = "1"
)

// Compression is a value of Kafka's compression.type setting.
type Compression string

// The kinds of compression.
const (
	CompressionNone   Compression = "none"
	CompressionGzip   Compression = "gzip"
	CompressionSnappy Compression = "snappy"
	CompressionLZ4    Compression = "lz4"
	CompressionZstd   Compression = "zstd"
)

var compressions = map[Compression]kgo.CompressionCodec{
	CompressionNone:   kgo.NoCompression(),
	CompressionGzip:   kgo.GzipCompression(),
	CompressionSnappy: kgo.SnappyCompression(),
	CompressionLZ4:    kgo.Lz4Compression(),
	CompressionZstd:   kgo.ZstdCompression(),
}

func (c Config) withDefaults() (Config, error) {
	c.TransactionTimeout = cmp.Or(c.TransactionTimeout, time.Minute)
	c.SendTimeout = cmp.Or(c.SendTimeout, 30*time.Second)
	c.Acks = cmp.Or(c.Acks, AcksAll)
	c.Compression = cmp.Or(c.Compression, CompressionNone)
	c.DisableIdempotence = c.DisableIdempotence && !c.Transactional
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if err := cmp.Or(c.checkDelivery(), c.checkNames()); err != nil {
		return c, fmt.Errorf("kafka: %w config: %w", ferry.ErrInvalid, err)
	}
	return c, nil
}

func (c Config) checkDelivery() error {
	_, known := compressions[c.Compression]
	switch {
	case c.Acks == "0":
		return errors.New("acks=0 is refused: with no acknowledgement, a lost record would count as sent")
	case c.Acks != AcksAll && c.Acks != AcksLeader:
		return fmt.Errorf("acks %q: use %q or %q", c.Acks, AcksAll, AcksLeader)
	case c.Acks == AcksLeader && c.Transactional:
		return errors.New("transactions need acks=all")
	case c.Acks == AcksLeader && !c.DisableIdempotence:
		return errors.New("idempotence needs acks=all; disable it to wait for the leader alone")
	case !known:
		return fmt.Errorf("compression %q: use none, gzip, snappy, lz4 or zstd", c.Compression)
	case c.TransactionTimeout < time.Millisecond || c.TransactionTimeout > 24*24*time.Hour:
		return fmt.Errorf("transaction timeout %v: use 1 ms to 24 days", c.TransactionTimeout)
	case c.SendTimeout < 0:
		return fmt.Errorf("send timeout %v: it is negative", c.SendTimeout)
	}
	return nil
}

func (c Config) checkNames() error {
	switch {
	case c.TransactionalID != "" && c.TransactionalIDFunc != nil:
		return errors.New("set TransactionalID or TransactionalIDFunc, not both")
	case c.hasID() && !c.Transactional:
		return errors.New("a transactional id is set, but transactional mode is off")
	case c.TransactionalID != "":
		if err := checkID(c.TransactionalID); err != nil {
			return err
		}
	}
	for _, topic := range c.Topics {
		if err := topicname.Check(topic); err != nil {
			return err
		}
	}
	if c.ReceiptsTopic != "" {
		return topicname.Check(c.ReceiptsTopic)
	}
	return nil
}

func (c Config) hasID() bool { return c.TransactionalID != "" || c.TransactionalIDFunc != nil }

func checkID(id string) error {
	valid := id != "" && len(id) <= 200 && utf8.ValidString(id)
	for _, r := range id {
		valid = valid && !unicode.IsControl(r)
	}
	if !valid {
		return fmt.Errorf("transactional id %.60q: use 1 to 200 bytes of printable text", id)
	}
	return nil
}

// resolveID returns the transactional id, or a Publisher's prefix.
func (c Config) resolveID(ctx context.Context) (string, error) {
	if c.TransactionalIDFunc == nil {
		return cmp.Or(c.TransactionalID, "ferry"), nil
	}
	id, err := c.TransactionalIDFunc(ctx)
	if err != nil {
		return "", fail("resolve the transactional id", err)
	}
	if err := checkID(id); err != nil {
		return "", &Error{Kind: ferry.ErrFatal, Op: "resolve the transactional id", Err: err}
	}
	return id, nil
}

// InstanceID returns a function for [Config.TransactionalIDFunc] whose result,
// <service>-<instance>, is the same after a restart and differs among replicas.
//
// The instance is $POD_NAME, or else the host's name, which in a StatefulSet is
// the pod's. It does not suit a Deployment, whose pods are renamed, or several
// replicas on one host. A relay needs none of this.
func InstanceID(service string) func(context.Context) (string, error) {
	return func(context.Context) (string, error) {
		if pod := os.Getenv("POD_NAME"); pod != "" {
			return service + "-" + pod, nil
		}
		host, err := os.Hostname()
		if err != nil {
			return "", err
		}
		return service + "-" + host, nil
	}
}
