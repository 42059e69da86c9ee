package testkit

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/ferry-outbox/ferry-go/internal/testkit/servers"
)

// SecureBroker is the broker of [BrokersV1], seen through all its listeners. It
// checks ACLs, and denies whatever none allows.
type SecureBroker struct {
	// Plaintext asks for no credentials and allows everything.
	Plaintext []string
	// SASL speaks TLS, then PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER.
	SASL []string
	// MTLS speaks TLS and demands a client certificate.
	MTLS []string

	// CAFile verifies the broker. CertFile and KeyFile identify a super user.
	CAFile, CertFile, KeyFile string
	// Plain is a super user, and the only one who can log in with PLAIN.
	Plain User
}

// A User can log in to the [SecureBroker].
type User struct{ Name, Password string }

// Principal returns the user as ACLs name it.
func (u User) Principal() string { return "User:" + u.Name }

// Secure returns the shared broker that has TLS, SASL and ACLs.
func Secure(t testing.TB) SecureBroker {
	t.Helper()
	certs := require(t, servers.CertsVar)
	return SecureBroker{
		Plaintext: BrokersV1(t),
		SASL:      strings.Split(require(t, servers.SASLBrokersVar), ","),
		MTLS:      strings.Split(require(t, servers.MTLSBrokersVar), ","),
		CAFile:    filepath.Join(certs, servers.CAFile),
		CertFile:  filepath.Join(certs, servers.ClientCertFile),
		KeyFile:   filepath.Join(certs, servers.ClientKeyFile),
		Plain:     User{servers.SuperUser, servers.PlainPassword},
	}
}

// TLS returns a configuration that trusts the broker and has no certificate.
func (b SecureBroker) TLS(t testing.TB) *tls.Config {
	t.Helper()
	ca, err := os.ReadFile(b.CAFile)
	check(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	return &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
}

// MutualTLS is like [SecureBroker.TLS], with the super user's certificate.
func (b SecureBroker) MutualTLS(t testing.TB) *tls.Config {
	t.Helper()
	cert, err := tls.LoadX509KeyPair(b.CertFile, b.KeyFile)
	check(t, err)
	config := b.TLS(t)
	config.Certificates = []tls.Certificate{cert}
	return config
}

// Token returns an unsigned OAUTHBEARER token for the super user.
func (b SecureBroker) Token() string {
	encode := func(s string) string { return base64.RawURLEncoding.EncodeToString([]byte(s)) }
	now := time.Now().Unix()
	claims := fmt.Sprintf(`{"sub":%q,"iat":%d,"exp":%d}`, servers.SuperUser, now-60, now+3600)
	return encode(`{"alg":"none"}`) + "." + encode(claims) + "."
}

// NewUser creates a user with no rights, and waits until it can log in with
// both SCRAM mechanisms. Grant it rights through [Admin] on Plaintext.
func (b SecureBroker) NewUser(t testing.TB) User {
	t.Helper()
	admin, user := Admin(t, b.Plaintext), User{Name(t), rand.Text()}
	auth := scram.Auth{User: user.Name, Pass: user.Password}
	for kind, mechanism := range map[kadm.ScramMechanism]sasl.Mechanism{
		kadm.ScramSha256: auth.AsSha256Mechanism(),
		kadm.ScramSha512: auth.AsSha512Mechanism(),
	} {
		altered, err := admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{
			{User: user.Name, Password: user.Password, Mechanism: kind, Iterations: 4096},
		})
		check(t, err)
		check(t, altered.Error())

		client, err := kgo.NewClient(kgo.SeedBrokers(b.SASL...), kgo.DialTLSConfig(b.TLS(t)), kgo.SASL(mechanism))
		check(t, err)
		t.Cleanup(client.Close)
		Eventually(t, "the new user can log in", func() bool { return client.Ping(t.Context()) == nil })
	}
	return user
}
