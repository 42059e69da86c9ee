package kafka_test

import (
	"context"
	"errors"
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
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

// A rotation is a login to the secure broker whose password can turn wrong.
type rotation struct {
	wrong atomic.Bool
	conns testkit.Log[net.Conn]
}

func (r *rotation) cluster(t *testing.T) kafka.Cluster {
	b := testkit.Secure(t)
	return kafka.Cluster{Brokers: b.SASL, TLS: b.TLS(t), Options: []kgo.Opt{kgo.WithHooks(r)}, SASL: plain.Plain(func(context.Context) (plain.Auth, error) {
		if r.wrong.Load() {
			return plain.Auth{User: b.Plain.Name, Pass: "rotated"}, nil
		}
		return plain.Auth{User: b.Plain.Name, Pass: b.Plain.Password}, nil
	})}
}

func (r *rotation) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, conn net.Conn, err error) {
	if err == nil {
		r.conns.Add(conn)
	}
}

// spoil makes every client log in again, and be refused.
func (r *rotation) spoil() {
	r.wrong.Store(true)
	for _, conn := range r.conns.All() {
		_ = conn.Close()
	}
}

func TestConsumerOutlastsRefusedLoginsOnceOneHasWorked(t *testing.T) {
	t.Parallel()
	brokers, login := testkit.Secure(t).Plaintext, new(rotation)
	topic, s := testkit.Topic(t, brokers, 1), newSender(t, kafka.Cluster{Brokers: brokers}, kafka.Config{})
	handler, seen := consumerValues()
	var refusals, pings testkit.Log[error]
	consumer, err := kafka.NewConsumer(login.cluster(t), testkit.Name(t), []string{topic}, handler, kafka.ConsumerConfig{
		Logger: slog.New(slog.DiscardHandler), GroupOptions: []kgo.GroupOpt{kgo.HeartbeatInterval(100 * time.Millisecond)},
		Hooks: []kafka.ConsumerHooks{{OnError: func(err error) {
			if e, ok := errors.AsType[*kgo.ErrGroupSession](err); ok && errors.Is(e, kerr.SaslAuthenticationFailed) {
				refusals.Add(err)
			} else if strings.Contains(err.Error(), "connect to") {
				pings.Add(err)
			}
		}}},
	})
	testkit.Must(t, err)
	login.spoil()
	testkit.WantError(t, consumer.Run(t.Context()), ferry.ErrFatal, "SASL_AUTHENTICATION_FAILED")

	login.wrong.Store(false)
	running := testkit.Go(t, consumer.Run)
	testkit.Must(t, send(t, s, topic, "before"))
	seen.Await(t, 1)
	login.spoil()
	testkit.WantError(t, refusals.Await(t, 1)[0], ferry.ErrRetriable)
	login.wrong.Store(false)
	testkit.Must(t, send(t, s, topic, "after"))
	testkit.Eventually(t, "it goes on", func() bool { all := seen.All(); return all[len(all)-1] == "after" })

	// A topic that is made again makes it start over, with new clients.
	login.wrong.Store(true)
	makeAgain(t, brokers, topic, 1, nil)
	testkit.WantError(t, pings.Await(t, 1)[0], kerr.SaslAuthenticationFailed)
	login.wrong.Store(false)
	testkit.Must(t, send(t, s, topic, "anew"))
	testkit.Eventually(t, "it reads the new topic", func() bool { all := seen.All(); return all[len(all)-1] == "anew" })
	testkit.Must(t, running.Stop())
}

func TestRefusedLoginIsRetriableForProducersOnceOneHasWorked(t *testing.T) {
	t.Parallel()
	brokers, login := testkit.Secure(t).Plaintext, new(rotation)
	topic, unseen := testkit.Topic(t, brokers, 1), testkit.Topic(t, brokers, 1)
	s, p := newSender(t, login.cluster(t), kafka.Config{}), newPublisher(t, login.cluster(t), kafka.Config{})
	testkit.Must(t, errors.Join(send(t, s, topic, "before"), p.Ping(t.Context())))
	login.spoil()
	outbox := newOutbox(t, brokers, 1)
	_, opening := p.Open(t.Context(), outbox, 0)
	for _, err := range []error{send(t, s, unseen, "refused"), s.Ping(t.Context()), p.Prepare(t.Context(), outbox), opening} {
		if testkit.WantError(t, err, ferry.ErrRetriable, "SASL_AUTHENTICATION_FAILED"); errors.Is(err, ferry.ErrFatal) {
			t.Errorf("it is fatal too: %v", err)
		}
	}
	login.wrong.Store(false)
	testkit.Must(t, send(t, s, unseen, "after"))
	wantValues(t, brokers, unseen, "after")
}

func TestALimitOnConnectionsIsRetriableAtTheFirstLogin(t *testing.T) {
	t.Parallel()
	fake := newFake(t, kfake.EnableSASL(), kfake.Superuser("PLAIN", "u", "p"))
	fake.ControlKey(kmsg.SASLAuthenticate.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		resp := req.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		resp.ErrorCode, resp.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new("[8c1b]: Too many connects")
		return resp, nil, true
	})
	p := newPublisher(t, kafka.Cluster{Brokers: fake.ListenAddrs(), SASL: plain.Auth{User: "u", Pass: "p"}.AsMechanism()}, kafka.Config{})
	testkit.WantError(t, p.Ping(t.Context()), ferry.ErrRetriable, "Too many connects")
	testkit.Must(t, p.Ping(t.Context()))
}
