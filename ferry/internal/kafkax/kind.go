package kafkax

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
)

// kinds lists the broker's errors that are not simply retriable. Those that
// Kafka calls final only for one producer, such as INVALID_TXN_STATE, are left
// out: a new producer gets past them.
var kinds = map[*kerr.Error]error{
	kerr.ProducerFenced:       ferry.ErrFenced,
	kerr.InvalidProducerEpoch: ferry.ErrFenced,

	kerr.MessageTooLarge:    ferry.ErrPoison,
	kerr.RecordListTooLarge: ferry.ErrPoison,
	kerr.InvalidRecord:      ferry.ErrPoison,

	kerr.ThrottlingQuotaExceeded: ferry.ErrBackpressure,

	kerr.ClusterAuthorizationFailed:         ferry.ErrFatal,
	kerr.GroupAuthorizationFailed:           ferry.ErrFatal,
	kerr.TopicAuthorizationFailed:           ferry.ErrFatal,
	kerr.TransactionalIDAuthorizationFailed: ferry.ErrFatal,
	kerr.SaslAuthenticationFailed:           ferry.ErrFatal,
	kerr.UnsupportedSaslMechanism:           ferry.ErrFatal,
	kerr.IllegalSaslState:                   ferry.ErrFatal,
	kerr.UnsupportedVersion:                 ferry.ErrFatal,
	kerr.UnsupportedCompressionType:         ferry.ErrFatal,
	kerr.UnsupportedForMessageFormat:        ferry.ErrFatal,
	kerr.InvalidTransactionTimeout:          ferry.ErrFatal,
	kerr.InvalidRequiredAcks:                ferry.ErrFatal,
	kerr.InvalidTopicException:              ferry.ErrFatal,
	kerr.InvalidPartitions:                  ferry.ErrFatal,
	kerr.InvalidConfig:                      ferry.ErrFatal,
	kerr.InvalidRequest:                     ferry.ErrFatal,
	kerr.PolicyViolation:                    ferry.ErrFatal,

	// Records are stamped as they are sent, so this blames the clock of the
	// sender's host, not an event.
	kerr.InvalidTimestamp: ferry.ErrFatal,
}

// Kind returns ferry.ErrRetriable, ErrFenced, ErrPoison, ErrBackpressure or
// ErrFatal for an error from franz-go, or one that already wraps a kind.
func Kind(err error) error {
	for _, kind := range [...]error{ferry.ErrFatal, ferry.ErrFenced, ferry.ErrPoison, ferry.ErrBackpressure, ferry.ErrRetriable} {
		if errors.Is(err, kind) {
			return kind
		}
	}
	if tooManyLogins(err) {
		return ferry.ErrRetriable
	}
	if code, ok := errors.AsType[*kerr.Error](err); ok && kinds[code] != nil {
		return kinds[code]
	}
	if errors.Is(err, kgo.ErrMaxBuffered) {
		return ferry.ErrBackpressure
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	op, isOp := errors.AsType[*net.OpError](err)
	if untrusted || notTLS || (isOp && op.Op == "remote error") { // the last is a TLS alert
		return ferry.ErrFatal
	}
	return ferry.ErrRetriable
}

// Detail returns ferry.ErrTooLarge or ferry.ErrTopicUnavailable where one
// applies to an error from franz-go, or nil.
func Detail(err error) error {
	if _, sick := errors.AsType[Sickness](err); sick {
		return ferry.ErrTopicUnavailable
	}
	switch code, _ := errors.AsType[*kerr.Error](err); code {
	case kerr.MessageTooLarge, kerr.RecordListTooLarge:
		return ferry.ErrTooLarge
	case kerr.UnknownTopicOrPartition, kerr.UnknownTopicID, kerr.TopicAuthorizationFailed, kerr.InvalidTopicException:
		return ferry.ErrTopicUnavailable
	}
	return nil
}

// IsRefusal reports whether the broker answered and turned the request down,
// so that it had no effect. A refused login is no such answer: it may have met
// the retry of a request that had arrived.
func IsRefusal(err error) bool {
	code, ok := errors.AsType[*kerr.Error](err)
	return ok && !LoginRefused(code) && (Detail(code) != nil || !code.Retriable && code != kerr.UnknownServerError)
}

// TimedOut names the end of ctx as the cause of err, where that closed the client.
func TimedOut(ctx context.Context, err error) error {
	if ctx.Err() != nil && !errors.Is(err, ctx.Err()) && !IsRefusal(err) {
		return fmt.Errorf("%w: %w", ctx.Err(), err)
	}
	return err
}
