package kafka

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/ferry/internal/member"
	"github.com/ferry-outbox/ferry-go/ferry/internal/producer"
	"github.com/ferry-outbox/ferry-go/ferry/internal/txn"
	"github.com/ferry-outbox/ferry-go/internal/topicname"
)

// redriveTimeout is a transaction's, and so the longest that a killed run holds readers up.
const redriveTimeout = 20 * time.Second

// RedriveConfig tunes [RedriveTopic].
type RedriveConfig struct {
	// To is the topic that gets the records, placed by key. Empty means the
	// topic and partition that each came from, where every group sees it again.
	To string

	// Leave has offsets, by partition of the dead-letter topic, of records to
	// pass over for good.
	Leave map[int32][]int64

	// Progress, if set, is called after each transaction.
	Progress func(RedriveResult)
}

// A RedriveResult says what one call of [RedriveTopic] has committed.
type RedriveResult struct {
	// Sent counts the records that were sent back, and Left those that were
	// passed over: the ones in Leave, and any that the group did not put there.
	Sent, Left int

	// More means that the call only finished an interrupted one, and that the
	// topic has gained records since that began.
	More bool
}

// RedriveTopic sends back the records that a consumer's or a flow's group has put
// in a dead-letter topic, and that no earlier call has sent. It stops at the end
// that the topic had when it began, so a record that fails again waits for
// another call. A call after an interrupted one stops where that would have.
//
// Readers of committed records get each once, however a call ends. Its progress
// is in the topic "<topic>-redriven", which it creates. A record that cannot be
// sent ends the call with an error that names it.
func RedriveTopic(ctx context.Context, cluster Cluster, group, topic string, cfg RedriveConfig) (RedriveResult, error) {
	w := writer{receipts: topic + "-redriven", id: "ferry-redrive/" + topic + "/" + group}
	err := cmp.Or(member.CheckGroup(group), topicname.Check(topic), topicname.Check(w.receipts), topicname.Check(cmp.Or(cfg.To, topic)))
	if cfg.To == topic || cfg.To == w.receipts {
		err = cmp.Or(err, errors.New("the records must go to another topic"))
	}
	if err != nil {
		return RedriveResult{}, fmt.Errorf("kafka: %w redrive: %w", ferry.ErrInvalid, err)
	}
	b, err := newBase(cluster, Config{})
	if err != nil {
		return RedriveResult{}, err
	}
	defer b.close()
	r := &redrive{RedriveConfig: cfg, base: b, writer: w, group: group, topic: topic}
	for _, reader := range []*logReader{&r.letters, &r.originals} {
		if *reader, err = cluster.newLogReader(); err != nil {
			return RedriveResult{}, err
		}
		defer reader.Close()
	}
	r.producer, err = producer.New(producer.Config{
		Cluster: kafkax.Cluster(cluster), ID: w.id, TransactionTimeout: redriveTimeout, AllManual: true, Logger: b.cfg.Logger,
	}, kgo.WithCompressor(&r.squeeze))
	if err != nil {
		return RedriveResult{}, fail("make a client", err)
	}
	defer r.producer.Close()
	if err = r.start(ctx); err == nil {
		err = r.run(ctx)
	}
	return r.result, err
}

// A redrive commits each batch of records with a receipt, whose token is its progress.
type redrive struct {
	RedriveConfig
	base               *base
	writer             writer
	group, topic       string
	letters, originals logReader
	producer           *producer.Producer
	squeeze            squeezer

	progress redriveProgress
	result   RedriveResult

	// What the next transaction holds.
	batch      []*kgo.Record
	size, left int
}

type redriveProgress struct {
	// TopicID tells the dead-letter topic from a later one of its name.
	TopicID    string            `json:"topic_id"`
	Partitions map[int32]stretch `json:"partitions"`
}

// start fences any earlier run, and then finds out what is left to do.
func (r *redrive) start(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 3*redriveTimeout) // reading the receipt may wait for another group's killed run
	defer cancel()
	if err := r.base.ping(ctx); err != nil {
		return err
	}
	topic, err := member.Describe(ctx, r.base.admin, r.topic)
	if err != nil {
		return topicFailure(r.topic, err)
	}
	if err := r.ensureReceipts(ctx); err != nil {
		return err
	}
	kafkax.WarnOfRelease(ctx, r.base.admin, r.base.cfg.Logger)
	if err := r.producer.Start(ctx); err != nil {
		return failID("connect", r.writer.id, err)
	}
	var saved redriveProgress
	token, err := r.base.findReceipt(ctx, r.writer, 0)
	if err == nil && token != "" {
		err = json.Unmarshal([]byte(token), &saved)
	}
	if err != nil {
		return fail(fmt.Sprintf("read the progress from topic %q", r.writer.receipts), err)
	}
	r.progress.TopicID = hex.EncodeToString(topic.ID[:])
	if r.progress.Partitions, err = r.letters.bounds(ctx, r.topic); err != nil || saved.TopicID != r.progress.TopicID {
		return err
	}

	interrupted := false
	for partition, now := range r.progress.Partitions {
		was := saved.Partitions[partition]
		interrupted = interrupted || max(now.Next, was.Next) < min(now.End, was.End) // retention may have taken the rest
	}
	for partition, now := range r.progress.Partitions {
		was := saved.Partitions[partition]
		if now.Next = max(now.Next, was.Next); interrupted && now.End > was.End {
			now.End, r.result.More = was.End, true
		}
		r.progress.Partitions[partition] = now
	}
	return nil
}

// ensureReceipts uses a compacted topic and not a group's offsets, which Kafka
// drops after a week. The next run would then send everything again.
func (r *redrive) ensureReceipts(ctx context.Context) error {
	var info *kafkax.Topic
	err := kafkax.CreateCompacted(16<<20, func(settings map[string]string) (err error) {
		info, _, err = ensureTopic(ctx, r.base.admin, r.writer.receipts, TopicConfig{Partitions: 1, Settings: settings})
		return err
	})
	if err != nil {
		return err
	}
	return checkReceipts(info, ferry.Meta{Lanes: 1})
}

func (r *redrive) run(ctx context.Context) error {
	for _, partition := range slices.Sorted(maps.Keys(r.progress.Partitions)) {
		todo := r.progress.Partitions[partition]
		if todo.Next >= todo.End {
			continue
		}
		for letter, err := range r.letters.read(ctx, r.topic, partition, todo) {
			if err == nil {
				err = r.add(ctx, letter)
			}
			if err != nil {
				return err
			}
		}
		if err := r.commit(ctx, partition, todo.End); err != nil {
			return err
		}
	}
	return nil
}

// add puts a letter's original in the batch. A batch is never over a topic's
// size limit, unless it is one record that was compressed to fit.
func (r *redrive) add(ctx context.Context, letter *kgo.Record) error {
	blame := func(err error) error {
		return fmt.Errorf("%w (the record at %d:%d of topic %q)", err, letter.Partition, letter.Offset, r.topic)
	}
	o, to, err := r.restore(ctx, letter)
	if err != nil {
		return errors.Join(blame(err), r.commit(ctx, letter.Partition, letter.Offset))
	}
	if o == nil {
		r.left++
		return nil
	}
	size := kafkax.Size(&o.Message)
	if r.size+size > min(to.Limit, kafkax.DefaultLimit) && len(r.batch) > 0 {
		if err := r.commit(ctx, letter.Partition, letter.Offset); err != nil {
			return err
		}
	}
	record := kafkax.Records([]ferry.Message{o.Message})[0]
	if record.Partition = o.Partition; r.To != "" || int(o.Partition) >= len(to.Partitions) {
		record.Partition = int32(kgo.StickyKeyPartitioner(nil).ForTopic(to.Name).Partition(record, len(to.Partitions)))
	}
	r.batch, r.size = append(r.batch, record), r.size+size
	if size <= to.Limit {
		return nil
	}
	r.squeeze.on.Store(true)
	defer r.squeeze.on.Store(false)
	if err = r.commit(ctx, letter.Partition, letter.Offset+1); errors.Is(err, ferry.ErrPoison) {
		return blame(err)
	}
	return err
}

// restore returns what a letter is a copy of and where that goes, or nil to leave it.
func (r *redrive) restore(ctx context.Context, letter *kgo.Record) (*member.Original, *kafkax.Topic, error) {
	refuse := func(why error) (*member.Original, *kafkax.Topic, error) {
		return nil, nil, &Error{Kind: ferry.ErrPoison, Op: "redrive", Err: why}
	}
	if slices.Contains(r.Leave[letter.Partition], letter.Offset) {
		return nil, nil, nil
	}
	o, err := member.ReadDeadLetter(r.group, letter)
	if o == nil && err == nil {
		return nil, nil, nil
	}
	if err == nil {
		err = topicname.Check(o.Topic)
	}
	if err != nil {
		return refuse(err)
	}
	if o.Omitted != "" {
		whole, err := r.originals.first(ctx, o.Topic, o.Partition, o.Offset, o.Offset)
		if err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
			return nil, nil, err
		}
		if whole == nil || !o.Complete(whole) {
			return refuse(fmt.Errorf("the copy lacks its %.40s, and topic %q no longer has the original", o.Omitted, o.Topic))
		}
	}

	o.Topic = cmp.Or(r.To, o.Topic)
	to, err := r.base.topics.get(ctx, o.Topic, time.Now().Add(-topicInfoAge))
	switch {
	case err != nil:
		return nil, nil, err
	case to.Unavailable != nil:
		return nil, nil, to.Unavailable
	case len(to.Partitions) == 0:
		return nil, nil, fail(fmt.Sprintf("topic %q", to.Name), kerr.LeaderNotAvailable)
	case to.Compacted && o.Key == nil:
		return refuse(fmt.Errorf("it has no key, and topic %q is compacted", to.Name))
	case to.Compacted && r.To == "":
		return refuse(fmt.Errorf("topic %q is compacted, so this old value would replace its key's newer ones; to allow that, name the topic as the destination", to.Name))
	}
	unlimited := *to // add keeps to the limit, which the client would apply before it compresses
	unlimited.Limit = math.MaxInt32
	if err := r.producer.Learn(&unlimited); err != nil {
		return nil, nil, fail(fmt.Sprintf("topic %q", to.Name), err)
	}
	return o, to, nil
}

// commit sends the batch, with a receipt which says that the partition goes on at next.
func (r *redrive) commit(ctx context.Context, partition int32, next int64) error {
	ctx, cancel := context.WithTimeout(ctx, redriveTimeout)
	defer cancel()
	r.progress.Partitions[partition] = stretch{next, r.progress.Partitions[partition].End}
	token, err := json.Marshal(r.progress)
	if err != nil {
		return err
	}
	outcome, err := r.producer.Transact(ctx, append(r.batch, r.writer.receipt(0, string(token))), len(r.batch), nil)
	if outcome == txn.Committed {
		r.result.Sent += len(r.batch)
		r.result.Left += r.left
		if r.batch, r.size, r.left = nil, 0, 0; r.Progress != nil {
			r.Progress(r.result)
		}
	}
	switch {
	case outcome == txn.Unknown:
		return failID("send", r.writer.id, err).unsure()
	case err != nil:
		return failID("send", r.writer.id, err)
	}
	return nil
}

// A squeezer compresses only while it is on.
type squeezer struct{ on atomic.Bool }

// Compress implements [kgo.Compressor].
func (s *squeezer) Compress(dst *bytes.Buffer, src []byte, flags ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	if s.on.Load() {
		if zstd, err := kgo.DefaultCompressor(kgo.ZstdCompression(), kgo.GzipCompression()); err == nil {
			return zstd.Compress(dst, src, flags...)
		}
	}
	return src, kgo.CodecNone
}
