package system

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Client returns a Kafka client with backoffs as short as Ferry's, so that
// franz-go's defaults do not slow the baselines.
func (l *Lab) Client(opts ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(l.brokers...),
		kgo.ClientID("bench"),
		kgo.DisableClientMetrics(),
		kgo.MetadataMinAge(50 * time.Millisecond),
		kgo.RetryBackoffFn(func(tries int) time.Duration { return min(10*time.Millisecond<<min(tries, 7), time.Second) }),
		kgo.ConcurrentTransactionsBackoff(2 * time.Millisecond),
		kgo.ProducerLinger(0),
	}, opts...)...)
}

// createTopic makes a topic whose records carry the broker's time of arrival.
func (l *Lab) createTopic(ctx context.Context, name string) error {
	config := map[string]*string{"message.timestamp.type": new("LogAppendTime")}
	if _, err := l.Admin.CreateTopic(ctx, Partitions, -1, config, name); err != nil {
		return fmt.Errorf("create topic %s: %w", name, err)
	}
	if l.versions["Apache Kafka"] == "" {
		if err := l.noteKafkaVersion(ctx); err != nil {
			return err
		}
	}
	return Await(ctx, "the topic's leaders", 10*time.Millisecond, func() (bool, error) {
		ends, err := l.Admin.ListEndOffsets(ctx, name)
		return err == nil && ends.Error() == nil && len(ends[name]) == Partitions, nil
	})
}

func (l *Lab) noteKafkaVersion(ctx context.Context) error {
	brokers, err := l.Admin.ApiVersions(ctx)
	if err != nil {
		return err
	}
	for _, broker := range brokers {
		l.versions["Apache Kafka"] = fmt.Sprintf("%s (brokers: %d)", broker.VersionGuess(), len(brokers))
	}
	return nil
}

// deleteTopics deletes those of the topics that exist.
func (l *Lab) deleteTopics(ctx context.Context, names ...string) error {
	deleted, err := l.Admin.DeleteTopics(ctx, names...)
	for _, topic := range deleted {
		if !errors.Is(topic.Err, kerr.UnknownTopicOrPartition) {
			err = errors.Join(err, topic.Err)
		}
	}
	return err
}

// Written returns how many records and transaction markers the topics have got.
func (l *Lab) Written(ctx context.Context, topics ...string) (int, error) {
	ends, err := l.Admin.ListEndOffsets(ctx, topics...)
	if err != nil {
		return 0, err
	}
	total := 0
	for _, partitions := range ends {
		for _, end := range partitions {
			total += int(end.Offset)
		}
	}
	return total, ends.Error()
}

// A producer sends batches with the client settings that Ferry has.
type producer struct {
	*kgo.Client
	transactional bool
}

func (l *Lab) newProducer(spec Spec, lane int) (producer, error) {
	opts := []kgo.Opt{
		kgo.DefaultProduceTopic(spec.Name),
		kgo.ManualFlushing(),
		kgo.MaxBufferedRecords(1 << 20),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
	}
	if !spec.Idempotent {
		opts = append(opts, kgo.TransactionalID(fmt.Sprint(spec.Name, "-", lane)))
	}
	client, err := l.Client(opts...)
	return producer{client, !spec.Idempotent}, err
}

func (p producer) send(ctx context.Context, records []kgo.Record) error {
	if p.transactional {
		if err := p.BeginTransaction(); err != nil {
			return err
		}
	}
	var failure error // promises run one at a time, and before Flush returns
	promise := func(_ *kgo.Record, err error) {
		if err != nil {
			failure = err
		}
	}
	for i := range records {
		p.Produce(ctx, &records[i], promise)
	}
	if err := p.Flush(ctx); err != nil {
		return err
	}
	if failure != nil || !p.transactional {
		return failure
	}
	return p.EndTransaction(ctx, kgo.TryCommit)
}
