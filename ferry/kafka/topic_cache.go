package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
)

const topicInfoAge = 30 * time.Second

// A topicCache remembers topics for a while, so that screening a batch
// usually costs no request.
type topicCache struct {
	admin   *kgo.Client
	allAcks bool
	grew    func(GrowthInfo)

	// recreated is told of a name that has passed to another topic.
	recreated func(topic string, receipts bool)

	mu        sync.Mutex
	known     map[string]*knownTopic
	forgotten time.Time // what was learnt before it is asked again
}

// A knownTopic is the latest description of a topic, with what earlier ones add.
type knownTopic struct {
	info    *kafkax.Topic
	sick    []kafkax.Sickness // by its metadata
	refused []refusal

	// The most partitions that the topic with this id has had. A broker that lags may report fewer.
	id         [16]byte
	partitions int
	receipts   bool // their partitions go by lane, not by key
}

// names returns the topics that have been in use.
func (c *topicCache) names() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.known))
}

// get returns what is known of a topic, and asks if that dates from before since.
func (c *topicCache) get(ctx context.Context, topic string, since time.Time) (*kafkax.Topic, error) {
	c.mu.Lock()
	if k := c.known[topic]; k != nil && !k.info.At.Before(since) && k.info.At.After(c.forgotten) {
		defer c.mu.Unlock()
		return k.info, nil
	}
	c.mu.Unlock()
	return c.refresh(ctx, topic)
}

func (c *topicCache) refresh(ctx context.Context, topic string) (*kafkax.Topic, error) {
	info, err := describeTopic(ctx, c.admin, topic, kafkax.MayCreate(c.admin))
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	k := c.known[topic]
	if k != nil {
		keepSettings(info, k.info)
	}
	switch {
	case k != nil && info.At.Before(k.info.At):
		return info, nil
	case info.Unavailable != nil: // there is no end to such names, and each use asks again anyway
		delete(c.known, topic)
		return info, nil
	case k == nil:
		k = new(knownTopic)
		c.known[topic] = k
	}
	if n := len(info.Partitions); n > 0 && (info.ID != k.id || n > k.partitions) {
		if info.ID == k.id && k.partitions > 0 && !k.receipts {
			c.grew(GrowthInfo{topic, k.partitions, n})
		}
		if info.ID != k.id && k.partitions > 0 {
			k.sick, k.refused = nil, nil // they were the other topic's
			c.recreated(topic, k.receipts)
		}
		k.id, k.partitions = info.ID, n
	}
	sick := info.Sicknesses(c.allAcks)
	for i, s := range sick {
		if j := slices.IndexFunc(k.sick, s.SamePartition); j >= 0 && s.Seen.Sub(k.sick[j].Seen) < sameSickness {
			sick[i].Since = k.sick[j].Since
		}
	}
	k.info, k.sick = info, sick
	k.refused = slices.DeleteFunc(k.refused, func(r refusal) bool { return r.over(info) })
	return info, nil
}

// keepSettings bridges a passing failure of a cluster that has told a topic's
// settings before. With the default limit it would blame an event that fits.
func keepSettings(now, before *kafkax.Topic) {
	if now.NoSettings != nil && !errors.Is(now.NoSettings, kafkax.ErrMayNotDescribe) && before.NoSettings == nil && now.ID == before.ID {
		now.Settings, now.NoSettings, now.Limit, now.Compacted = before.Settings, nil, before.Limit, before.Compacted
	}
}

// markReceipts says that a known topic holds receipts.
func (c *topicCache) markReceipts(topic string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if k := c.known[topic]; k != nil {
		k.receipts = true
	}
}

// forget has every topic described again, after a failure that a changed topic could explain.
func (c *topicCache) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.forgotten = time.Now()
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
