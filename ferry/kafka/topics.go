package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/internal/backoff"
	"github.com/ferry-outbox/ferry-go/internal/topicname"
)

// TopicConfig describes a topic. Zero numbers mean the broker's defaults.
type TopicConfig struct {
	Partitions        int
	ReplicationFactor int

	// Settings are Kafka's topic configs, such as "retention.ms".
	Settings map[string]string
}

// EnsureTopic creates a topic if it is missing, and reports whether it did.
// If the topic exists, it applies cfg.Settings to it. A different number of
// partitions is then an error: changing it would move keys and break their order.
func EnsureTopic(ctx context.Context, cluster Cluster, name string, cfg TopicConfig) (created bool, err error) {
	if err := cmp.Or(cluster.check(), cfg.check(name)); err != nil {
		return false, err
	}
	admin, err := cluster.newClient()
	if err != nil {
		return false, fail("make a client", err)
	}
	defer admin.Close()
	if err := cluster.ping(ctx, admin); err != nil {
		return false, err
	}
	info, created, err := ensureTopic(ctx, admin, name, cfg)
	if err != nil || created {
		return created, err
	}
	if have := len(info.Partitions); cfg.Partitions != 0 && have != cfg.Partitions {
		return false, &Error{Kind: ferry.ErrFatal, Op: fmt.Sprintf("topic %q", name), Err: fmt.Errorf(
			"it has %d partitions, not %d; changing that would break the order of its keys", have, cfg.Partitions)}
	}
	return false, applySettings(ctx, admin, info, cfg.Settings)
}

func (cfg TopicConfig) check(name string) error {
	if err := topicname.Check(name); err != nil {
		return fmt.Errorf("kafka: %w name: %w", ferry.ErrInvalid, err)
	}
	if cfg.Partitions < 0 || cfg.Partitions > math.MaxInt32 || cfg.ReplicationFactor < 0 || cfg.ReplicationFactor > math.MaxInt16 {
		return fmt.Errorf("kafka: %w topic %q: %d partitions and %d replicas are out of range", ferry.ErrInvalid, name, cfg.Partitions, cfg.ReplicationFactor)
	}
	return nil
}

// ensureTopic creates a missing topic, and waits until its partitions have leaders.
func ensureTopic(ctx context.Context, admin *kgo.Client, name string, cfg TopicConfig) (info *kafkax.Topic, created bool, err error) {
	info, err = describeTopic(ctx, admin, name, false)
	switch beingCreated := errors.Is(err, kerr.LeaderNotAvailable) || errors.Is(err, kerr.UnknownTopicOrPartition); {
	case err != nil && !beingCreated:
		return nil, false, err
	case err == nil && len(info.Partitions) > 0:
		return info, false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*kafkax.AdminTimeout)
	defer cancel()
	switch err := createTopic(ctx, admin, name, cfg, false); {
	case err == nil:
		created = true
	case !errors.Is(err, kerr.TopicAlreadyExists):
		return nil, false, err
	}
	leaderless := func(p kmsg.MetadataResponseTopicPartition) bool { return p.Leader < 0 }
	for {
		info, err = describeTopic(ctx, admin, name, false)
		switch {
		case err == nil && len(info.Partitions) > 0 && !slices.ContainsFunc(info.Partitions, leaderless):
			return info, created, nil
		case err == nil && errors.Is(info.Unavailable, kerr.TopicAuthorizationFailed):
			return nil, created, info.Unavailable
		case !backoff.Sleep(ctx, 20*time.Millisecond):
			return nil, created, fail(fmt.Sprintf("wait for topic %q", name), cmp.Or(err, ctx.Err()))
		}
	}
}

func createTopic(ctx context.Context, client *kgo.Client, name string, cfg TopicConfig, dryRun bool) error {
	settings := map[string]*string{}
	for key, value := range cfg.Settings {
		settings[key] = &value
	}
	create := kadm.NewClient(client).CreateTopics
	if dryRun {
		create = kadm.NewClient(client).ValidateCreateTopics
	}
	results, err := create(ctx, int32(cmp.Or(cfg.Partitions, -1)), int16(cmp.Or(cfg.ReplicationFactor, -1)), settings, name)
	if err == nil {
		err = explained(results[name].Err, results[name].ErrMessage)
	}
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		err = fmt.Errorf("the right Create on it is missing, or Describe if it exists: %w", kerr.TopicAuthorizationFailed)
	}
	if err != nil {
		return fail(fmt.Sprintf("create topic %q", name), err)
	}
	return nil
}

// applySettings returns once a broker reports the change, or has had time to.
func applySettings(ctx context.Context, admin *kgo.Client, info *kafkax.Topic, settings map[string]string) error {
	var changes []kadm.AlterConfig
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if have, ok := info.Settings[key]; !ok || have != settings[key] {
			changes = append(changes, kadm.AlterConfig{Op: kadm.SetConfig, Name: key, Value: new(settings[key])})
		}
	}
	if len(changes) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, kafkax.AdminTimeout)
	defer cancel()
	results, err := kadm.NewClient(admin).AlterTopicConfigs(ctx, changes, info.Name)
	for _, r := range results {
		err = cmp.Or(err, explained(r.Err, r.ErrMessage))
	}
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		err = fmt.Errorf("the right AlterConfigs on it is missing: %w", kerr.TopicAuthorizationFailed)
	}
	if err != nil {
		return fail(fmt.Sprintf("configure topic %q", info.Name), err)
	}
	for range 50 {
		now, err := describeTopic(ctx, admin, info.Name, false)
		if err != nil || !maps.Equal(now.Settings, info.Settings) || !backoff.Sleep(ctx, 20*time.Millisecond) {
			break
		}
	}
	return nil
}

// explained adds the broker's own words to its error code.
func explained(code error, message string) error {
	if code == nil || message == "" {
		return code
	}
	return fmt.Errorf("%w (%s)", code, message)
}
