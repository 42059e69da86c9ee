package kafka_test

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

func open(t *testing.T, p *kafka.Publisher, outbox ferry.Meta, lane int) ferry.Producer {
	t.Helper()
	testkit.Must(t, p.Prepare(t.Context(), outbox))
	producer, err := p.Open(t.Context(), outbox, lane)
	testkit.Must(t, err)
	t.Cleanup(producer.Close)
	return producer
}

func produce(t *testing.T, brokers []string, records ...*kgo.Record) {
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	testkit.Must(t, err)
	defer client.Close()
	testkit.Must(t, client.ProduceSync(t.Context(), records...).FirstErr())
}

func TestUnfitReceiptsTopicIsRefused(t *testing.T) {
	t.Parallel()
	brokers := testkit.Brokers(t)
	for fault, topic := range map[string]string{
		`cleanup.policy is "delete"`:         testkit.Topic(t, brokers, 2),
		`cleanup.policy is "compact,delete"`: testkit.Topic(t, brokers, 2, "cleanup.policy=compact,delete"),
		"it has 1 partitions":                testkit.Topic(t, brokers, 1, "cleanup.policy=compact"),
	} {
		p := newPublisher(t, kafka.Cluster{Brokers: brokers}, kafka.Config{Transactional: true, ReceiptsTopic: topic})
		testkit.WantError(t, p.Prepare(t.Context(), newOutbox(t, brokers, 2)), ferry.ErrFatal, topic, fault)
	}
}

func TestReceiptIsFoundFarBehindOthers(t *testing.T) {
	t.Parallel()
	brokers := testkit.Brokers(t)
	outbox, topic := newOutbox(t, brokers, 1), testkit.Topic(t, brokers, 1)
	producer := open(t, newPublisher(t, kafka.Cluster{Brokers: brokers}, kafka.Config{Transactional: true}), outbox, 0)
	for _, token := range []string{"", "first", "second"} {
		if token != "" {
			testkit.Must(t, producer.Send(t.Context(), messages(topic, "x"), token))
		}
		var others []*kgo.Record
		for range 1500 {
			others = append(others, &kgo.Record{Topic: "ferry-receipts-" + outbox.ID, Key: []byte("other"), Value: []byte("\x01other")})
		}
		produce(t, brokers, others...)
		if got, err := producer.Receipt(t.Context(), producer.Writer()); got != token || err != nil {
			t.Fatalf("the receipt is %q, not %q: %v", got, token, err)
		}
	}
}

func TestReceiptBehindAnOpenTransactionIsAnErrorNotAnAnswer(t *testing.T) {
	t.Parallel()
	brokers := testkit.Brokers(t)
	cluster, proxy := proxied(t, brokers)
	outbox, topic := newOutbox(t, brokers, 1), testkit.Topic(t, brokers, 1)
	stuck := open(t, newPublisher(t, cluster, kafka.Config{Transactional: true, TransactionalID: "stuck"}), outbox, 0)
	reader := open(t, newPublisher(t, kafka.Cluster{Brokers: brokers}, kafka.Config{}), outbox, 0)
	commit, sent := proxy.Hold(kmsg.EndTxn), make(chan error)
	go func() { sent <- stuck.Send(t.Context(), messages(topic, "x"), "token") }()
	testkit.Receive(t, "the request", commit.Hit())

	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	_, err := reader.Receipt(ctx, stuck.Writer())
	testkit.WantError(t, err, context.DeadlineExceeded, "read the receipt")
	commit.Release()
	testkit.Must(t, testkit.Receive(t, "the result", sent))
	if got, err := reader.Receipt(t.Context(), stuck.Writer()); got != "token" || err != nil {
		t.Fatalf("the receipt is %q: %v", got, err)
	}
}

func TestReceiptOfFormat1IsReadAndANewerOneRefused(t *testing.T) {
	t.Parallel()
	data, err := os.ReadFile("testdata/receipt-1.json")
	testkit.Must(t, err)
	var frozen struct{ Writer, Key, Value, Token string }
	testkit.Must(t, json.Unmarshal(data, &frozen))

	brokers := testkit.Brokers(t)
	outbox, topic := newOutbox(t, brokers, 2), testkit.Topic(t, brokers, 1)
	rename := strings.NewReplacer("00112233aabbccdd", outbox.ID).Replace
	receipts, writer, key := "ferry-receipts-"+outbox.ID, rename(frozen.Writer), []byte(rename(frozen.Key))
	producer := open(t, newPublisher(t, kafka.Cluster{Brokers: brokers}, kafka.Config{Transactional: true}), outbox, 1)
	produce(t, brokers, &kgo.Record{Topic: receipts, Partition: 1, Key: key, Value: []byte(frozen.Value)})
	testkit.Must(t, producer.Fence(t.Context(), writer))
	if got, err := producer.Receipt(t.Context(), writer); got != frozen.Token || err != nil {
		t.Fatalf("the receipt is %q: %v", got, err)
	}

	testkit.Must(t, producer.Send(t.Context(), messages(topic, "x"), frozen.Token))
	written := testkit.ReadCommitted(t, brokers, receipts)
	if r := written[len(written)-1]; producer.Writer() != writer || string(r.Key) != string(key) || string(r.Value) != frozen.Value || r.Partition != 1 {
		t.Errorf("writer %q wrote %q=%q to partition %d", producer.Writer(), r.Key, r.Value, r.Partition)
	}

	produce(t, brokers, &kgo.Record{Topic: receipts, Partition: 1, Key: key, Value: []byte("\x02later")})
	_, err = producer.Receipt(t.Context(), writer)
	testkit.WantError(t, err, ferry.ErrNewerFormat)
	testkit.WantError(t, producer.Fence(t.Context(), "2"+writer[1:]), ferry.ErrNewerFormat)
}

func TestDiagnoseFindsRisksAndDisturbsNoProducer(t *testing.T) {
	t.Parallel()
	brokers := testkit.BrokersV1(t)
	outbox, missing := newOutbox(t, brokers, 1), testkit.Name(t)
	risky := testkit.Topic(t, brokers, 1, "unclean.leader.election.enable=true", "max.message.bytes=5000")
	cluster := kafka.Cluster{Brokers: brokers}
	working := open(t, newPublisher(t, cluster, kafka.Config{Transactional: true}), outbox, 0)
	findings, err := newPublisher(t, cluster, kafka.Config{Transactional: true, Topics: []string{risky, missing}}).Diagnose(t.Context(), outbox)
	testkit.Must(t, err)

	for _, want := range []ferry.Finding{
		{Check: "unclean election", Severity: ferry.SeverityProblem, Detail: risky},
		{Check: "size limit", Severity: ferry.SeverityWarning, Detail: "5000 bytes"},
		{Check: "in-sync replicas", Severity: ferry.SeverityWarning, Detail: risky},
		{Check: "topic " + missing, Severity: ferry.SeverityProblem, Detail: "does not exist"},
		{Check: "transaction protocol", Severity: ferry.SeverityWarning, Detail: "protocol 1"},
		{Check: "receipts topic", Severity: ferry.SeverityOK, Detail: "is compacted"},
		{Check: "transactional ids", Severity: ferry.SeverityOK},
	} {
		if !slices.ContainsFunc(findings, func(f ferry.Finding) bool {
			return f.Check == want.Check && f.Severity == want.Severity && strings.Contains(f.Detail, want.Detail) && (f.Remedy == "") == (f.Severity == ferry.SeverityOK)
		}) {
			t.Errorf("nothing like %+v is among %+v", want, findings)
		}
	}
	testkit.Must(t, working.Send(t.Context(), messages(risky, "x"), "token"))
}

func TestEnsureTopicCreatesThenOnlyConfigures(t *testing.T) {
	t.Parallel()
	brokers, topic := testkit.Brokers(t), testkit.Name(t)
	cluster, admin := kafka.Cluster{Brokers: brokers}, testkit.Admin(t, brokers)
	t.Cleanup(func() { _, _ = admin.DeleteTopic(context.Background(), topic) })
	for i, retention := range []string{"1000000", "2000000"} {
		created, err := kafka.EnsureTopic(t.Context(), cluster, topic, kafka.TopicConfig{Partitions: 3, Settings: map[string]string{"retention.ms": retention}})
		if err != nil || created != (i == 0) {
			t.Fatalf("call %d created the topic: %v; error: %v", i+1, created, err)
		}
		configs, err := admin.DescribeTopicConfigs(t.Context(), topic)
		testkit.Must(t, err)
		for _, c := range configs[0].Configs {
			if c.Key == "retention.ms" && c.MaybeValue() != retention {
				t.Errorf("retention.ms is %s, not %s", c.MaybeValue(), retention)
			}
		}
	}
	_, err := kafka.EnsureTopic(t.Context(), cluster, topic, kafka.TopicConfig{Partitions: 4})
	testkit.WantError(t, err, ferry.ErrFatal, "3 partitions, not 4")
	_, err = kafka.EnsureTopic(t.Context(), cluster, topic, kafka.TopicConfig{Settings: map[string]string{"no.such.setting": "1"}})
	testkit.WantError(t, err, ferry.ErrFatal, "no.such.setting")
}
