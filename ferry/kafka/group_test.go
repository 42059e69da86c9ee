package kafka_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

func TestConsumerSharesAGroupWithOtherClients(t *testing.T) {
	t.Parallel()
	for protocol, balancers := range map[string][]kgo.GroupBalancer{
		"range":              {kgo.RangeBalancer(), kgo.RoundRobinBalancer()}, // librdkafka's
		"cooperative-sticky": {kgo.CooperativeStickyBalancer()},               // the first release's
	} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			r := newConsumerRig(t, 2)
			write := func(offset int64) {
				for partition := range int32(2) {
					r.write(partition, fmt.Sprint(partition, ":", offset))
					r.awaitCommit(partition, offset+1)
				}
			}
			handler, seen := consumerValues()
			r.start(handler, kafka.ConsumerConfig{})
			write(0)

			var assigned testkit.Log[int32]
			peer := r.client(kgo.ConsumerGroup(r.group), kgo.ConsumeTopics(r.topic), kgo.Balancers(balancers...), kgo.DisableAutoCommit(),
				kgo.HeartbeatInterval(100*time.Millisecond), kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, p map[string][]int32) {
					for _, partition := range p[r.topic] {
						assigned.Add(partition)
					}
				}))
			theirs := assigned.Await(t, 1)[0]
			groups, err := r.admin.DescribeGroups(t.Context(), r.group)
			testkit.Must(t, err)
			consumerExpect(t, []string{fmt.Sprint(groups[r.group].Protocol, " ", len(groups[r.group].Members))}, protocol+" 2")
			r.write(1-theirs, "ours")
			r.awaitCommit(1-theirs, 2)

			peer.Close()
			r.write(theirs, "theirs")
			r.awaitCommit(theirs, 2)
			consumerExpect(t, seen.All(), "0:0", "1:0", "ours", "theirs")
		})
	}
}

func TestConsumersHandPartitionsOverUnderTheServerSideProtocol(t *testing.T) {
	t.Parallel()
	r := newConsumerRig(t, 2)
	var assigned testkit.Log[int32]
	handler, seen := consumerValues()
	cfg := kafka.ConsumerConfig{
		GroupOptions: []kgo.GroupOpt{kgo.ServerSideBalancer()},
		Hooks:        []kafka.ConsumerHooks{{OnAssigned: func(_ string, partition int32) { assigned.Add(partition) }}},
	}
	write := func(offset int64) {
		for partition := range int32(2) {
			r.write(partition, fmt.Sprint(partition, ":", offset))
			r.awaitCommit(partition, offset+1)
		}
	}
	r.start(handler, cfg)
	write(0)
	r.start(handler, cfg)
	assigned.Await(t, 3)
	write(1)
	consumerExpect(t, seen.All(), "0:0", "1:0", "0:1", "1:1")
	groups, err := r.admin.DescribeConsumerGroups(t.Context(), r.group)
	if err != nil || len(groups[r.group].Members) != 2 {
		t.Errorf("the new protocol describes the group as %+v, with the error %v", groups[r.group], err)
	}
}

func TestConsumerReportsABrokerWithoutTheServerSideProtocol(t *testing.T) {
	t.Parallel()
	brokers := newFake(t, kfake.MaxVersions(kversion.V3_7_0())).ListenAddrs()
	r := &consumerRig{T: t, cluster: kafka.Cluster{Brokers: brokers}, admin: testkit.Admin(t, brokers), topic: "good", group: "g"}
	var trouble testkit.Log[error]
	handler, seen := consumerValues()
	r.write(0, "1")
	r.start(handler, kafka.ConsumerConfig{GroupOptions: []kgo.GroupOpt{kgo.ServerSideBalancer()}, Hooks: []kafka.ConsumerHooks{{OnError: trouble.Add}}})
	testkit.WantError(t, trouble.Await(t, 1)[0], ferry.ErrRetriable, "ServerSideBalancer", "Kafka 4.0 or later")
	seen.Await(t, 1) // as in the first release
}

func TestBrokerMayCreateAConsumersDeadLetterTopic(t *testing.T) {
	t.Parallel()
	brokers := newFake(t, kfake.AllowAutoTopicCreation()).ListenAddrs()
	cluster := kafka.Cluster{Brokers: brokers, Options: []kgo.Opt{kgo.AllowAutoTopicCreation()}}
	r := &consumerRig{T: t, cluster: cluster, admin: testkit.Admin(t, brokers), topic: "good", group: "g"}
	r.write(0, "1")
	r.start(func(context.Context, ferry.Message) error { return ferry.ErrUndecodable },
		kafka.ConsumerConfig{OnUndecodable: kafka.PolicyDeadLetter, DeadLetterTopic: "on-demand"})
	r.awaitCommit(0, 1)
	wantValues(t, brokers, "on-demand", "1")
}

func TestConsumersDeadLetterIsMadeToFit(t *testing.T) {
	t.Parallel()
	bury := func(r *consumerRig, dead string, size int) {
		r.writeWith(r.client(kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerBatchMaxBytes(4<<20)), 0, strings.Repeat("x", size), "whole")
		r.start(func(context.Context, ferry.Message) error { return ferry.ErrUndecodable },
			kafka.ConsumerConfig{OnUndecodable: kafka.PolicyDeadLetter, DeadLetterTopic: dead})
		r.awaitCommit(0, 2)
		wantValues(r.T, r.cluster.Brokers, dead, "", "whole")
		letter := testkit.ReadCommitted(r, r.cluster.Brokers, dead)[0]
		last := letter.Headers[len(letter.Headers)-1]
		consumerExpect(r, []string{string(letter.Key), last.Key, string(last.Value)}, "key", "ferry-dead-omitted", "value")
	}
	t.Run("the original was compressed", func(t *testing.T) {
		r := newConsumerRig(t, 1)
		bury(r, testkit.Topic(t, r.cluster.Brokers, 1), 2<<20)
	})
	t.Run("the limit is low and hidden", func(t *testing.T) {
		fake := newFake(t)
		brokers := fake.ListenAddrs()
		dead := testkit.Topic(t, brokers, 1, "max.message.bytes=10000")
		hidden := fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Err: kerr.InvalidRequest, Count: -1})
		bury(&consumerRig{T: t, cluster: kafka.Cluster{Brokers: brokers}, admin: testkit.Admin(t, brokers), topic: "good", group: "g"}, dead, 20_000)
		if hidden.Hits() == 0 {
			t.Error("the limit was not asked for")
		}
	})
}
