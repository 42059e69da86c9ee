package kafka

import (
	"context"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/member"
)

// A topicIdentity tells a topic from others that had its name.
type topicIdentity struct {
	// home is a hash of the cluster's id and the topic's name. Offsets that were
	// mirrored from another home have another topic's id, and are still good.
	home uint32

	id [16]byte // zero before Kafka 2.8

	// partitions is how many the topic had when the group first read it.
	partitions int32

	// remade is set if the group is known to have read an earlier topic here.
	remade bool
}

// replaces reports whether t was made after earlier was deleted.
func (t topicIdentity) replaces(earlier topicIdentity) bool {
	return t.home == earlier.home && t.id != earlier.id && t.id != [16]byte{} && earlier.id != [16]byte{}
}

// isNewerThanGroup reports whether a partition was made after the group began to
// read, so that the start of a new group does not apply to it.
func (t topicIdentity) isNewerThanGroup(partition int32) bool {
	return t.remade || 0 < t.partitions && t.partitions <= partition
}

// A stamp is an identity as the metadata of a committed offset. Its fields are
// the version, the home, the id, the partitions and whether the topic is remade.
const (
	stampPrefix = "ferry-consumer/"
	stampFormat = stampPrefix + "1 %08x %s %d %t"
)

func (t topicIdentity) stamp() string {
	return fmt.Sprintf(stampFormat, t.home, hex.EncodeToString(t.id[:]), t.partitions, t.remade)
}

// parseStamp returns the zero identity for what another program committed.
func parseStamp(metadata string) (t topicIdentity, err error) {
	var version int
	if _, err := fmt.Sscanf(metadata, stampPrefix+"%d", &version); err == nil && version > 1 {
		return t, fmt.Errorf("its metadata has version %d: %w", version, ferry.ErrNewerFormat)
	}
	var id string
	if _, err := fmt.Sscanf(metadata, stampFormat, &t.home, &id, &t.partitions, &t.remade); err != nil || len(id) != 2*len(t.id) {
		return topicIdentity{}, nil
	}
	if _, err := hex.Decode(t.id[:], []byte(id)); err != nil {
		return topicIdentity{}, nil
	}
	return t, nil
}

// topicIdentities are what a Consumer has learnt of its topics, in all its runs.
type topicIdentities struct {
	mu     sync.Mutex
	byName map[string]topicIdentity
}

func (ids *topicIdentities) get(topic string) topicIdentity {
	ids.mu.Lock()
	defer ids.mu.Unlock()
	return ids.byName[topic]
}

// see notes what a broker says, and reports whether it is another topic than before.
func (ids *topicIdentities) see(topic string, now topicIdentity) (changed bool) {
	ids.mu.Lock()
	defer ids.mu.Unlock()
	before, known := ids.byName[topic]
	if known && (before.id == now.id || now.id == [16]byte{}) {
		return false
	}
	if ids.byName == nil {
		ids.byName = map[string]topicIdentity{}
	}
	now.remade = now.replaces(before)
	ids.byName[topic] = now
	return known
}

// learn notes what one of the group's offsets says of the topic's past.
func (ids *topicIdentities) learn(topic string, stamped topicIdentity) {
	ids.mu.Lock()
	defer ids.mu.Unlock()
	t, known := ids.byName[topic]
	switch {
	case !known:
		return
	case t.replaces(stamped):
		t.remade = true
	case t.home == stamped.home && t.id == stamped.id:
		t.remade, t.partitions = t.remade || stamped.remade, min(t.partitions, stamped.partitions)
	}
	ids.byName[topic] = t
}

// identify asks a broker about the topics, and reports whether one of them is
// another than before.
func (c *Consumer) identify(ctx context.Context, client *kgo.Client) (changed bool, failure error) {
	req := kmsg.NewPtrMetadataRequest()
	for _, topic := range c.topics {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	resp, err := req.RequestWith(ctx, client)
	if err != nil {
		return false, &Error{Kind: member.Kind(err), Op: "describe the topics", Err: err}
	}
	cluster := ""
	if resp.ClusterID != nil {
		cluster = *resp.ClusterID
	}
	for _, t := range resp.Topics {
		switch err := kerr.ErrorForCode(t.ErrorCode); {
		case t.Topic == nil:
		case t.ErrorCode == kerr.UnknownTopicOrPartition.Code:
			failure = topicFailure(*t.Topic, fmt.Errorf("%w: %w", member.ErrNoTopic, err))
		case err != nil:
			failure = topicFailure(*t.Topic, err)
		case c.identities.see(*t.Topic, topicIdentity{
			home: crc32.ChecksumIEEE([]byte(cluster + "/" + *t.Topic)), id: t.TopicID, partitions: int32(len(t.Partitions)),
		}):
			changed = true
			c.warn(&Error{Kind: ferry.ErrRetriable, Op: fmt.Sprintf("read topic %q", *t.Topic),
				Err: fmt.Errorf("another topic has taken its name, and is read from now on: %w", kerr.UnknownTopicID)})
		}
	}
	return changed, failure
}

func topicFailure(topic string, err error) *Error {
	return &Error{Kind: member.Kind(err), Op: fmt.Sprintf("topic %q", topic), Err: err}
}
