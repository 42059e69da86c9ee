// Package kafkax is what Ferry's producers and consumers share in their use of
// franz-go: client options, kinds of errors, and the form of a record.
package kafkax

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"reflect"
	"regexp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/ferry-outbox/ferry-go/ferry"
)

// Cluster is kafka.Cluster with its behaviour; convert one to the other.
type Cluster struct {
	Brokers  []string
	ClientID string
	TLS      *tls.Config
	SASL     sasl.Mechanism
	Options  []kgo.Opt
}

// ClientOptions returns Ferry's defaults, then the user's options, which may
// change them, then the given ones, which have the last word.
func (c Cluster) ClientOptions(last ...kgo.Opt) []kgo.Opt {
	// A ping tries the seeds in turn. Were the order fixed, a few hosts that
	// are down and silent could use up the time of every attempt.
	seeds := slices.Clone(c.Brokers)
	rand.Shuffle(len(seeds), func(i, j int) { seeds[i], seeds[j] = seeds[j], seeds[i] })
	opts := []kgo.Opt{
		kgo.SeedBrokers(seeds...),
		kgo.DialTimeout(5 * time.Second),
		kgo.ClientID(cmp.Or(c.ClientID, "ferry")),
		kgo.DisableClientMetrics(), // they can hold up Close for a second

		// franz-go's default is snappy, which not every service takes.
		kgo.ProducerBatchCompression(kgo.NoCompression()),

		// franz-go's defaults turn one retriable error into a stall of seconds.
		kgo.MetadataMinAge(50 * time.Millisecond),
		kgo.RetryBackoffFn(func(tries int) time.Duration { return min(10*time.Millisecond<<min(tries, 7), time.Second) }),
		kgo.ConcurrentTransactionsBackoff(2 * time.Millisecond),
		kgo.ProducerLinger(0),
	}
	if c.TLS != nil {
		opts = append(opts, kgo.DialTLSConfig(c.TLS))
	}
	if c.SASL != nil {
		opts = append(opts, kgo.SASL(sharedMechanism{c.SASL}))
	}
	return slices.Concat(opts, c.Options, last)
}

// Logger returns the one among the user's options, or nil.
func (c Cluster) Logger() kgo.Logger {
	if len(c.Options) == 0 {
		return nil
	}
	client, err := offlineClient(c.Options)
	if err != nil {
		return nil // the real client fails in the same way
	}
	defer client.Close()
	logger, _ := client.OptValue(kgo.WithLogger).(kgo.Logger)
	return logger
}

// sharedMechanism hides a mechanism's Close, which the first of its many
// clients to close would call.
type sharedMechanism struct{ sasl.Mechanism }

var brokerAddress = regexp.MustCompile(`^([\pL\pN_.-]+|\[[\w:.%-]+\])(:\d+)?$|^:\d+$`)

// Check refuses a cluster that cannot be dialled, or whose options take over
// a setting that a promise rests on. Its error matches ferry.ErrInvalid.
func (c Cluster) Check() error {
	if len(c.Brokers) == 0 {
		return fmt.Errorf("%w cluster: it has no brokers", ferry.ErrInvalid)
	}
	for i, broker := range c.Brokers {
		// The address is not shown, since it may hold a password.
		if _, notIP := netip.ParseAddr(broker); notIP != nil && !brokerAddress.MatchString(broker) {
			return fmt.Errorf("%w broker %d of %d: write it as host:port", ferry.ErrInvalid, i+1, len(c.Brokers))
		}
	}
	if err := c.checkReserved(); err != nil {
		return fmt.Errorf("%w client option: %w", ferry.ErrInvalid, err)
	}
	if err := kgo.ValidateOpts(c.ClientOptions()...); err != nil {
		return fmt.Errorf("%w cluster: %w", ferry.ErrInvalid, err)
	}
	return nil
}

var reserved = []struct{ option, reason string }{
	{"TransactionalID", "producers that share an id fence each other; use the id in Ferry's config"},
	{"DisableIdempotentWrite", "retries would repeat and reorder records; use Config.DisableIdempotence"},
	{"RequiredAcks", "acknowledged records could be lost; use Config.Acks"},
	{"MaxProduceRequestsInflightPerBroker", "retries could reorder records"},
	{"AllowIdempotentProduceCancellation", "a cancelled record could still land, after later ones"},
	{"RecordPartitioner", "order per key rests on the partitioner"},
	{"DefaultProduceTopicAlways", "receipts and events would go to the wrong topic"},
	{"ManualFlushing", "Ferry decides when to flush"},
	{"ProducerBatchMaxBytes", "the limit is taken from each topic"},
	{"BrokerMaxWriteBytes", "it would lower the limit that is taken from each topic"},
	{"MaxBufferedRecords", "a batch must fit in the buffer whole"},
	{"MaxBufferedBytes", "a batch must fit in the buffer whole"},
	{"TransactionTimeout", "use the timeout in Ferry's config"},
	{"ConsumerGroup", "Ferry's own clients would join the group"},
	{"ConsumeTopics", "Ferry's own clients would consume them"},
	{"ConsumePartitions", "Ferry's own clients would consume them"},
}

// checkReserved finds out what the opaque options set, by comparing a client
// that has them with one that has not. Neither can connect.
func (c Cluster) checkReserved() error {
	if len(c.Options) == 0 {
		return nil
	}
	base := []kgo.Opt{kgo.RecordPartitioner(unsetPartitioner{})}
	plain, err := offlineClient(base)
	if err != nil {
		return err
	}
	defer plain.Close()
	// Group options are valid only beside a group, which is Ferry's to name.
	custom, err := offlineClient(slices.Concat(base, c.Options))
	if err != nil {
		plain, custom, err = offlineMembers(base, c.Options, err)
		if err != nil {
			return err
		}
		defer plain.Close()
	}
	defer custom.Close()
	for _, r := range reserved {
		if !reflect.DeepEqual(plain.OptValues(r.option), custom.OptValues(r.option)) {
			return fmt.Errorf("kgo.%s is not allowed: %s", r.option, r.reason)
		}
	}
	return nil
}

// offlineMembers tries the comparison again inside a group, and returns the
// first error if that does not help.
func offlineMembers(base, options []kgo.Opt, first error) (plain, custom *kgo.Client, err error) {
	base = append(slices.Clone(base), kgo.ConsumerGroup("ferry"))
	if custom, err = offlineClient(slices.Concat(base, options)); err != nil {
		return nil, nil, first
	}
	if plain, err = offlineClient(base); err != nil {
		custom.Close()
		return nil, nil, err
	}
	return plain, custom, nil
}

type unsetPartitioner struct{ kgo.Partitioner }

func offlineClient(opts []kgo.Opt) (*kgo.Client, error) {
	refuse := func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("offline") }
	return kgo.NewClient(append(slices.Clone(opts), kgo.DialTLSConfig(nil), kgo.Dialer(refuse))...)
}
