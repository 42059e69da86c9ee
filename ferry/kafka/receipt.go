package kafka

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/ferry/internal/producer"
)

// A receipt is keyed by the transactional id that wrote it. Its value is a
// version byte and then the batch's token.
const receiptVersion = 1

// barrierKey cannot be a transactional id, which has no control characters.
const barrierKey = "\x00barrier"

// A writer is a transactional id with the topic of its receipts. The store
// records both, so that either may change between deployments.
type writer struct{ receipts, id string }

// String is the stored form: a version, the topic and the id.
func (w writer) String() string {
	if w.id == "" {
		return ""
	}
	return "1/" + w.receipts + "/" + w.id
}

func parseWriter(recorded string) (writer, error) {
	parts := strings.SplitN(recorded, "/", 3)
	if len(parts) != 3 || parts[0] != "1" {
		return writer{}, &Error{Kind: ferry.ErrFatal, Op: fmt.Sprintf("writer %q", recorded), Err: ferry.ErrNewerFormat}
	}
	return writer{receipts: parts[1], id: parts[2]}, nil
}

func (w writer) receipt(lane int32, token string) *kgo.Record {
	return &kgo.Record{Topic: w.receipts, Partition: lane, Key: []byte(w.id), Value: append([]byte{receiptVersion}, token...)}
}

func parseReceipt(value []byte) (token string, err error) {
	switch {
	case len(value) == 0 || value[0] == 0:
		return "", fmt.Errorf("%w receipt %q", ferry.ErrInvalid, value)
	case value[0] > receiptVersion:
		return "", fmt.Errorf("receipt has version %d: %w", value[0], ferry.ErrNewerFormat)
	}
	return string(value[1:]), nil
}

// readReceipt returns the last token that a fenced writer committed, or "".
func (b *base) readReceipt(ctx context.Context, w writer, lane int32, lanes int) (token string, err error) {
	ctx, cancel := context.WithTimeout(ctx, b.cfg.SendTimeout)
	defer cancel()
	gone, err := b.receiptsGone(ctx, w.receipts, lanes)
	if gone {
		b.cfg.Logger.Error("an open batch's receipts topic does not exist; sending the batch again, so its events may repeat",
			"topic", w.receipts, "id", w.id, "lane", lane)
	} else if err == nil {
		ctx, stop := watch(ctx, func(ctx context.Context) error { return b.topics.lastingSickness(ctx, w.receipts, lane) })
		defer stop()
		token, err = b.findReceipt(ctx, w, lane)
		err = cause(ctx, err)
	}
	if err != nil {
		return "", fail(fmt.Sprintf("read the receipt of %q from topic %q", w.id, w.receipts), err)
	}
	return token, nil
}

// receiptsGone reports whether it is certain that the topic does not exist, as
// after a move to another cluster. A broker's metadata may be stale, so it takes
// the controller's word: that it would create the topic.
func (b *base) receiptsGone(ctx context.Context, topic string, lanes int) (bool, error) {
	meta, err := kafkax.Metadata(ctx, b.admin, topic, false)
	code := kerr.ErrorForCode(meta.ErrorCode)
	release := fmt.Sprintf("\"ferry topics ensure %s --partitions %d --config cleanup.policy=compact\" releases the lane, and its open batch may repeat", topic, lanes)
	switch {
	case errors.Is(code, kerr.TopicAuthorizationFailed):
		return false, fmt.Errorf("the rights Read and Write on it are missing; if they are granted and it does not exist, %s: %w", release, code)
	case !errors.Is(code, kerr.UnknownTopicOrPartition):
		return false, err
	}
	err = createTopic(ctx, b.admin, topic, TopicConfig{Partitions: lanes, Settings: map[string]string{kafkax.PolicySetting: "compact"}}, true)
	switch {
	case err == nil:
		return true, nil
	case errors.Is(err, kerr.TopicAlreadyExists):
		return false, fmt.Errorf("it exists, but a broker has not heard of it: %w", code)
	}
	return false, fmt.Errorf("it seems not to exist; if so, %s: %w; the controller did not confirm it: %s", release, code, err.Error())
}

func (b *base) findReceipt(ctx context.Context, w writer, lane int32) (string, error) {
	client, err := b.cluster.newClient(
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.DisableIdempotentWrite(),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.DisableFetchSessions(),
	)
	if err != nil {
		return "", err
	}
	defer client.Close()
	defer context.AfterFunc(ctx, client.Close)()

	// The barrier marks the end of the log. Unlike a high watermark, which a
	// deposed leader could understate, it is acknowledged by all in-sync
	// replicas, and it is a record that a reader is sure to reach.
	barrier := &kgo.Record{Topic: w.receipts, Partition: lane, Key: []byte(barrierKey), Value: []byte{receiptVersion}}
	if err := client.ProduceSync(ctx, barrier).FirstErr(); err != nil {
		return "", kafkax.TimedOut(ctx, &producer.RecordError{Record: barrier, Err: err})
	}
	for window := int64(64); ; window *= 16 {
		from := max(0, barrier.Offset-window)
		last, err := lastOfKey(ctx, client, barrier, from, w.id)
		switch {
		case err != nil:
			return "", kafkax.TimedOut(ctx, err)
		case last != nil:
			return parseReceipt(last.Value)
		case from == 0:
			return "", nil
		}
	}
}

// lastOfKey reads from an offset to the barrier, and returns the last committed
// record with the given key, or nil.
func lastOfKey(ctx context.Context, client *kgo.Client, barrier *kgo.Record, from int64, key string) (last *kgo.Record, err error) {
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{barrier.Topic: {barrier.Partition: kgo.NewOffset().At(from)}})
	defer client.RemoveConsumePartitions(map[string][]int32{barrier.Topic: {barrier.Partition}})
	for {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, err
		}
		for r := range fetches.RecordsAll() {
			if r.Offset >= barrier.Offset {
				return last, nil
			}
			if string(r.Key) == key {
				last = r
			}
		}
	}
}
