package kafka

import (
	"context"
	"crypto/tls"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/ferry-outbox/ferry-go/ferry/internal/kafkax"
)

// A Cluster says how to reach Kafka.
type Cluster struct {
	// Brokers are host:port addresses to start from.
	Brokers []string

	// ClientID names the client in the brokers' logs and quotas.
	// Empty means "ferry".
	ClientID string

	// TLS turns on TLS, and with a client certificate, mutual TLS.
	TLS *tls.Config

	// SASL is a mechanism from franz-go's pkg/sasl: plain, scram, oauth, or
	// aws for MSK IAM.
	SASL sasl.Mechanism

	// Options are passed to every franz-go client. Those that would void a
	// promise, such as a partitioner or a transactional id, are refused.
	Options []kgo.Opt
}

func (c Cluster) newClient(opts ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(kafkax.Cluster(c).ClientOptions(opts...)...)
}

// ping tries each broker once, so it tells at once that none can be reached.
func (c Cluster) ping(ctx context.Context, client *kgo.Client) error {
	ctx, cancel := context.WithTimeout(ctx, kafkax.AdminTimeout)
	defer cancel()
	if err := client.Ping(ctx); err != nil {
		return fail("connect to "+strings.Join(c.Brokers, ","), err)
	}
	return nil
}

// transactionProtocol returns 1, or 2 where the cluster has turned that on.
func transactionProtocol(ctx context.Context, client *kgo.Client) (int16, error) {
	ctx, cancel := context.WithTimeout(ctx, kafkax.AdminTimeout)
	defer cancel()
	resp, err := kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, client)
	if err != nil {
		return 0, err
	}
	for _, f := range resp.FinalizedFeatures {
		if f.Name == "transaction.version" {
			return max(1, f.MaxVersionLevel), nil
		}
	}
	return 1, nil
}

func (c Cluster) check() error {
	if err := kafkax.Cluster(c).Check(); err != nil {
		return fmt.Errorf("kafka: %w", err)
	}
	return nil
}
