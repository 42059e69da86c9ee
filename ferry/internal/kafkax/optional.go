package kafkax

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/ferry-outbox/ferry-go/internal/backoff"
)

// Unanswerable reports whether a request failed because this cluster does not
// answer it, as managed ones often do not. Asking again would not help.
func Unanswerable(ctx context.Context, client *kgo.Client, key kmsg.Key, err error) bool {
	if code, ok := errors.AsType[*kerr.Error](err); ok || err == nil {
		return ok && !code.Retriable && code != kerr.SaslAuthenticationFailed
	}
	// franz-go does not export its error for a request that either side lacks.
	if pinned, _ := client.OptValue(kgo.MaxVersions).(*kversion.Versions); pinned != nil && !pinned.HasKey(key.Int16()) {
		return true
	}
	resp, err := kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, client)
	return err == nil && resp.ErrorCode == 0 && !kversion.FromApiVersionsResponse(resp).HasKey(key.Int16())
}

// Settings flattens one resource's configuration.
func Settings(configs kadm.ResourceConfigs, err error) (map[string]string, error) {
	settings := map[string]string{}
	for _, resource := range configs {
		err = errors.Join(err, resource.Err)
		for _, c := range resource.Configs {
			if c.Value != nil {
				settings[c.Key] = *c.Value
			}
		}
	}
	if err != nil {
		return nil, err
	}
	return settings, nil
}

// readSettings sets Settings, or else NoSettings.
func (t *Topic) readSettings(ctx context.Context, client *kgo.Client) (err error) {
	for tries := 1; ; tries++ {
		t.Settings, err = Settings(kadm.NewClient(client).DescribeTopicConfigs(ctx, t.Name))
		switch unknown := errors.Is(err, kerr.UnknownTopicOrPartition); {
		case unknown && tries < 5 && backoff.Sleep(ctx, time.Duration(tries)*50*time.Millisecond):
			continue // this broker may not have heard of a new topic yet
		case errors.Is(err, kerr.TopicAuthorizationFailed), errors.Is(err, kerr.ClusterAuthorizationFailed):
			t.NoSettings = ErrMayNotDescribe
		case unknown, Unanswerable(ctx, client, kmsg.DescribeConfigs, err):
			t.NoSettings = fmt.Errorf("the cluster does not tell its settings (%s)", err.Error())
		default:
			return err
		}
		return nil
	}
}

// ErrMayNotDescribe is the one cause of [Topic.NoSettings] that a user can mend.
var ErrMayNotDescribe = errors.New("the right DescribeConfigs on it is missing")

// CreateCompacted calls create with the settings of a compacted topic. The size
// of its segments only keeps it small, since the newest one is never compacted;
// if the cluster refuses that, it calls create again without.
func CreateCompacted(segmentBytes int, create func(settings map[string]string) error) error {
	err := create(map[string]string{PolicySetting: "compact", "segment.bytes": strconv.Itoa(segmentBytes)})
	if code, ok := errors.AsType[*kerr.Error](err); ok && !code.Retriable && code != kerr.TopicAuthorizationFailed {
		return create(map[string]string{PolicySetting: "compact"})
	}
	return err
}
