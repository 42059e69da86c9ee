package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
)

// refuses says why the topic will not take m, or returns nil.
func refuses(t *kafkax.Topic, m *ferry.Message) error {
	var reason error
	switch size := kafkax.Size(m); {
	case t.Unavailable != nil:
		return t.Unavailable
	case size > t.Limit && t.Settings[kafkax.LimitSetting] == "":
		reason = fmt.Errorf("%w: it needs %d bytes, and the topic's %s is taken to be %d: %w", ferry.ErrTooLarge, size, kafkax.LimitSetting, t.Limit, whyUnknown(t))
	case size > t.Limit:
		reason = fmt.Errorf("%w: it needs %d bytes, and the topic's %s is %d", ferry.ErrTooLarge, size, kafkax.LimitSetting, t.Limit)
	case m.Key == nil && t.Compacted:
		reason = errors.New("it has no key, and the topic is compacted")
	default:
		return nil
	}
	return &Error{Kind: ferry.ErrPoison, Op: fmt.Sprintf("record for topic %q", t.Name), Err: reason}
}

// whyUnknown says why one of a topic's settings is unknown.
func whyUnknown(t *kafkax.Topic) error {
	return cmp.Or(t.NoSettings, errors.New("the cluster leaves it out of the topic's settings"))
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
