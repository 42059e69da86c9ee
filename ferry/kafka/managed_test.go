package kafka_test

import (
	"context"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

func TestRelayStartsWhereOnlyTheCleanupPolicyMayBeSet(t *testing.T) {
	t.Parallel()
	for _, code := range []*kerr.Error{kerr.PolicyViolation, kerr.InvalidConfig, kerr.InvalidRequest} {
		fake, cfg := newFake(t), kafka.Config{Transactional: true}
		policy := fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Err: code, Count: -1, When: func(req kmsg.Request) bool {
			return len(req.(*kmsg.CreateTopicsRequest).Topics[0].Configs) > 1
		}})
		r := newRig(t, fake.ListenAddrs(), 2)
		r.finds(cfg, "receipts topic", ferry.SeverityOK, "may create it")
		r.write(8, 0, "good")
		testkit.Drain(t, r.store, r.publisher(cfg), ferry.RelayConfig{})
		if r.arrived("good", 1); policy.Hits() != 2 {
			t.Errorf("the policy refused %d requests; want the dry run and the real one", policy.Hits())
		}
	}
}

func TestRelayDeliversWhereSettingsCannotBeRead(t *testing.T) {
	t.Parallel()
	refuse := func(code *kerr.Error, kinds ...kmsg.ConfigResourceType) func(*testing.T) *kfake.Cluster {
		return func(t *testing.T) *kfake.Cluster {
			fake := newFake(t)
			fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Err: code, Count: -1, When: func(req kmsg.Request) bool {
				return slices.Contains(kinds, req.(*kmsg.DescribeConfigsRequest).Resources[0].ResourceType)
			}})
			return fake
		}
	}
	const broker, topic = kmsg.ConfigResourceTypeBroker, kmsg.ConfigResourceTypeTopic
	for name, c := range map[string]struct {
		start func(*testing.T) *kfake.Cluster
		warns string
	}{
		"a broker's are invalid": {refuse(kerr.InvalidRequest, broker), "broker settings"},
		"a broker's are unknown": {refuse(kerr.UnknownTopicOrPartition, broker), "transaction timeout"},
		"all are invalid":        {refuse(kerr.InvalidRequest, broker, topic), "topic good"},
		"all are unknown":        {refuse(kerr.UnknownTopicOrPartition, broker, topic), "receipts topic"},
		"no such request":        {func(t *testing.T) *kfake.Cluster { return newFake(t, without(kmsg.DescribeConfigs)) }, "receipts topic"},
		"the answer is empty": {func(t *testing.T) *kfake.Cluster {
			fake := newFake(t)
			fake.ControlKey(kmsg.DescribeConfigs.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
				fake.KeepControl()
				return req.ResponseKind(), nil, true
			})
			return fake
		}, "unclean election"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, cfg := newRig(t, c.start(t).ListenAddrs(), 1), kafka.Config{Transactional: true, Topics: []string{"good"}}
			r.write(8, 0, "good")
			testkit.Drain(t, r.store, r.publisher(cfg), ferry.RelayConfig{})
			r.arrived("good", 1)
			r.finds(cfg, c.warns, ferry.SeverityWarning, "unknown")
		})
	}
}

func TestSenderReconnectsWhereTransactionsCannotBeDescribed(t *testing.T) {
	t.Parallel()
	refusing := newFake(t)
	refusing.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeTransactions}, Err: kerr.InvalidRequest, Count: -1})
	for _, fake := range []*kfake.Cluster{newFake(t, without(kmsg.DescribeTransactions)), refusing} {
		cluster, proxy := proxied(t, fake.ListenAddrs())
		s := newSender(t, cluster, kafka.Config{Transactional: true, TransactionalID: "id"})
		held := proxy.HoldReply(kmsg.Produce)
		ctx, cancel := context.WithCancel(t.Context())
		go func() { <-held.Hit(); cancel() }()
		_, err := s.SendBatch(ctx, messages("good", "lost")...)
		testkit.WantError(t, err, ferry.ErrRetriable)
		testkit.Must(t, send(t, s, "good", "next"))
		wantValues(t, fake.ListenAddrs(), "good", "next")
	}
}

func TestPassingFailureToReadSettingsBlamesNoEvent(t *testing.T) {
	t.Parallel()
	for _, code := range []*kerr.Error{kerr.UnknownServerError, kerr.UnknownTopicOrPartition} {
		fake := newFake(t)
		testkit.Must(t, fake.CreateTopic("large", 1, map[string]string{"max.message.bytes": "4000000"}))
		r := newRig(t, fake.ListenAddrs(), 1)
		p := r.publisher(kafka.Config{})
		testkit.Must(t, p.Writable(t.Context(), "large"))

		failure := fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Err: code, Count: -1})
		testkit.Must(t, p.Writable(t.Context(), "large"))
		refusals, err := open(t, p, r.store.Meta(), 0).Screen(t.Context(), []ferry.Message{{Topic: "large", Value: make([]byte, 2<<20)}})
		if len(refusals) > 0 || err != nil || failure.Hits() == 0 {
			t.Errorf("after %d answers of %s: %v, %v", failure.Hits(), code.Message, refusals, err)
		}
	}
}
