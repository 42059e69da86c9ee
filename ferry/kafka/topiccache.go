package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
)

const (
	topicInfoAge = 30 * time.Second

	// defaultTopicLimit is Kafka's default message.max.bytes. It is assumed
	// for a topic whose configuration may not be read.
	defaultTopicLimit = 1_048_588

	limitSetting = "max.message.bytes"
)

// topicInfo is what decides whether a topic takes a record.
type topicInfo struct {
	name string
	at   time.Time

	// unavailable matches ferry.ErrTopicUnavailable, or is nil.
	unavailable error

	id         [16]byte
	partitions []kmsg.MetadataResponseTopicPartition
	rights     int32
	settings   map[string]string // nil without the right to read them
	limit      int
	compacted  bool
}

// may reports false only if the broker has said that the right is missing.
func (t *topicInfo) may(op kmsg.ACLOperation) bool {
	return t.rights <= 0 || t.rights&(1<<op) != 0
}

// refuses says why the topic will not take m, or returns nil.
func (t *topicInfo) refuses(m *ferry.Message) error {
	var reason error
	switch size := kafkax.Size(m); {
	case t.unavailable != nil:
		return t.unavailable
	case size > t.limit && t.settings == nil:
		reason = fmt.Errorf("%w: it needs %d bytes, and without the right DescribeConfigs the topic's %s is taken to be %d", ferry.ErrTooLarge, size, limitSetting, t.limit)
	case size > t.limit:
		reason = fmt.Errorf("%w: it needs %d bytes, and the topic's %s is %d", ferry.ErrTooLarge, size, limitSetting, t.limit)
	case m.Key == nil && t.compacted:
		reason = errors.New("it has no key, and the topic is compacted")
	default:
		return nil
	}
	return &Error{Kind: ferry.ErrPoison, Op: fmt.Sprintf("record for topic %q", t.name), Err: reason}
}

// A topicCache remembers topics for a while, so that screening a batch
// usually costs no request.
type topicCache struct {
	admin *kgo.Client

	mu    sync.Mutex
	known map[string]*topicInfo
}

func newTopicCache(admin *kgo.Client) *topicCache {
	return &topicCache{admin: admin, known: map[string]*topicInfo{}}
}

// get returns what is known of a topic, and asks if that dates from before since.
func (c *topicCache) get(ctx context.Context, topic string, since time.Time) (*topicInfo, error) {
	c.mu.Lock()
	info := c.known[topic]
	c.mu.Unlock()
	if info != nil && !info.at.Before(since) {
		return info, nil
	}
	return c.refresh(ctx, topic)
}

func (c *topicCache) refresh(ctx context.Context, topic string) (*topicInfo, error) {
	create, _ := c.admin.OptValue(kgo.AllowAutoTopicCreation).(bool)
	info, err := describeTopic(ctx, c.admin, topic, create)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.known[topic] = info
	return info, nil
}

// forget drops everything, after a failure that a changed topic could explain.
func (c *topicCache) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.known)
}

// screen names the messages that their topics refuse, and returns the topics
// that it consulted. No message is blamed on what was only remembered.
func (c *topicCache) screen(ctx context.Context, msgs []ferry.Message) (refusals []ferry.Refusal, topics map[string]*topicInfo, err error) {
	start := time.Now()
	topics = map[string]*topicInfo{}
	for i := 0; i < len(msgs); i++ {
		m := &msgs[i]
		info := topics[m.Topic]
		if info == nil {
			if info, err = c.get(ctx, m.Topic, start.Add(-topicInfoAge)); err != nil {
				return nil, nil, err
			}
			topics[m.Topic] = info
		}
		refusal := info.refuses(m)
		if refusal != nil && info.at.Before(start) {
			if topics[m.Topic], err = c.get(ctx, m.Topic, start); err != nil {
				return nil, nil, err
			}
			i, refusals = -1, nil // the limit may have fallen as well as risen
		} else if refusal != nil {
			refusals = append(refusals, ferry.Refusal{Index: i, Err: refusal})
		}
	}
	return refusals, topics, nil
}

// describeTopic asks the cluster. With create, a broker that creates topics by
// itself may do so.
func describeTopic(ctx context.Context, admin *kgo.Client, topic string, create bool) (*topicInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	op := fmt.Sprintf("topic %q", topic)
	info := &topicInfo{name: topic, at: time.Now(), limit: defaultTopicLimit}
	unavailable := func(reason string, code *kerr.Error) (*topicInfo, error) {
		info.unavailable = &Error{Kind: ferry.ErrFatal, Op: op, Err: fmt.Errorf("%s: %w", reason, code)}
		return info, nil
	}

	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	req.AllowAutoTopicCreation, req.IncludeTopicAuthorizedOperations = create, true
	resp, err := req.RequestWith(ctx, admin)
	if err == nil && len(resp.Topics) != 1 {
		err = fmt.Errorf("the broker described %d topics", len(resp.Topics))
	}
	if err != nil {
		return nil, fail(op, err)
	}
	t := resp.Topics[0]
	info.id, info.partitions, info.rights = t.TopicID, t.Partitions, t.AuthorizedOperations
	switch code := kerr.TypedErrorForCode(t.ErrorCode); {
	case code == kerr.UnknownTopicOrPartition:
		return unavailable("it does not exist", code)
	case code == kerr.InvalidTopicException:
		return unavailable("Kafka does not allow the name", code)
	case t.IsInternal:
		return unavailable("it is Kafka's own", kerr.InvalidTopicException)
	case code == kerr.TopicAuthorizationFailed || code == nil && !info.may(kmsg.ACLOperationWrite):
		return unavailable("the right Write on it is missing", kerr.TopicAuthorizationFailed)
	case code != nil:
		return nil, fail(op, code)
	}

	configs, err := kadm.NewClient(admin).DescribeTopicConfigs(ctx, topic)
	if info.settings, err = settingsOf(configs, err); err != nil {
		return nil, fail(op, err)
	}
	if limit, err := strconv.Atoi(info.settings[limitSetting]); err == nil {
		info.limit = limit
	}
	info.compacted = slices.Contains(strings.Split(strings.ReplaceAll(info.settings["cleanup.policy"], " ", ""), ","), "compact")
	return info, nil
}

// settingsOf flattens one resource's configuration. It is nil, with no error,
// if the right to read it is missing.
func settingsOf(configs kadm.ResourceConfigs, err error) (map[string]string, error) {
	settings := map[string]string{}
	for _, resource := range configs {
		err = errors.Join(err, resource.Err)
		for _, c := range resource.Configs {
			settings[c.Key] = c.MaybeValue()
		}
	}
	if errors.Is(err, kerr.TopicAuthorizationFailed) || errors.Is(err, kerr.ClusterAuthorizationFailed) {
		return nil, nil
	}
	return settings, err
}
