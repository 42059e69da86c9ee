package servers

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"path/filepath"
	"time"
)

// The PEM files in the directory that [CertsVar] names.
const (
	CAFile         = "ca.pem"
	ClientCertFile = "client.pem"
	ClientKeyFile  = "client.key"
	brokerKeyStore = "broker.pem"
)

// writeCerts makes a throw-away authority, and has it certify a broker on
// loopback and a client named [SuperUser].
func writeCerts(dir string) error {
	ca, err := issue(nil, &x509.Certificate{
		Subject: pkix.Name{CommonName: "Ferry test authority"},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
	if err != nil {
		return err
	}
	broker, brokerErr := issue(ca, &x509.Certificate{
		Subject:     pkix.Name{CommonName: "broker"},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.ParseIP(loopback)},
	})
	client, clientErr := issue(ca, &x509.Certificate{Subject: pkix.Name{CommonName: SuperUser}})
	if err := errors.Join(brokerErr, clientErr); err != nil {
		return err
	}
	return errors.Join(
		writeFile(filepath.Join(dir, CAFile), ca.certPEM),
		writeFile(filepath.Join(dir, brokerKeyStore), broker.keyPEM, broker.certPEM),
		writeFile(filepath.Join(dir, ClientCertFile), client.certPEM),
		writeFile(filepath.Join(dir, ClientKeyFile), client.keyPEM),
	)
}

type identity struct {
	cert            *x509.Certificate
	key             *ecdsa.PrivateKey
	certPEM, keyPEM string
}

// issue certifies a new key. With no issuer, the certificate signs itself.
func issue(issuer *identity, template *x509.Certificate) (*identity, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	if issuer == nil {
		issuer = &identity{cert: template, key: key}
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, issuer.cert, key.Public(), issuer.key)
	if err != nil {
		return nil, err
	}
	cert, certErr := x509.ParseCertificate(certDER)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	return &identity{
		cert:    cert,
		key:     key,
		certPEM: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})),
		keyPEM:  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})),
	}, errors.Join(certErr, keyErr)
}
