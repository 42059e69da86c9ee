// Package member is the one member of a consumer group, under kafka.Consumer and
// flow.Flow.
package member

import (
	"context"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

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

// FlowMark is the metadata of the offsets that a flow commits. They only show its
// progress, so tools must not take them for a consumer's.
const FlowMark = "ferry-flow/1"

// A Topic is what a reader needs to know of one.
type Topic struct {
	ID         [16]byte // zero before Kafka 2.8
	Partitions int
}

// ErrNoTopic reports a topic that does not exist.
var ErrNoTopic = errors.New("it does not exist")

// Describe asks a broker about a topic, and never creates it.
func Describe(ctx context.Context, client *kgo.Client, name string) (Topic, error) {
	t, err := kafkax.Metadata(ctx, client, name, false)
	if err != nil {
		return Topic{}, err
	}
	if t.ErrorCode == kerr.UnknownTopicOrPartition.Code {
		return Topic{}, fmt.Errorf("%w: %w", ErrNoTopic, kerr.UnknownTopicOrPartition)
	}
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
