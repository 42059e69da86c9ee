package flow

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/consume"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
)

// prepareTopics creates the snapshot topic if it is missing, and checks them all.
func (f *Flow) prepareTopics(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, f.cfg.FlushTimeout)
	defer cancel()
	client, err := kgo.NewClient(kafkax.Cluster(f.cluster).ClientOptions()...)
	if err != nil {
		return final(err)
	}
	defer client.Close()
	if err := client.Ping(ctx); err != nil {
		return kafkaError("connect", err)
	}
	input, err := describe(ctx, client, f.topic)
	if err == nil && f.cfg.DeadLetterTopic != "" {
		_, err = describe(ctx, client, f.cfg.DeadLetterTopic)
	}
	if err != nil {
		return err
	}
	if _, err := describe(ctx, client, f.cfg.SnapshotTopic); errors.Is(err, consume.ErrNoTopic) {
		_, err := kafka.EnsureTopic(ctx, f.cluster, f.cfg.SnapshotTopic, kafka.TopicConfig{
			Partitions: input.Partitions,
			Settings: map[string]string{
				"cleanup.policy": "compact",
				// Recovery reads all of the newest segment, which is never compacted.
				"segment.bytes": strconv.Itoa(64 << 20),
			},
		})
		if errors.Is(err, ferry.ErrFatal) {
			return final(err)
		}
		if err != nil {
			return err
		}
	}
	_, err = f.checkTopics(ctx, client)
	return err
}

// checkTopics checks that the snapshot topic suits the input, and describes the input.
func (f *Flow) checkTopics(ctx context.Context, client *kgo.Client) (consume.Topic, error) {
	input, err := describe(ctx, client, f.topic)
	if err != nil {
		return input, err
	}
	name := f.cfg.SnapshotTopic
	snapshots, err := consume.Describe(ctx, client, name)
	if errors.Is(err, consume.ErrNoTopic) {
		err = kerr.UnknownTopicOrPartition // not final: this broker may not know a new topic yet
	}
	var policy string
	if err == nil {
		policy, err = setting(ctx, client, name, "cleanup.policy")
	}
	switch {
	case err != nil:
		return input, kafkaError(fmt.Sprintf("describe topic %q and its configs", name), err)
	case policy != "compact":
		return input, final(fmt.Errorf("%w snapshot topic %q: its cleanup.policy is %q, which lets state expire; set it to \"compact\" alone",
			ferry.ErrInvalid, name, policy))
	case snapshots.Partitions != input.Partitions:
		return input, final(fmt.Errorf("%w snapshot topic %q: it has %d partitions and the input has %d; %s",
			ferry.ErrInvalid, name, snapshots.Partitions, input.Partitions, startAfresh))
	}
	return input, nil
}

func describe(ctx context.Context, client *kgo.Client, name string) (consume.Topic, error) {
	topic, err := consume.Describe(ctx, client, name)
	if err != nil {
		return topic, kafkaError(fmt.Sprintf("topic %q", name), err)
	}
	return topic, nil
}

func setting(ctx context.Context, client *kgo.Client, topic, key string) (string, error) {
	all, err := kadm.NewClient(client).DescribeTopicConfigs(ctx, topic)
	if err != nil {
		return "", err
	}
	described, err := all.On(topic, func(rc *kadm.ResourceConfig) error { return rc.Err })
	for _, c := range described.Configs {
		if c.Key == key {
			return c.MaybeValue(), err
		}
	}
	return "", err
}

// defaultLimit fits Kafka's default max.message.bytes.
const defaultLimit = 1_000_000

// learnLimits looks up the size limit of each topic that is new to the client,
// which asks only once. A batch over the limit would fail sound records.
func (w *writer) learnLimits(ctx context.Context, records []*kgo.Record) error {
	var last string
	for _, r := range records {
		if r.Topic == last {
			continue
		}
		last = r.Topic
		if _, known := w.limits.Load(r.Topic); known {
			continue
		}
		value, err := setting(ctx, w.client, r.Topic, "max.message.bytes")
		if err != nil && !errors.Is(err, kerr.TopicAuthorizationFailed) {
			return kafkaError(fmt.Sprintf("topic %q", r.Topic), err)
		}
		limit, err := strconv.Atoi(value)
		if err != nil {
			limit = defaultLimit
		}
		w.limits.Store(r.Topic, int32(min(max(limit, 512), 64<<20))) // the client's bounds
	}
	return nil
}

func (w *writer) limit(topic string) int32 {
	if limit, ok := w.limits.Load(topic); ok {
		return limit.(int32)
	}
	return defaultLimit
}
