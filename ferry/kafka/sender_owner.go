package kafka

import (
	"cmp"
	"context"
	"errors"
	"math"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
	"github.com/ferry-outbox/ferry-go/ferry/internal/txn"
	"github.com/ferry-outbox/ferry-go/internal/backoff"
)

// An ownership is what a Sender knows of its hold on a transactional id. With it
// the Sender reconnects without taking the id from a successor.
//
// It only looks at the coordinator's record: an InitProducerId that named the old
// identity would abort a successor's open transaction before the broker compared
// the epochs.
type ownership struct {
	id       string
	identity txn.Identity
	began    time.Time // its latest transaction

	// timeout is the transaction timeout, and differs from the previous owner's.
	// An epoch alone cannot tell this producer's timeout from a successor's abort.
	timeout time.Duration

	// reinitialised means that an unanswered request may have raised the epoch.
	reinitialised bool

	// described means that the cluster has answered about the id. A failure to is
	// then a passing one, and no reason to take the id unseen.
	described bool
}

// lapsed reports whether the broker may have timed the latest transaction out.
func (o *ownership) lapsed() bool { return !o.began.IsZero() && time.Since(o.began) >= o.timeout }

// holds reports whether the record is still this producer's.
func (o *ownership) holds(now kadm.DescribedTransaction, protocol int16) bool {
	same, raised := now.ProducerID == o.identity.ID, now.ProducerEpoch-o.identity.Epoch
	aborted, committed := strings.HasSuffix(now.State, "Abort"), strings.HasSuffix(now.State, "Commit")
	switch {
	case same && raised == 0:
		return true
	case int64(now.TimeoutMillis) != o.timeout.Milliseconds():
		return false
	case o.reinitialised:
		return true
	case !same:
		return o.identity.Epoch >= math.MaxInt16-2 // the epochs ran out
	case protocol == 1:
		return raised == 1 && aborted && o.lapsed()
	}
	// Any end raises the epoch, and on Kafka 4.0.0 a timeout raises it twice.
	return raised == 1 && (aborted || committed) || raised == 2 && aborted && o.lapsed()
}

var errOwnerUnknown = errors.New("the cluster does not describe transactions")

// describeID returns nil for an id that the coordinator has no record of.
func (b *base) describeID(ctx context.Context, o *ownership) (*kadm.DescribedTransaction, error) {
	ctx, cancel := context.WithTimeout(ctx, kafkax.AdminTimeout)
	defer cancel()
	for {
		described, err := kadm.NewClient(b.admin).DescribeTransactions(ctx, o.id)
		now := described[o.id]
		switch err = cmp.Or(err, now.Err); {
		case err == nil:
			o.described = true
			return &now, nil
		case errors.Is(err, kerr.TransactionalIDNotFound):
			o.described = true
			return nil, nil
		case errors.Is(err, kerr.TransactionalIDAuthorizationFailed):
			return nil, err
		case kerr.IsRetriable(err) && backoff.Sleep(ctx, 100*time.Millisecond):
			continue // the coordinator is starting or moving, and franz-go does not wait for it here
		case !o.described && kafkax.Unanswerable(ctx, b.admin, kmsg.DescribeTransactions, err):
			return nil, errOwnerUnknown
		}
		return nil, err
	}
}

// checkOwner returns kerr.ProducerFenced if another producer has had the id.
func (b *base) checkOwner(ctx context.Context, o *ownership) error {
	now, err := b.describeID(ctx, o)
	if err != nil || now == nil {
		return err
	}
	protocol, err := transactionProtocol(ctx, b.admin)
	if err == nil && !o.holds(*now, protocol) {
		return kerr.ProducerFenced
	}
	return err
}

// newOwnership takes the configured timeout, or where the id's last owner had
// about the same, a millisecond less than that owner.
func (b *base) newOwnership(ctx context.Context, id string) (*ownership, error) {
	o := &ownership{id: id, timeout: b.cfg.TransactionTimeout.Truncate(time.Millisecond)}
	now, err := b.describeID(ctx, o)
	if errors.Is(err, errOwnerUnknown) || err == nil && now == nil {
		return o, nil
	} else if err != nil {
		return nil, err
	}
	if next := time.Duration(now.TimeoutMillis-1) * time.Millisecond; next < o.timeout && next >= o.timeout-o.timeout/100 {
		o.timeout = next
	}
	return o, nil
}
