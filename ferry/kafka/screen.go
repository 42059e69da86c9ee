package kafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
)

const topicInfoAge = 30 * time.Second

// refuses says why the topic will not take m, or returns nil.
func refuses(t *kafkax.Topic, m *ferry.Message) error {
	var reason error
	switch size := kafkax.Size(m); {
	case t.Unavailable != nil:
		return t.Unavailable
	case size > t.Limit && t.Settings == nil:
		reason = fmt.Errorf("%w: it needs %d bytes, and without the right DescribeConfigs the topic's %s is taken to be %d", ferry.ErrTooLarge, size, kafkax.LimitSetting, t.Limit)
	case size > t.Limit:
		reason = fmt.Errorf("%w: it needs %d bytes, and the topic's %s is %d", ferry.ErrTooLarge, size, kafkax.LimitSetting, t.Limit)
	case m.Key == nil && t.Compacted:
		reason = errors.New("it has no key, and the topic is compacted")
	default:
		return nil
	}
	return &Error{Kind: ferry.ErrPoison, Op: fmt.Sprintf("record for topic %q", t.Name), Err: reason}
}

// A topicCache remembers topics for a while, so that screening a batch
// usually costs no request.
type topicCache struct {
	admin *kgo.Client

	mu    sync.Mutex
	known map[string]*kafkax.Topic
}

func newTopicCache(admin *kgo.Client) *topicCache {
	return &topicCache{admin: admin, known: map[string]*kafkax.Topic{}}
}

// get returns what is known of a topic, and asks if that dates from before since.
func (c *topicCache) get(ctx context.Context, topic string, since time.Time) (*kafkax.Topic, error) {
	c.mu.Lock()
	info := c.known[topic]
	c.mu.Unlock()
	if info != nil && !info.At.Before(since) {
		return info, nil
	}
	return c.refresh(ctx, topic)
}

func (c *topicCache) refresh(ctx context.Context, topic string) (*kafkax.Topic, error) {
	info, err := describeTopic(ctx, c.admin, topic, kafkax.MayCreate(c.admin))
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
func (c *topicCache) screen(ctx context.Context, msgs []ferry.Message) (refusals []ferry.Refusal, topics map[string]*kafkax.Topic, err error) {
	start := time.Now()
	topics = map[string]*kafkax.Topic{}
	for i := 0; i < len(msgs); i++ {
		m := &msgs[i]
		info := topics[m.Topic]
		if info == nil {
			if info, err = c.get(ctx, m.Topic, start.Add(-topicInfoAge)); err != nil {
				return nil, nil, err
			}
			topics[m.Topic] = info
		}
		refusal := refuses(info, m)
		if refusal != nil && info.At.Before(start) {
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

// describeTopic is [kafkax.Describe] with errors of type [*Error].
func describeTopic(ctx context.Context, admin *kgo.Client, topic string, create bool) (*kafkax.Topic, error) {
	op := fmt.Sprintf("topic %q", topic)
	info, err := kafkax.Describe(ctx, admin, topic, create)
	if err != nil {
		return nil, fail(op, err)
	}
	if info.Unavailable != nil {
		info.Unavailable = &Error{Kind: ferry.ErrFatal, Op: op, Err: info.Unavailable}
	}
	return info, nil
}
