package flow

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

func TestRunsWithTheDocumentedRights(t *testing.T) {
	t.Parallel()
	secure := testkit.Secure(t)
	r, user := newRig(t, secure.Plaintext, 1), secure.NewUser(t)
	r.cluster = &kafka.Cluster{Brokers: secure.SASL, TLS: secure.TLS(t), SASL: scram.Auth{User: user.Name, Pass: user.Password}.AsSha256Mechanism()}
	grant := func(acls *kadm.ACLBuilder, ops ...kadm.ACLOperation) {
		_, err := r.admin.CreateACLs(t.Context(), acls.Allow(user.Principal()).Operations(ops...).ResourcePatternType(kadm.ACLPatternPrefixed))
		r.must(err)
	}
	out := testkit.Topic(t, r.brokers, 1)
	grant(kadm.NewACLs().Topics(r.input).Groups(r.group), kadm.OpRead)
	grant(kadm.NewACLs().Topics(r.snapshots), kadm.OpCreate, kadm.OpRead, kadm.OpWrite, kadm.OpDescribeConfigs)
	grant(kadm.NewACLs().Topics(out), kadm.OpWrite)
	r.write(0, "1")

	// A broker learns of a grant a moment later.
	var a *node
	testkit.Eventually(t, "only the transactional id is refused", func() bool {
		a = r.start(concat(emitTo(out)), Config{FlushCount: 1})
		return errors.Is(a.wait(), kerr.TransactionalIDAuthorizationFailed)
	})
	r.refused(a, ferry.ErrFatal, r.group+"-0")
	grant(kadm.NewACLs().TransactionalIDs(r.group+"-"), kadm.OpWrite)
	testkit.Eventually(t, "the flow flushes", func() bool {
		if len(a.errors.All()) > 0 {
			_ = a.stop()
			a = r.start(concat(emitTo(out)), Config{FlushCount: 1})
		}
		return len(a.flushes.All()) > 0
	})
	r.equal("emitted", r.values(out), []string{"1"})
}

func TestRefusesToRunWithoutTheGenerationFence(t *testing.T) {
	r := setUp(t, 1)
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 2)
	r.cluster = &kafka.Cluster{Brokers: r.brokers, Options: []kgo.Opt{kgo.MaxVersions(versions)}}
	r.group, r.snapshots = testkit.Name(t), testkit.Topic(t, r.brokers, 1, "cleanup.policy=compact")
	r.write(0, "1")
	r.refused(r.start(concat(), Config{FlushCount: 1, SnapshotTopic: r.snapshots}), ferry.ErrFatal, "Kafka 2.5")
	r.expectSaved(0, noOffset)
}

func TestBrokerMayCreateAnOutputTopic(t *testing.T) {
	t.Parallel()
	fake := kfake.MustCluster(kfake.NumBrokers(1), kfake.DefaultNumPartitions(1), kfake.AllowAutoTopicCreation())
	t.Cleanup(fake.Close)
	r := newRig(t, fake.ListenAddrs(), 1)
	r.cluster = &kafka.Cluster{Brokers: r.brokers, Options: []kgo.Opt{kgo.AllowAutoTopicCreation()}}
	r.write(0, "1")
	r.write(0, "garbage")
	r.start(concat(emitTo("made-on-demand")), Config{FlushCount: 1, DeadLetterTopic: "dead-on-demand"})
	r.awaitCommit(0, 2)
	r.equal("set aside", r.values("dead-on-demand"), []string{"garbage"})
	r.equal("emitted", r.values("made-on-demand"), []string{"1"})
}

func TestRunsOnAManagedBroker(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]kfake.Fault{
		"only the cleanup policy may be set": {Keys: []kmsg.Key{kmsg.CreateTopics}, Err: kerr.PolicyViolation, Count: -1, When: func(req kmsg.Request) bool {
			return len(req.(*kmsg.CreateTopicsRequest).Topics[0].Configs) > 1
		}},
		"settings cannot be read": {Keys: []kmsg.Key{kmsg.DescribeConfigs}, Err: kerr.InvalidRequest, Count: -1},
	} {
		t.Run(name, func(t *testing.T) {
			fake := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "out"))
			t.Cleanup(fake.Close)
			r, refusals := newRig(t, fake.ListenAddrs(), 1), fake.Fault(fault)
			r.write(0, "1")
			r.start(concat(emitTo("out")), Config{FlushCount: 1})
			r.awaitCommit(0, 1)
			r.equal("emitted", r.values("out"), []string{"1"})
			r.equal("refused", refusals.Hits() > 0, true)
		})
	}
}
