package servers

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"
)

// What the secure broker is set up with. It listens on loopback and holds
// nothing but test data.
const (
	// SuperUser may do anything, whether it comes by PLAIN, by an OAUTHBEARER
	// token or by the client certificate.
	SuperUser = "ferry"
	// PlainPassword is SuperUser's password for PLAIN.
	PlainPassword = "ferry-test-password"
	// IDExpiration is how long the broker remembers an idle transactional.id.
	IDExpiration = 20 * time.Second
)

// secureKafka starts a broker on transaction protocol 1 that checks ACLs. It has
// a plaintext listener open to all, one for SASL over TLS, and one for mutual TLS.
func (s Site) secureKafka(ctx context.Context) (Env, error) {
	certs := filepath.Join(s.Dir, "certs")
	sasl, saslErr := FreeAddr()
	mtls, mtlsErr := FreeAddr()
	if err := errors.Join(saslErr, mtlsErr, writeCerts(certs)); err != nil {
		return nil, err
	}
	jaas := func(mechanism, module, options string) string {
		return fmt.Sprintf("listener.name.sasl_ssl.%s.sasl.jaas.config=org.apache.kafka.common.security.%s required %s;",
			mechanism, module, options)
	}
	k, err := s.Kafka(ctx, KafkaConfig{
		Protocol:  1,
		LongLived: true,
		listeners: []string{"SASL_SSL://" + sasl, "SSL://" + mtls},
		Properties: []string{
			"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
			"super.users=User:ANONYMOUS;User:" + SuperUser + ";User:CN=" + SuperUser,
			"ssl.keystore.type=PEM",
			"ssl.keystore.location=" + filepath.Join(certs, brokerKeyStore),
			"ssl.truststore.type=PEM",
			"ssl.truststore.location=" + filepath.Join(certs, CAFile),
			"listener.name.ssl.ssl.client.auth=required",
			"sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
			jaas("plain", "plain.PlainLoginModule", fmt.Sprintf("user_%s=%q", SuperUser, PlainPassword)),
			jaas("scram-sha-256", "scram.ScramLoginModule", ""),
			jaas("scram-sha-512", "scram.ScramLoginModule", ""),
			jaas("oauthbearer", "oauthbearer.OAuthBearerLoginModule", `unsecuredLoginStringClaim_sub="broker"`),
			fmt.Sprint("transactional.id.expiration.ms=", IDExpiration.Milliseconds()),
			"transaction.remove.expired.transaction.cleanup.interval.ms=500",
			"transaction.abort.timed.out.transaction.cleanup.interval.ms=500",
			"log.cleaner.backoff.ms=500",
		},
	})
	if err != nil {
		return nil, err
	}
	return Env{BrokersV1Var: k.Nodes[0].Addr, SASLBrokersVar: sasl, MTLSBrokersVar: mtls, CertsVar: certs}, nil
}
