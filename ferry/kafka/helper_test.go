package kafka_test

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/internal/testkit/faultproxy"
)

func newSender(t *testing.T, cluster kafka.Cluster, cfg kafka.Config) *kafka.Sender {
	t.Helper()
	cfg.Logger = slog.New(slog.DiscardHandler)
	s, err := kafka.NewSender(cluster, cfg)
	testkit.Must(t, err)
	t.Cleanup(s.Close)
	return s
}

func newPublisher(t *testing.T, cluster kafka.Cluster, cfg kafka.Config) *kafka.Publisher {
	t.Helper()
	p, err := kafka.NewPublisher(cluster, cfg)
	testkit.Must(t, err)
	t.Cleanup(p.Close)
	return p
}

// newOutbox also arranges for its receipts topic to be deleted.
func newOutbox(t *testing.T, brokers []string, lanes int) ferry.Meta {
	t.Helper()
	outbox, err := ferry.NewMeta("test", lanes)
	testkit.Must(t, err)
	admin := testkit.Admin(t, brokers)
	t.Cleanup(func() { _, _ = admin.DeleteTopic(context.Background(), "ferry-receipts-"+outbox.ID) })
	return outbox
}

func proxied(t *testing.T, brokers []string) (kafka.Cluster, *faultproxy.Proxy) {
	proxy := faultproxy.New()
	t.Cleanup(proxy.Close)
	return kafka.Cluster{Brokers: brokers, Options: []kgo.Opt{kgo.Dialer(proxy.Dial)}}, proxy
}

func underBothProtocols(t *testing.T, test func(t *testing.T, brokers []string)) {
	t.Run("protocol 1", func(t *testing.T) { test(t, testkit.BrokersV1(t)) })
	t.Run("protocol 2", func(t *testing.T) { test(t, testkit.Brokers(t)) })
}

func messages(topic string, values ...string) (msgs []ferry.Message) {
	for _, v := range values {
		msgs = append(msgs, ferry.Message{Topic: topic, Key: []byte("k"), Value: []byte(v)})
	}
	return msgs
}

func send(t *testing.T, s *kafka.Sender, topic string, values ...string) error {
	_, err := s.SendBatch(t.Context(), messages(topic, values...)...)
	return err
}

func wantValues(t *testing.T, brokers []string, topic string, want ...string) {
	t.Helper()
	var got []string
	for _, r := range testkit.ReadCommitted(t, brokers, topic) {
		got = append(got, string(r.Value))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the topic has %.20q; want %.20q", got, want)
	}
}

// A hookLog records which hooks ran. Closing their owner completes it.
type hookLog struct{ testkit.Log[string] }

func (l *hookLog) hooks() []kafka.Hooks {
	return []kafka.Hooks{{
		OnConnect:          func(kafka.ProducerInfo) { l.Add("connect") },
		OnDisconnect:       func(kafka.ProducerInfo) { l.Add("disconnect") },
		OnPublished:        func(kafka.PublishInfo) { l.Add("publish") },
		OnError:            func(kafka.ProducerInfo, error) { l.Add("error") },
		OnProducerFenced:   func(kafka.ProducerInfo, error) { l.Add("fenced") },
		OnTransactionAbort: func(kafka.ProducerInfo, error) { l.Add("abort") },
	}}
}

func (l *hookLog) want(t *testing.T, calls string) {
	t.Helper()
	if got := strings.Join(l.Await(t, len(strings.Fields(calls))), " "); got != calls {
		t.Fatalf("the hooks ran as\n%s\nand should have as\n%s", got, calls)
	}
}
