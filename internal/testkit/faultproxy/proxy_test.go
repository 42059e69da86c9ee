package faultproxy_test

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry-outbox/ferry-go/internal/testkit"
	"github.com/ferry-outbox/ferry-go/internal/testkit/faultproxy"
)

// A rig creates a topic through the proxy, and looks behind it for the effect.
type rig struct {
	*testing.T
	proxy   *faultproxy.Proxy
	brokers []string
}

func newRig(t *testing.T) rig {
	t.Parallel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(3))
	testkit.Must(t, err)
	t.Cleanup(cluster.Close)
	proxy := faultproxy.New()
	t.Cleanup(proxy.Close)
	return rig{t, proxy, cluster.ListenAddrs()}
}

func (r rig) client(opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(opts, kgo.RequestRetries(0))...)
	testkit.Must(r, err)
	r.Cleanup(client.Close)
	return client
}

func (r rig) create() <-chan error {
	admin := kadm.NewClient(r.client(kgo.SeedBrokers(r.brokers...), kgo.Dialer(r.proxy.Dial)))
	result := make(chan error, 1)
	go func() {
		_, err := admin.CreateTopic(r.Context(), 1, 1, nil, "topic")
		result <- err
	}()
	return result
}

func (r rig) wantCreated(want bool) {
	r.Helper()
	topics, err := testkit.Admin(r, r.brokers).ListTopics(r.Context())
	if err != nil || topics.Has("topic") != want {
		r.Fatalf("topics %v, error %v; want created = %v", topics.Names(), err, want)
	}
}

func TestDroppedRequestNeverArrives(t *testing.T) {
	r := newRig(t)
	fault := r.proxy.DropRequest(kmsg.CreateTopics)
	if err := testkit.Receive(t, "the result", r.create()); err == nil || !fault.Happened() || fault.Reply() != nil {
		t.Fatalf("error %v, happened %v, reply %v", err, fault.Happened(), fault.Reply())
	}
	r.wantCreated(false)
}

func TestDroppedReplyHidesWhatWasDone(t *testing.T) {
	r := newRig(t)
	fault := r.proxy.DropReply(kmsg.CreateTopics)
	if err := testkit.Receive(t, "the result", r.create()); err == nil || !fault.Happened() {
		t.Fatalf("error %v, happened %v", err, fault.Happened())
	}
	r.wantCreated(true)
}

func TestHeldRequestArrivesAfterItsClientHasGone(t *testing.T) {
	r := newRig(t)
	fault := r.proxy.Hold(kmsg.CreateTopics)
	result := r.create()
	testkit.Receive(t, "the request", fault.Hit())
	fault.CutClient()
	if err := testkit.Receive(t, "the result", result); err == nil {
		t.Fatal("the client got an answer")
	}
	r.wantCreated(false)
	fault.Release()
	if reply, ok := fault.Reply().(*kmsg.CreateTopicsResponse); !ok || reply.Topics[0].Topic != "topic" {
		t.Fatalf("reply %+v", reply)
	}
	r.wantCreated(true)
}

func TestHeldReplyArrivesOnRelease(t *testing.T) {
	r := newRig(t)
	fault := r.proxy.HoldReply(kmsg.CreateTopics)
	result := r.create()
	testkit.Receive(t, "the request", fault.Hit())
	r.wantCreated(true)
	if len(result) > 0 {
		t.Fatal("the client got the held reply")
	}
	fault.Release()
	testkit.Must(t, testkit.Receive(t, "the result", result))
}

func TestReleaseDisarms(t *testing.T) {
	r := newRig(t)
	fault := r.proxy.DropRequest(kmsg.CreateTopics)
	fault.Release()
	if err := testkit.Receive(t, "the result", r.create()); err != nil || fault.Happened() {
		t.Fatalf("error %v, happened %v", err, fault.Happened())
	}
}

func TestBlackoutRefusesUntilRestored(t *testing.T) {
	r := newRig(t)
	restore := r.proxy.Blackout()
	if err := testkit.Receive(t, "the result", r.create()); !errors.Is(err, faultproxy.ErrBlackout) {
		t.Fatalf("got %v, want a blackout", err)
	}
	restore()
	testkit.Must(t, testkit.Receive(t, "the result", r.create()))
}

func TestStallDelaysUntilResumed(t *testing.T) {
	r := newRig(t)
	resume := r.proxy.Stall()
	result := r.create()
	testkit.Eventually(t, "the client sends", func() bool { return r.proxy.Count(kmsg.ApiVersions) > 0 })
	r.wantCreated(false)
	resume()
	testkit.Must(t, testkit.Receive(t, "the result", result))
}

func TestListenerKeepsAProducerBehindTheProxy(t *testing.T) {
	r := newRig(t)
	topic := testkit.Topic(t, r.brokers, 1)
	seeds, err := r.proxy.Listen(r.brokers[0])
	testkit.Must(t, err)
	client := r.client(kgo.SeedBrokers(seeds...), kgo.TransactionalID("id"))
	if err := errors.Join(
		client.BeginTransaction(),
		client.ProduceSync(t.Context(), &kgo.Record{Topic: topic}).FirstErr(),
		client.EndTransaction(t.Context(), kgo.TryCommit),
	); err != nil {
		t.Fatal(err)
	}
	for _, key := range []kmsg.Key{kmsg.Produce, kmsg.EndTxn} {
		if got := r.proxy.Count(key); got != 1 {
			t.Errorf("the proxy saw %d %s requests, want 1", got, key.Name())
		}
	}
}
