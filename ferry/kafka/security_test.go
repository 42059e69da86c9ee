package kafka_test

import (
	"crypto/tls"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

func grant(t *testing.T, user testkit.User, acls *kadm.ACLBuilder, ops ...kadm.ACLOperation) {
	t.Helper()
	admin := testkit.Admin(t, testkit.Secure(t).Plaintext)
	acls.ResourcePatternType(kadm.ACLPatternPrefixed).Allow(user.Principal()).AllowHosts("*").Operations(ops...)
	_, err := admin.CreateACLs(t.Context(), acls)
	testkit.Must(t, err)
	testkit.Eventually(t, "the right is granted", func() bool {
		found, err := admin.DescribeACLs(t.Context(), acls)
		return err == nil && !slices.ContainsFunc(found, func(f kadm.DescribeACLsResult) bool { return len(f.Described) == 0 })
	})
}

func asUser(t *testing.T, user testkit.User) kafka.Cluster {
	b := testkit.Secure(t)
	return kafka.Cluster{Brokers: b.SASL, TLS: b.TLS(t), SASL: scram.Auth{User: user.Name, Pass: user.Password}.AsSha512Mechanism()}
}

func TestEveryWayToLogInDelivers(t *testing.T) {
	t.Parallel()
	b := testkit.Secure(t)
	user, topic := b.NewUser(t), testkit.Topic(t, b.Plaintext, 1)
	grant(t, user, kadm.NewACLs().Topics(topic), kadm.OpWrite)
	var sent []string
	for name, cluster := range map[string]kafka.Cluster{
		"SCRAM-SHA-512": asUser(t, user),
		"SCRAM-SHA-256": {Brokers: b.SASL, TLS: b.TLS(t), SASL: scram.Auth{User: user.Name, Pass: user.Password}.AsSha256Mechanism()},
		"PLAIN":         {Brokers: b.SASL, TLS: b.TLS(t), SASL: plain.Auth{User: b.Plain.Name, Pass: b.Plain.Password}.AsMechanism()},
		"OAUTHBEARER":   {Brokers: b.SASL, TLS: b.TLS(t), SASL: oauth.Auth{Token: b.Token()}.AsMechanism()},
		"mutual TLS":    {Brokers: b.MTLS, TLS: b.MutualTLS(t)},
	} {
		testkit.Must(t, send(t, newSender(t, cluster, kafka.Config{}), topic, name))
		sent = append(sent, name)
	}
	wantValues(t, b.Plaintext, topic, sent...)
}

func TestFailedLoginIsFatalAndShowsNoPassword(t *testing.T) {
	t.Parallel()
	b := testkit.Secure(t)
	for cause, cluster := range map[string]kafka.Cluster{
		"SASL_AUTHENTICATION_FAILED": asUser(t, testkit.User{Name: "nobody", Password: "hunter2"}),
		"unknown authority":          {Brokers: b.SASL, TLS: &tls.Config{}},
	} {
		err := newPublisher(t, cluster, kafka.Config{}).Ping(t.Context())
		if testkit.WantError(t, err, ferry.ErrFatal, cause); strings.Contains(err.Error(), "hunter2") {
			t.Error(err)
		}
	}
}

func TestPrepareNamesEachMissingRight(t *testing.T) {
	t.Parallel()
	b := testkit.Secure(t)
	user, outbox := b.NewUser(t), newOutbox(t, b.Plaintext, 2)
	p := newPublisher(t, asUser(t, user), kafka.Config{Transactional: true})
	receipts := "ferry-receipts-" + outbox.ID

	testkit.WantError(t, p.Prepare(t.Context(), outbox), ferry.ErrFatal, `Write on transactional id "ferry-`+outbox.ID+`-0"`)
	grant(t, user, kadm.NewACLs().TransactionalIDs("ferry-"+outbox.ID), kadm.OpWrite)
	for _, next := range []struct {
		right string
		op    kadm.ACLOperation
	}{{"Create", kadm.OpCreate}, {"Write", kadm.OpWrite}, {"Read", kadm.OpRead}, {"DescribeConfigs", kadm.OpDescribeConfigs}} {
		testkit.WantError(t, p.Prepare(t.Context(), outbox), ferry.ErrFatal, "the right "+next.right+" on it", receipts)
		grant(t, user, kadm.NewACLs().Topics(receipts), next.op)
	}
	testkit.Must(t, p.Prepare(t.Context(), outbox))
}
