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

const receiptsSegmentBytes = 16 << 20

// ensureReceipts creates the receipts topic if it is missing, and checks it.
func (b *base) ensureReceipts(ctx context.Context, outbox ferry.Meta) error {
	var info *kafkax.Topic
	err := kafkax.CreateCompacted(receiptsSegmentBytes, func(settings map[string]string) (err error) {
		info, _, err = ensureTopic(ctx, b.admin, b.receiptsTopic(outbox), TopicConfig{Partitions: outbox.Lanes, Settings: settings})
		return err
	})
	if err != nil {
		return err
	}
	if err := checkReceipts(info, outbox); err != nil {
		return err
	}
	if err := policyUnknown(info); err != nil {
		b.cfg.Logger.Warn("make sure that the receipts topic is compacted only", "error", err)
	}
	return nil
}

func policyUnknown(info *kafkax.Topic) error {
	if info.Settings[kafkax.PolicySetting] != "" {
		return nil
	}
	return fmt.Errorf("the %s of topic %q is unknown: %w", kafkax.PolicySetting, info.Name, whyUnknown(info))
}

// recheckReceipts notices a receipts topic that has changed since the start.
func (b *base) recheckReceipts(ctx context.Context, outbox ferry.Meta) error {
	info, err := b.topics.get(ctx, b.receiptsTopic(outbox), time.Now().Add(-topicInfoAge))
	if err != nil {
		return err
	}
	if b.topics.markReceipts(info.Name); checkReceipts(info, outbox) == nil {
		return nil
	}
	if errors.Is(info.Unavailable, kerr.UnknownTopicOrPartition) {
		b.cfg.Logger.Error("the receipts topic is gone; creating it again, and open batches may repeat", "topic", info.Name)
	}
	defer b.topics.forget()
	return b.ensureReceipts(ctx, outbox)
}

func checkReceipts(info *kafkax.Topic, outbox ferry.Meta) error {
	var fault error
	switch policy := info.Settings[kafkax.PolicySetting]; {
	case info.Unavailable != nil:
		fault = errors.Unwrap(info.Unavailable)
	case !info.May(kmsg.ACLOperationRead):
		fault = errors.New("the right Read on it is missing")
	case errors.Is(info.NoSettings, kafkax.ErrMayNotDescribe):
		fault = info.NoSettings
	case policy != "compact" && policy != "":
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

const maxTimeoutSetting = "transaction.max.timeout.ms"

// checkTimeout compares the transaction timeout with the maximum in a broker's
// settings. If that is unknown, the first connect makes the same complaint.
func (b *base) checkTimeout(settings map[string]string) error {
	if most, err := strconv.ParseInt(settings[maxTimeoutSetting], 10, 64); err == nil && b.cfg.TransactionTimeout.Milliseconds() > most {
		return &Error{Kind: ferry.ErrFatal, Op: "check the transaction timeout", Err: fmt.Errorf(
			"%v is above the broker's %s, %v: %w", b.cfg.TransactionTimeout, maxTimeoutSetting, time.Duration(most)*time.Millisecond, kerr.InvalidTransactionTimeout)}
	}
	return nil
}

// brokerSettings returns one broker's configuration, or why it is unknown.
func (b *base) brokerSettings(ctx context.Context) (settings map[string]string, unknown error) {
	ctx, cancel := context.WithTimeout(ctx, kafkax.AdminTimeout)
	defer cancel()
	admin := kadm.NewClient(b.admin)
	brokers, err := admin.ListBrokers(ctx)
	for _, broker := range brokers {
		if settings, err = kafkax.Settings(admin.DescribeBrokerConfigs(ctx, broker.NodeID)); err == nil {
			break
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the brokers' settings are unknown: %w", err)
	}
	return settings, nil
}
