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
	"github.com/ferry-outbox/ferry-go/internal/backoff"
)

func (b *base) receiptsTopic(outbox ferry.Meta) string {
	return cmp.Or(b.cfg.ReceiptsTopic, "ferry-receipts-"+outbox.ID)
}

const (
	receiptsSegmentBytes = 16 << 20

	// maxPreparing bounds the outboxes that are checked at once. Their requests share
	// a connection, and in a queue of hundreds each would run out of time.
	maxPreparing = 4

	// brokersFitFor is how long one check of the brokers serves further outboxes.
	brokersFitFor = time.Minute
)

func (b *base) prepareTransactions(ctx context.Context, outbox ferry.Meta) error {
	select {
	case b.preparing <- struct{}{}:
		defer func() { <-b.preparing }()
	case <-ctx.Done():
		return fail("wait for other outboxes' checks", ctx.Err())
	}
	if err := b.checkIDs(ctx, outbox); err != nil {
		return err
	}
	if err := b.checkBrokers(ctx); err != nil {
		return err
	}
	if err := b.ensureReceipts(ctx, outbox); err != nil {
		return err
	}
	b.watchHanging(outbox, time.Time{})
	return nil
}

// checkBrokers checks what is the same for every outbox.
func (b *base) checkBrokers(ctx context.Context) error {
	if at := b.brokersFit.Load(); at != nil && time.Since(*at) < brokersFitFor {
		return nil
	}
	settings, unknown := b.brokerSettings(ctx)
	if unknown != nil {
		b.cfg.Logger.Info("the transaction timeout is not checked", "error", unknown)
	}
	if err := b.checkTimeout(settings); err != nil {
		return err
	}
	if kafkax.WarnOfRelease(ctx, b.admin, b.cfg.Logger) {
		b.skipsMarkers.Store(true)
	}
	if ctx.Err() == nil {
		b.brokersFit.Store(new(time.Now()))
	}
	return nil
}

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
	if b.sharesReceipts(info, outbox) && len(info.Partitions) < outbox.Lanes {
		if info, err = b.growReceipts(ctx, info, outbox.Lanes); err != nil {
			return err
		}
	}
	if err := checkReceipts(info, outbox); err != nil {
		return err
	}
	if err := policyUnknown(info); err != nil {
		b.cfg.Logger.Warn("make sure that the receipts topic is compacted only", "error", err)
	}
	return nil
}

// sharesReceipts reports whether the topic has suited one of this publisher's
// outboxes. Only then is it surely meant to be shared, and not a wrong one.
func (b *base) sharesReceipts(info *kafkax.Topic, outbox ferry.Meta) bool {
	if b.cfg.ReceiptsTopic == "" || checkReceipts(info, ferry.Meta{}) != nil {
		return false
	}
	if len(info.Partitions) >= outbox.Lanes {
		b.receiptsFit.Store(true)
	}
	return b.receiptsFit.Load()
}

// growReceipts adds partitions, which moves no receipt: a lane's go to the
// partition of its number.
func (b *base) growReceipts(ctx context.Context, info *kafkax.Topic, partitions int) (*kafkax.Topic, error) {
	ctx, cancel := context.WithTimeout(ctx, kafkax.AdminTimeout)
	defer cancel()
	defer b.topics.forget()
	name, op := info.Name, fmt.Sprintf("grow receipts topic %q from %d partitions to one for each of %d lanes", info.Name, len(info.Partitions), partitions)
	b.topics.markReceipts(name)
	results, err := kadm.NewClient(b.admin).UpdatePartitions(ctx, partitions, name)
	switch err = cmp.Or(err, results[name].Err); {
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return nil, &Error{Kind: ferry.ErrFatal, Op: op, Err: fmt.Errorf("the right Alter on it is missing: %w", err)}
	case err != nil && !errors.Is(err, kerr.InvalidPartitions): // another relay has grown it
		return nil, fail(op, err)
	}
	for backoff.Sleep(ctx, 20*time.Millisecond) {
		if info, err := describeTopic(ctx, b.admin, name, false); err == nil && len(info.Partitions) >= partitions {
			return info, nil
		}
	}
	return nil, fail(op, ctx.Err())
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
