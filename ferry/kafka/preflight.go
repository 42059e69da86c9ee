package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
)

func (b *base) receiptsTopic(outbox ferry.Meta) string {
	return cmp.Or(b.cfg.ReceiptsTopic, "ferry-receipts-"+outbox.ID)
}

func receiptsSpec(outbox ferry.Meta) TopicConfig {
	return TopicConfig{Partitions: outbox.Lanes, Settings: map[string]string{
		"cleanup.policy": "compact",
		"segment.bytes":  strconv.Itoa(16 << 20), // the newest segment is never compacted
	}}
}

// ensureReceipts creates the receipts topic if it is missing, and checks it.
func (b *base) ensureReceipts(ctx context.Context, outbox ferry.Meta) error {
	info, _, err := ensureTopic(ctx, b.admin, b.receiptsTopic(outbox), receiptsSpec(outbox))
	if err != nil {
		return err
	}
	return checkReceipts(info, outbox)
}

// recheckReceipts notices a receipts topic that has changed since the start.
func (b *base) recheckReceipts(ctx context.Context, outbox ferry.Meta) error {
	info, err := b.topics.get(ctx, b.receiptsTopic(outbox), time.Now().Add(-topicInfoAge))
	if err != nil || checkReceipts(info, outbox) == nil {
		return err
	}
	if errors.Is(info.Unavailable, kerr.UnknownTopicOrPartition) {
		b.cfg.Logger.Error("the receipts topic is gone; creating it again, and open batches may repeat", "topic", info.Name)
	}
	defer b.topics.forget()
	return b.ensureReceipts(ctx, outbox)
}

func checkReceipts(info *kafkax.Topic, outbox ferry.Meta) error {
	var fault error
	switch policy := info.Settings["cleanup.policy"]; {
	case info.Unavailable != nil:
		fault = errors.Unwrap(info.Unavailable)
	case !info.May(kmsg.ACLOperationRead):
		fault = errors.New("the right Read on it is missing")
	case info.Settings == nil:
		fault = errors.New("the right DescribeConfigs on it is missing")
	case policy != "compact":
		fault = fmt.Errorf("its cleanup.policy is %q, which lets receipts expire; set it to \"compact\" alone", policy)
	case len(info.Partitions) < outbox.Lanes:
		fault = fmt.Errorf("it has %d partitions, and needs one for each of the outbox's %d lanes", len(info.Partitions), outbox.Lanes)
	default:
		return nil
	}
	return &Error{Kind: ferry.ErrFatal, Op: fmt.Sprintf("receipts topic %q", info.Name), Err: fault}
}

// checkIDs checks the right to each lane's transactional id, without fencing
// the relay that may be using it: it asks to abort as a producer that cannot
// exist, and the broker checks rights before it finds that out.
func (b *base) checkIDs(ctx context.Context, outbox ferry.Meta) error {
	ctx, cancel := context.WithTimeout(ctx, kafkax.AdminTimeout)
	defer cancel()
	prefix, err := b.cfg.resolveID(ctx)
	if err != nil {
		return err
	}
	for lane := range outbox.Lanes {
		req := kmsg.NewPtrEndTxnRequest()
		req.TransactionalID, req.ProducerID = laneID(prefix, outbox, lane), math.MaxInt64
		resp, err := req.RequestWith(ctx, b.admin)
		if err == nil && resp.ErrorCode == kerr.TransactionalIDAuthorizationFailed.Code {
			err = kerr.TransactionalIDAuthorizationFailed
		}
		if err != nil {
			return failID("check rights", req.TransactionalID, err)
		}
	}
	return nil
}

// checkTimeout compares the transaction timeout with the broker's maximum. If
// that may not be read, the first connect makes the same complaint.
func (b *base) checkTimeout(ctx context.Context) error {
	const setting = "transaction.max.timeout.ms"
	settings, err := b.brokerSettings(ctx)
	if err != nil {
		return err
	}
	if most, err := strconv.ParseInt(settings[setting], 10, 64); err == nil && b.cfg.TransactionTimeout.Milliseconds() > most {
		return &Error{Kind: ferry.ErrFatal, Op: "check the transaction timeout", Err: fmt.Errorf(
			"%v is above the broker's %s, %v: %w", b.cfg.TransactionTimeout, setting, time.Duration(most)*time.Millisecond, kerr.InvalidTransactionTimeout)}
	}
	return nil
}

// brokerSettings returns one broker's configuration, or nil without the right.
func (b *base) brokerSettings(ctx context.Context) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, kafkax.AdminTimeout)
	defer cancel()
	admin := kadm.NewClient(b.admin)
	brokers, err := admin.ListBrokers(ctx)
	err = cmp.Or(err, ctx.Err())
	for _, broker := range brokers {
		var settings map[string]string
		if settings, err = kafkax.Settings(admin.DescribeBrokerConfigs(ctx, broker.NodeID)); err == nil {
			return settings, nil
		}
	}
	if err != nil {
		return nil, fail("read a broker's settings", err)
	}
	return nil, nil
}
