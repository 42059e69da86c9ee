package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

// securedRelay logs in with SCRAM over TLS, as a user with just the rights that
// the manual lists. It returns the grants for the rig's topic and for the ids.
func securedRelay(r *rig, topics ...string) (a *relay, onTopic, onIDs *kadm.ACLBuilder) {
	secure := testkit.Secure(r)
	user := secure.NewUser(r)
	grant := func(b *kadm.ACLBuilder, ops ...kadm.ACLOperation) *kadm.ACLBuilder {
		b.Allow(user.Principal()).AllowHosts("*").Operations(ops...)
		r.grant(b)
		return b
	}
	named := func() *kadm.ACLBuilder { return kadm.NewACLs().ResourcePatternType(kadm.ACLPatternLiteral) }
	grant(named().Topics(append(topics, r.topic)...), kadm.OpDescribeConfigs)
	grant(named().Topics(r.receipts()), kadm.OpCreate, kadm.OpRead, kadm.OpWrite, kadm.OpDescribeConfigs)
	for _, topic := range topics {
		grant(named().Topics(topic), kadm.OpWrite)
	}
	onTopic = grant(named().Topics(r.topic), kadm.OpWrite)
	onIDs = grant(kadm.NewACLs().ResourcePatternType(kadm.ACLPatternPrefixed).TransactionalIDs("ferry-"+r.store.Meta().ID), kadm.OpWrite)

	a = r.relay("a")
	a.cluster = kafka.Cluster{Brokers: secure.SASL, TLS: secure.TLS(r), SASL: scram.Auth{User: user.Name, Pass: user.Password}.AsSha512Mechanism()}
	return a, onTopic, onIDs
}

func (r *rig) grant(acls *kadm.ACLBuilder) {
	_, err := testkit.Admin(r, r.brokers).CreateACLs(r.Context(), acls)
	testkit.Must(r, err)
	r.awaitACLs(acls, true)
}

func (r *rig) revoke(acls *kadm.ACLBuilder) {
	_, err := testkit.Admin(r, r.brokers).DeleteACLs(r.Context(), acls)
	testkit.Must(r, err)
	r.awaitACLs(acls, false)
}

func (r *rig) awaitACLs(acls *kadm.ACLBuilder, present bool) {
	admin := testkit.Admin(r, r.brokers)
	testkit.Eventually(r, "the broker knows of the change of rights", func() bool {
		found, err := admin.DescribeACLs(r.Context(), acls)
		return err == nil && !slices.ContainsFunc(found, func(f kadm.DescribeACLsResult) bool { return len(f.Described) > 0 != present })
	})
}

func TestRevokedTopicWaitsForItsRights(t *testing.T) {
	inBothModes(t, func(t *testing.T, transactional bool) {
		r := newRig(t, testkit.BrokersV1(t), 1)
		r.transactional = transactional
		other := testkit.Topic(t, r.brokers, 1)
		a, onTopic, _ := securedRelay(r, other)
		a.start()
		r.write(keys(3)...)
		r.await(0, 0)

		r.revoke(onTopic)
		r.write(keys(3)...)
		r.await(0, 3)
		r.writeTo(other, 0, "k")
		r.await(0, 3)
		if stuck := testkit.Status(r, r.store).Lanes[0].Stuck; !strings.Contains(stuck, r.topic) || !strings.Contains(stuck, "Write") {
			t.Errorf("the lane is said to be stuck because: %q", stuck)
		}
		r.grant(onTopic)
		r.wantAllOnce(other)
	})
}

func TestRevokedTransactionalIDDiscardsNothing(t *testing.T) {
	inBothModes(t, func(t *testing.T, transactional bool) {
		r := newRig(t, testkit.BrokersV1(t), 1)
		r.transactional = transactional
		a, _, onIDs := securedRelay(r)
		a.start()
		r.write(keys(3)...)
		r.await(0, 0)

		r.revoke(onIDs)
		r.write(keys(3)...)
		if transactional { // an idempotent relay has no id, and goes on
			a.awaitFailure(`the right Write on transactional id "ferry-` + r.store.Meta().ID + `-0"`)
			if s := testkit.Status(r, r.store); s.Pending != 3 {
				t.Fatalf("without the right the status is %+v", s)
			}
			r.grant(onIDs)
		}
		r.wantAllOnce()
	})
}
