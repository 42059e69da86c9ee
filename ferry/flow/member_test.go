package flow

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

func TestGroupChangesItsProtocolOneMemberAtATime(t *testing.T) {
	r := setUp(t, 2)
	write := func(event string, offset int64) {
		for partition := range int32(2) {
			r.write(partition, fmt.Sprint("k", partition, "=", event))
			r.awaitCommit(partition, offset)
		}
	}
	old := r.start(concat(), Config{FlushCount: 1})
	write("1", 1)
	groupRig{r, true}.start(concat(), Config{FlushCount: 1}).recoveries.Await(r, 1)
	write("2", 2)
	r.equal("the classic member's events", len(old.folded.Await(r, 3)), 3)
	r.must(old.stop())
	write("3", 3)
	r.expectSaved(0, 3, "k0=123")
	r.expectSaved(1, 3, "k1=123")
}

func TestStoppedMemberReleasesItsInstanceID(t *testing.T) {
	r := groupRig{setUp(t, 1), true}
	a := r.start(concat(), Config{GroupOptions: []kgo.GroupOpt{kgo.InstanceID("a")}})
	a.recoveries.Await(r, 1)
	r.must(a.stop())
	groups, err := r.admin.DescribeConsumerGroups(r.Context(), r.group)
	r.must(err)
	r.equal("the epoch, which marks a member that is away", groups[r.group].Members[0].MemberEpoch, int32(-2))
}

func TestRefusesAGroupProtocolThatCannotBeUsed(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		versions *kversion.Versions
		off      bool
		balancer kgo.GroupBalancer
	}{
		"an old broker":    {kversion.V3_7_0(), false, kgo.RangeBalancer()},
		"it is turned off": {kversion.V4_2_0(), true, kgo.RangeBalancer()},
		"another balancer": {kversion.V4_2_0(), false, kgo.RoundRobinBalancer()},
	} {
		t.Run(name, func(t *testing.T) {
			fake := kfake.MustCluster(kfake.NumBrokers(1), kfake.MaxVersions(c.versions))
			t.Cleanup(fake.Close)
			if c.off {
				fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ConsumerGroupHeartbeat}, Err: kerr.UnsupportedVersion, Count: -1})
			}
			r := newRig(t, fake.ListenAddrs(), 1)
			a := r.start(concat(), Config{GroupOptions: []kgo.GroupOpt{kgo.ServerSideBalancer(), kgo.Balancers(c.balancer)}})
			r.refused(a, ferry.ErrInvalid, "Kafka 4.0 or later")
			r.equal("initialisations", a.proxy.Count(kmsg.InitProducerID), 0)
		})
	}
}

// rotating is the secure broker, with a password that is wrong unless right is set.
func rotating(t *testing.T, right *atomic.Bool) *kafka.Cluster {
	secure := testkit.Secure(t)
	return &kafka.Cluster{Brokers: secure.SASL, TLS: secure.TLS(t), SASL: plain.Plain(func(context.Context) (plain.Auth, error) {
		if right.Load() {
			return plain.Auth{User: secure.Plain.Name, Pass: secure.Plain.Password}, nil
		}
		return plain.Auth{User: secure.Plain.Name, Pass: "rotated"}, nil
	})}
}

func TestOutlastsRefusedLoginsOnceOneHasWorked(t *testing.T) {
	t.Parallel()
	secure := testkit.Secure(t)
	r := newRig(t, secure.Plaintext, 1)
	var right atomic.Bool
	r.cluster = rotating(t, &right)
	r.refused(r.start(concat(), Config{}), ferry.ErrFatal, "SASL_AUTHENTICATION_FAILED")

	right.Store(true)
	a := r.node(concat(), Config{FlushCount: 1})
	var tenures atomic.Int32
	run := a.runTenure
	a.runTenure = func(ctx context.Context, w *worker) error {
		right.Store(tenures.Add(1) > 1)
		return run(ctx, w)
	}
	err := a.start().errors.Await(r, 1)[0]
	if testkit.WantError(t, err, ferry.ErrRetriable, "SASL_AUTHENTICATION_FAILED"); errors.Is(err, ferry.ErrFatal) {
		t.Errorf("it is fatal too: %v", err)
	}
	r.write(0, "1")
	r.awaitCommit(0, 1)
	r.must(a.stop())
}

func TestViewOutlastsRefusedLoginsOnceOneHasWorked(t *testing.T) {
	t.Parallel()
	secure := testkit.Secure(t)
	var right atomic.Bool
	var dialled testkit.Log[net.Conn]
	cluster := rotating(t, &right)
	cluster.Options = []kgo.Opt{kgo.WithHooks(onConnect(dialled.Add))}
	var warned atomic.Bool
	log := slog.NewTextHandler(t.Output(), &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if err, _ := a.Value.Any().(error); errors.Is(err, kerr.SaslAuthenticationFailed) {
			warned.Store(true)
		}
		return a
	}})
	view, err := NewView(*cluster, testkit.Topic(t, secure.Plaintext, 1, "cleanup.policy=compact"), text{}, ViewConfig{Logger: slog.New(log)})
	testkit.Must(t, err)
	testkit.WantError(t, view.Run(t.Context()), ferry.ErrFatal, "SASL_AUTHENTICATION_FAILED")

	right.Store(true)
	running := testkit.Go(t, view.Run)
	testkit.Eventually(t, "the view catches up", func() bool { return view.CatchUp(t.Context()) == nil })
	right.Store(false)
	for _, conn := range dialled.All() {
		_ = conn.Close()
	}
	testkit.Eventually(t, "the view warns of the refusal", warned.Load)
	right.Store(true)
	testkit.Must(t, view.CatchUp(t.Context()))
	testkit.Must(t, running.Stop())
}

// onConnect is a hook that gets each new connection.
type onConnect func(net.Conn)

func (f onConnect) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, conn net.Conn, err error) {
	if err == nil {
		f(conn)
	}
}

func TestPartitionsConnectAtAPace(t *testing.T) {
	t.Parallel()
	// The last partition starts a second after the first, in either case.
	for name, partitions := range map[string]int{"plain": 18, "with logins": 6} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, testkit.Secure(t).Plaintext, partitions)
			if name == "with logins" {
				var right atomic.Bool
				right.Store(true)
				r.cluster = rotating(t, &right)
			}
			a := r.node(concat(), Config{})
			var starts testkit.Log[time.Time]
			a.runTenure = func(ctx context.Context, _ *worker) error {
				starts.Add(time.Now())
				<-ctx.Done()
				return nil
			}
			began := time.Now()
			a.start()
			r.equal("the last partition waited its turn", starts.Await(r, partitions)[partitions-1].Sub(began) >= time.Second, true)
		})
	}
}

func TestCompressesOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	for want, opts := range map[kgo.CompressionCodecType][]kgo.Opt{kgo.CodecNone: nil, kgo.CodecLz4: {kgo.ProducerBatchCompression(kgo.Lz4Compression())}} {
		r := newRig(t, testkit.Brokers(t), 1)
		r.cluster = &kafka.Cluster{Brokers: r.brokers, Options: opts}
		out := testkit.Topic(t, r.brokers, 1)
		r.write(0, strings.Repeat("x", 5000))
		r.start(concat(emitTo(out)), Config{FlushCount: 1})
		r.awaitCommit(0, 1)
		r.equal("the codec", kgo.CompressionCodecType(testkit.ReadCommitted(t, r.brokers, out)[0].Attrs.CompressionType()), want)
	}
}

func TestDeadLetterIsMadeToFit(t *testing.T) {
	r := setUp(t, 1)
	dead := testkit.Topic(t, r.brokers, 1, "cleanup.policy=compact")
	r.producer = r.client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerBatchMaxBytes(4<<20))
	r.must(r.producer.ProduceSync(r.Context(), &kgo.Record{Topic: r.input, Value: make([]byte, 2<<20)}).FirstErr()) // it has no key
	r.write(0, "1")
	r.start(concat(), Config{FlushCount: 1, DeadLetterTopic: dead})
	r.awaitCommit(0, 2)
	letter := testkit.ReadCommitted(t, r.brokers, dead)[0]
	last := letter.Headers[len(letter.Headers)-1]
	r.equal("the copy", fmt.Sprintf("%s %q %s=%s", letter.Key, letter.Value, last.Key, last.Value), r.input+`/0/0 "" ferry-dead-omitted=value,key`)
}
