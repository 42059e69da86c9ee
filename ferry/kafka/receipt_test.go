package kafka_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

// leaveOpen writes events and leaves them as a batch that is open under another
// outbox id, as a dump under load does.
func (r *rig) leaveOpen(topic, receipts string) {
	r.write(8, 0, topic)
	_, err := r.store.Claim(r.Context(), ferry.Claim{Token: "dumped", Writer: "1/" + receipts + "/" + receipts + "-0", MaxRows: 100, MaxBytes: 1 << 20})
	testkit.Must(r, err)
}

func TestBatchWhoseReceiptsTopicDoesNotExistIsDelivered(t *testing.T) {
	t.Parallel()
	brokers := testkit.Brokers(t)
	inBothModes(t, func(t *testing.T, cfg kafka.Config) {
		r, topic, old := newRig(t, brokers, 1), testkit.Topic(t, brokers, 1), testkit.Name(t)
		cfg.ReceiptsTopic = testkit.Topic(t, brokers, 1, "cleanup.policy=compact")
		r.leaveOpen(topic, old)
		r.run(cfg)
		r.await(0)
		r.arrived(topic, 1)
		r.awaitLog("level=ERROR", "may repeat", old)
	})
}

func TestReceiptsTopicIsNotTakenForGoneOnWeakEvidence(t *testing.T) {
	t.Parallel()
	for name, code := range map[string]*kerr.Error{"stale metadata": kerr.UnknownTopicOrPartition, "no right": kerr.TopicAuthorizationFailed} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fake := newFake(t)
			r := newRig(t, fake.ListenAddrs(), 1)
			r.leaveOpen("good", "old")
			landed := open(t, r.publisher(kafka.Config{Transactional: true}), r.store.Meta(), 0)
			testkit.Must(t, fake.CreateTopic("old", 1, nil))
			produce(t, r.brokers, &kgo.Record{Topic: "old", Key: []byte("old-0"), Value: []byte("\x01dumped")})

			hidden := fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Topic: "old", Err: code, Count: -1})
			_, err := landed.Receipt(t.Context(), "1/old/old-0")
			testkit.WantError(t, err, code)
			hidden.Remove()
			if token, err := landed.Receipt(t.Context(), "1/old/old-0"); token != "dumped" {
				t.Errorf("the receipt is %q: %v", token, err)
			}
		})
	}
}

func TestLaneThatCannotTellNamesTheCommandThatReleasesIt(t *testing.T) {
	t.Parallel()
	fake := newFake(t)
	r := newRig(t, fake.ListenAddrs(), 1)
	noCreate := fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Topic: "old", Err: kerr.TopicAuthorizationFailed, Count: -1,
		When: func(req kmsg.Request) bool { return req.(*kmsg.CreateTopicsRequest).ValidateOnly }})
	r.leaveOpen("good", "old")
	r.run(kafka.Config{Transactional: true})
	r.awaitLog("lane failed", "ferry topics ensure old --partitions 1 --config cleanup.policy=compact")
	if wantValues(t, r.brokers, "good"); noCreate.Hits() == 0 {
		t.Error("the controller was not asked")
	}
	_, err := kafka.EnsureTopic(t.Context(), kafka.Cluster{Brokers: r.brokers}, "old", kafka.TopicConfig{Partitions: 1, Settings: map[string]string{"cleanup.policy": "compact"}})
	testkit.Must(t, err)
	r.await(0)
	r.arrived("good", 1)
}
