package flow

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/ferry/internal/member"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
)

// prepareTopics creates the snapshot topic if it is missing, and checks them all.
func (f *Flow) prepareTopics(ctx context.Context) (err error) {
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
	defer func() { err = afterLogin(err) }()
	input, err := f.describeInputs(ctx, client)
	if err == nil && f.cfg.DeadLetterTopic != "" && !kafkax.MayCreate(client) {
		_, err = describe(ctx, client, f.cfg.DeadLetterTopic)
	}
	if err != nil {
		return err
	}
	if _, err := describe(ctx, client, f.cfg.SnapshotTopic); errors.Is(err, member.ErrNoTopic) {
		// Recovery reads all of the newest segment.
		err := kafkax.CreateCompacted(64<<20, func(settings map[string]string) error {
			_, err := kafka.EnsureTopic(ctx, f.cluster, f.cfg.SnapshotTopic, kafka.TopicConfig{Partitions: input.partitions, Settings: settings})
			return err
		})
		if errors.Is(err, ferry.ErrFatal) {
			return final(err)
		}
		if err != nil {
			return err
		}
	}
	if _, err := f.checkTopics(ctx, client); err != nil {
		return err
	}
	kafkax.WarnOfRelease(ctx, client, f.log)
	return nil
}

// describeInputs checks that all inputs have the same number of partitions.
func (f *Flow) describeInputs(ctx context.Context, client *kgo.Client) (l layout, err error) {
	for i, name := range f.inputs {
		topic, err := describe(ctx, client, name)
		if err != nil {
			return l, err
		}
		if i > 0 && topic.Partitions != l.partitions {
			return l, final(fmt.Errorf("%w inputs: topic %q has %d partitions and topic %q has %d, so a key's records would not meet",
				ferry.ErrInvalid, f.topic, l.partitions, name, topic.Partitions))
		}
		l.partitions, l.inputs = topic.Partitions, append(l.inputs, topic.ID)
	}
	return l, nil
}

// checkTopics checks that the snapshot topic suits the inputs, and describes them all.
func (f *Flow) checkTopics(ctx context.Context, client *kgo.Client) (layout, error) {
	// The inputs come last to spare a tenure a connection: the client turns to another
	// seed once it has asked every broker something since its last metadata request.
	name := f.cfg.SnapshotTopic
	snapshots, err := kafkax.Describe(ctx, client, name, false)
	input, inputErr := f.describeInputs(ctx, client)
	if inputErr != nil {
		return input, inputErr
	}
	if err == nil {
		err = snapshots.Unavailable // if it is missing, that is not final: this broker may not know a new topic yet
	}
	if err == nil && errors.Is(snapshots.NoSettings, kafkax.ErrMayNotDescribe) {
		err = fmt.Errorf("%w: %w", snapshots.NoSettings, kerr.TopicAuthorizationFailed)
	}
	if err != nil {
		return input, kafkaError(fmt.Sprintf("snapshot topic %q", name), err)
	}
	switch policy := snapshots.Settings[kafkax.PolicySetting]; {
	case policy != "compact" && policy != "":
		return input, final(fmt.Errorf("%w snapshot topic %q: its cleanup.policy is %q, which lets state expire; set it to \"compact\" alone",
			ferry.ErrInvalid, name, policy))
	case len(snapshots.Partitions) != input.partitions:
		return input, final(fmt.Errorf("%w snapshot topic %q: it has %d partitions and the input has %d; %s",
			ferry.ErrInvalid, name, len(snapshots.Partitions), input.partitions, startAfresh))
	case policy == "":
		f.log.Warn("the snapshot topic's cleanup.policy is unknown; make sure that it is compacted only", "topic", name)
	}
	input.snapshots, input.snapshotTopic = snapshots.ID, snapshots
	return input, nil
}

func describe(ctx context.Context, client *kgo.Client, name string) (member.Topic, error) {
	topic, err := member.Describe(ctx, client, name)
	if err != nil {
		return topic, kafkaError(fmt.Sprintf("topic %q", name), err)
	}
	return topic, nil
}
