package kafka_test

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

// makeAgain deletes a topic, and creates another of the same name.
func makeAgain(t *testing.T, brokers []string, topic string, partitions int32, settings map[string]*string) {
	t.Helper()
	admin := testkit.Admin(t, brokers)
	_, err := admin.DeleteTopic(t.Context(), topic)
	testkit.Must(t, err)
	created, err := admin.CreateTopic(t.Context(), partitions, -1, settings, topic)
	testkit.Must(t, err)
	testkit.Eventually(t, "the new topic has leaders", func() bool {
		admin := testkit.Admin(t, brokers)
		topics, _ := admin.ListTopics(t.Context(), topic)
		ends, err := admin.ListEndOffsets(t.Context(), topic)
		return topics[topic].ID == created.ID && err == nil && ends.Error() == nil
	})
}

func TestSenderFollowsATopicThatIsMadeAgain(t *testing.T) {
	t.Parallel()
	underBothProtocols(t, func(t *testing.T, brokers []string) {
		t.Parallel()
		inBothModes(t, func(t *testing.T, cfg kafka.Config) {
			if cfg.Transactional {
				cfg.TransactionalID = testkit.Name(t)
			}
			topic, other := testkit.Topic(t, brokers, 3), testkit.Topic(t, brokers, 1)
			s := newSender(t, kafka.Cluster{Brokers: brokers}, cfg)
			testkit.Must(t, send(t, s, topic, "gone"))

			makeAgain(t, brokers, topic, 1, map[string]*string{"max.message.bytes": new("5000")})
			_, err := s.SendBatch(t.Context(), append(messages(other, "once"), messages(topic, "1", "2")...)...)
			testkit.Must(t, err)
			wantValues(t, brokers, topic, "1", "2")
			wantValues(t, brokers, other, "once")
			if err := send(t, s, topic, strings.Repeat("x", 6000)); !errors.Is(err, ferry.ErrTooLarge) || errors.Is(err, kerr.UnknownTopicID) {
				t.Errorf("a message over the new topic's limit got %v", err)
			}
		})
	})
}

func TestRelayFollowsTopicsThatAreMadeAgain(t *testing.T) {
	t.Parallel()
	underBothProtocols(t, func(t *testing.T, brokers []string) {
		t.Parallel()
		inBothModes(t, func(t *testing.T, cfg kafka.Config) {
			r, topic := newRig(t, brokers, 2), testkit.Topic(t, brokers, 3)
			if cfg.Transactional {
				cfg.ReceiptsTopic = testkit.Topic(t, brokers, 2, "cleanup.policy=compact")
			}
			pub := r.publisher(cfg)
			testkit.Run(t, testkit.NewRelay(t, r.store, pub, ferry.RelayConfig{Logger: slog.New(slog.NewTextHandler(r, nil))}))
			r.write(16, 10, topic)
			r.await(0)

			makeAgain(t, brokers, topic, 1, nil)
			delete(r.written, topic)
			r.write(16, 20, topic)
			r.await(0)
			r.arrived(topic, 1)
			r.awaitLog("a topic was deleted and created again", topic)
			if !cfg.Transactional {
				return
			}

			makeAgain(t, brokers, cfg.ReceiptsTopic, 2, nil)
			testkit.Must(t, pub.Writable(t.Context(), cfg.ReceiptsTopic)) // spares the wait for the next look at it
			r.awaitLog("the receipts topic was deleted and created again")
			r.write(16, 20, topic)
			testkit.Eventually(t, "the new topic is refused, or used", func() bool {
				return r.logged("lets receipts expire") > 0 || testkit.Status(t, r.store).Pending == 0
			})
			if r.logged("lets receipts expire") == 0 {
				t.Fatal("the relay used a receipts topic that is not compacted")
			}
			_, err := kafka.EnsureTopic(t.Context(), kafka.Cluster{Brokers: brokers}, cfg.ReceiptsTopic, kafka.TopicConfig{Settings: map[string]string{"cleanup.policy": "compact"}})
			testkit.Must(t, err)
			r.await(0)
			r.arrived(topic, 1)
		})
	})
}
