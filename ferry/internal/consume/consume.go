// Package consume is what kafka.Consumer and flow.Flow share as members of a
// consumer group.
package consume

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
)

// CheckGroup refuses a group's name that Kafka cannot take.
func CheckGroup(name string) error {
	if name == "" || len(name) > 255 || !utf8.ValidString(name) {
		return fmt.Errorf("%w group %.60q: use 1 to 255 bytes of UTF-8", ferry.ErrInvalid, name)
	}
	return nil
}

// Options returns the options of a member of group: defaults, the user's, and
// then own, which have the last word.
func Options(cluster kafkax.Cluster, group string, user []kgo.GroupOpt, own ...kgo.Opt) []kgo.Opt {
	cluster.Options = slices.Concat([]kgo.Opt{
		// A resumed partition waits for the fetch in flight.
		kgo.FetchMaxWait(500 * time.Millisecond),
		kgo.AutoCommitInterval(time.Second),
	}, cluster.Options)
	for _, opt := range user {
		cluster.Options = append(cluster.Options, opt)
	}
	return cluster.ClientOptions(append(own, kgo.ConsumerGroup(group))...)
}

// Patience is how long a member that gives partitions up waits for the brokers.
const Patience = 5 * time.Second

// Join starts a member's client. Calling leave revokes its partitions and closes
// it, and gives up on brokers that do not answer.
func Join(opts []kgo.Opt) (client *kgo.Client, leave func(), err error) {
	ctx, giveUp := context.WithCancel(context.Background())
	if client, err = kgo.NewClient(append(opts, kgo.WithContext(ctx))...); err != nil {
		giveUp()
		return nil, nil, err
	}
	return client, func() {
		defer giveUp()
		defer time.AfterFunc(Patience, giveUp).Stop()
		client.CloseAllowingRebalance()
	}, nil
}

// A Topic is what a reader needs to know of one.
type Topic struct {
	ID         [16]byte // zero before Kafka 2.8
	Partitions int
}

// ErrNoTopic reports a topic that does not exist.
var ErrNoTopic = errors.New("it does not exist")

// Describe asks a broker about a topic, and never creates it.
func Describe(ctx context.Context, client *kgo.Client, name string) (Topic, error) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &name}}
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return Topic{}, err
	}
	if len(resp.Topics) != 1 || resp.Topics[0].ErrorCode == kerr.UnknownTopicOrPartition.Code {
		return Topic{}, fmt.Errorf("%w: %w", ErrNoTopic, kerr.UnknownTopicOrPartition)
	}
	t := resp.Topics[0]
	return Topic{t.TopicID, len(t.Partitions)}, kerr.ErrorForCode(t.ErrorCode)
}

// Kind is kafkax.Kind for a member, to which a missing topic and a refusal of
// its group settings are fatal too.
func Kind(err error) error {
	for _, fatal := range [...]error{
		ErrNoTopic, kerr.InvalidGroupID, kerr.InvalidSessionTimeout, kerr.InconsistentGroupProtocol, kerr.FencedInstanceID,
	} {
		if errors.Is(err, fatal) {
			return ferry.ErrFatal
		}
	}
	return kafkax.Kind(err)
}

// Gap returns an error if Kafka deleted records between next, the offset that
// the reader expects, and those that it fetched. The client says nothing then.
func Gap(p kgo.FetchPartition, next int64) error {
	if next < 0 || len(p.Records) == 0 || p.LogStartOffset <= next {
		return nil
	}
	return fmt.Errorf("offsets %d to %d were deleted before they were read: %w", next, p.LogStartOffset-1, kerr.OffsetOutOfRange)
}
