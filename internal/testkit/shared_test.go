package testkit_test

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

func TestTopicHasItsPartitions(t *testing.T) {
	brokers := testkit.Brokers(t)
	topic := testkit.Topic(t, brokers, 3, "cleanup.policy=compact")
	topics, err := testkit.Admin(t, brokers).ListTopics(t.Context(), topic)
	testkit.Must(t, err)
	if got := len(topics[topic].Partitions); got != 3 {
		t.Errorf("%d partitions, want 3", got)
	}
}

func TestSecondBrokerIsOnProtocol1(t *testing.T) {
	if got := testkit.TransactionProtocol(t, testkit.BrokersV1(t)); got != 1 {
		t.Errorf("transaction protocol %d, want 1", got)
	}
}

func TestSecureBrokerAdmitsEachIdentityWithItsRights(t *testing.T) {
	b := testkit.Secure(t)
	topic, user := testkit.Topic(t, b.Plaintext, 1), b.NewUser(t)
	overTLS := func(auth kgo.Opt) []kgo.Opt {
		return []kgo.Opt{kgo.SeedBrokers(b.SASL...), kgo.DialTLSConfig(b.TLS(t)), auth}
	}
	for name, c := range map[string]struct {
		opts []kgo.Opt
		want error
	}{
		"mTLS":        {opts: []kgo.Opt{kgo.SeedBrokers(b.MTLS...), kgo.DialTLSConfig(b.MutualTLS(t))}},
		"PLAIN":       {opts: overTLS(kgo.SASL(plain.Auth{User: b.Plain.Name, Pass: b.Plain.Password}.AsMechanism()))},
		"OAUTHBEARER": {opts: overTLS(kgo.SASL(oauth.Auth{Token: b.Token()}.AsMechanism()))},
		"new user": {
			opts: overTLS(kgo.SASL(scram.Auth{User: user.Name, Pass: user.Password}.AsSha512Mechanism())),
			want: kerr.TopicAuthorizationFailed,
		},
	} {
		t.Run(name, func(t *testing.T) {
			client, err := kgo.NewClient(c.opts...)
			testkit.Must(t, err)
			defer client.Close()
			if err := client.ProduceSync(t.Context(), &kgo.Record{Topic: topic}).FirstErr(); !errors.Is(err, c.want) {
				t.Errorf("produce: %v, want %v", err, c.want)
			}
		})
	}
}
