package kafkax

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// AdminTimeout bounds a request that carries no events.
const AdminTimeout = 15 * time.Second

const (
	// DefaultLimit is Kafka's default message.max.bytes. It is assumed for a
	// topic whose settings may not be read.
	DefaultLimit = 1_048_588

	// LimitSetting names a topic's size limit.
	LimitSetting = "max.message.bytes"

	// PolicySetting says whether a topic's records are compacted, or expire.
	PolicySetting = "cleanup.policy"
)

// A Topic is what a writer needs to know of one.
type Topic struct {
	Name string
	At   time.Time // when the cluster was asked

	// Unavailable says why nothing can be written to the topic, or is nil.
	// It wraps the broker's error code.
	Unavailable error

	ID         [16]byte // zero before Kafka 2.8
	Partitions []kmsg.MetadataResponseTopicPartition
	Settings   map[string]string // one that is missing is unknown
	NoSettings error             // why all are, or nil
	Limit      int
	Compacted  bool

	rights int32
}

// May reports false only if the broker has said that the right is missing.
func (t *Topic) May(op kmsg.ACLOperation) bool {
	return t.rights <= 0 || t.rights&(1<<op) != 0
}

// Metadata asks a broker about a topic, past the client's cache. With create, a
// broker that creates topics by itself may do so.
func Metadata(ctx context.Context, client *kgo.Client, name string, create bool) (kmsg.MetadataResponseTopic, error) {
	ctx, cancel := context.WithTimeout(ctx, AdminTimeout)
	defer cancel()
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &name}}
	req.AllowAutoTopicCreation, req.IncludeTopicAuthorizedOperations = create, true
	resp, err := req.RequestWith(ctx, client)
	if err == nil && len(resp.Topics) != 1 {
		err = fmt.Errorf("the broker described %d topics", len(resp.Topics))
	}
	if err != nil {
		return kmsg.MetadataResponseTopic{}, err
	}
	return resp.Topics[0], nil
}

// Describe reads a topic's [Metadata] and its settings.
func Describe(ctx context.Context, client *kgo.Client, name string, create bool) (*Topic, error) {
	ctx, cancel := context.WithTimeout(ctx, AdminTimeout)
	defer cancel()
	t := &Topic{Name: name, At: time.Now(), Limit: DefaultLimit}
	unavailable := func(reason string, code *kerr.Error) (*Topic, error) {
		t.Unavailable = fmt.Errorf("%s: %w", reason, code)
		return t, nil
	}
	meta, err := Metadata(ctx, client, name, create)
	if err != nil {
		return nil, err
	}
	t.ID, t.Partitions, t.rights = meta.TopicID, meta.Partitions, meta.AuthorizedOperations
	switch code := kerr.TypedErrorForCode(meta.ErrorCode); {
	case code == kerr.UnknownTopicOrPartition:
		return unavailable("it does not exist", code)
	case code == kerr.InvalidTopicException:
		return unavailable("Kafka does not allow the name", code)
	case meta.IsInternal:
		return unavailable("it is Kafka's own", kerr.InvalidTopicException)
	case code == kerr.TopicAuthorizationFailed || code == nil && !t.May(kmsg.ACLOperationWrite):
		return unavailable("the right Write on it is missing", kerr.TopicAuthorizationFailed)
	case code != nil:
		return nil, code
	}

	if err := t.readSettings(ctx, client); err != nil {
		return nil, err
	}
	if limit, err := strconv.Atoi(t.Settings[LimitSetting]); err == nil {
		t.Limit = limit
	}
	t.Compacted = slices.Contains(strings.Split(strings.ReplaceAll(t.Settings[PolicySetting], " ", ""), ","), "compact")
	return t, nil
}

// MayCreate reports whether the user's options let brokers create topics.
func MayCreate(client *kgo.Client) bool {
	create, _ := client.OptValue(kgo.AllowAutoTopicCreation).(bool)
	return create
}
