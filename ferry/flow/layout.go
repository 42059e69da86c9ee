package flow

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/internal/topicname"
)

// idleCheck is how long a partition with nothing to flush trusts a look at its topics.
const idleCheck = 5 * time.Second

// A layout is the topics as a tenure found them. Its state holds for no others.
type layout struct {
	partitions int

	// The topics' ids, which are zero before Kafka 2.8.
	inputs    [][16]byte
	snapshots [16]byte

	snapshotTopic *kafkax.Topic
}

var errTopicChanged = errors.New("it was deleted, or created again")

// checkLayout fails if an input has gained partitions, or if it or the snapshot
// topic is no longer the same. The next recovery decides about the latter.
func (t *tenure[S]) checkLayout(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, t.cfg.FlushTimeout)
	defer cancel()
	t.checked = time.Now()
	// The client would ask every broker and seed in turn, and keep a connection to each.
	seen, err := t.lookAtTopics(ctx, t.writer.Coordinator())
	if err != nil {
		seen, err = t.lookAtTopics(ctx, t.writer.Client())
	}
	if err != nil {
		return kafkaError("describe the topics", err)
	}
	return t.compareLayout(seen)
}

// A topicsSeen is a broker's description of the inputs and the snapshot topic.
type topicsSeen struct {
	asked  time.Time
	topics []kmsg.MetadataResponseTopic
}

func (f *Flow) layoutNames() []string { return append(slices.Clip(f.inputs), f.cfg.SnapshotTopic) }

func (f *Flow) lookAtTopics(ctx context.Context, broker kmsg.Requestor) (*topicsSeen, error) {
	asked, req := time.Now(), kmsg.NewPtrMetadataRequest() // a request of one's own passes the client's cache
	for _, name := range f.layoutNames() {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	resp, err := req.RequestWith(ctx, broker)
	if err != nil {
		return nil, err
	}
	return &topicsSeen{asked, resp.Topics}, nil
}

func (t *tenure[S]) compareLayout(seen *topicsSeen) error {
	was := t.writer.input
	ids := append(slices.Clip(was.inputs), was.snapshots)
	for i, name := range t.layoutNames() {
		at := slices.IndexFunc(seen.topics, func(topic kmsg.MetadataResponseTopic) bool { return topic.Topic != nil && *topic.Topic == name })
		if at < 0 {
			return fmt.Errorf("topic %q: the broker's answer leaves it out", name)
		}
		switch now := seen.topics[at]; {
		case now.ErrorCode == kerr.UnknownTopicOrPartition.Code,
			now.ErrorCode == 0 && remade(topicname.FormatID(ids[i]), topicname.FormatID(now.TopicID)):
			return fmt.Errorf("topic %q: %w", name, errTopicChanged)
		case now.ErrorCode != 0:
			return kafkaError(fmt.Sprintf("topic %q", name), kerr.ErrorForCode(now.ErrorCode))
		case i < len(t.inputs) && len(now.Partitions) > was.partitions:
			return final(errKeysMoved(name, was.partitions, len(now.Partitions)))
		}
	}
	return nil
}

// offsets returns a checkpoint's offset for each input.
func (f *Flow) offsets(c checkpoint) []int64 {
	offsets := make([]int64, len(f.inputs))
	for i, topic := range f.inputs {
		p, _ := c.position(topic)
		offsets[i] = p.Offset
	}
	return offsets
}
