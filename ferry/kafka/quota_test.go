package kafka_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

const quota = 20 << 10 // bytes a second

// underQuota delivers n events of that size under a quota for a client id of its own.
func underQuota(t *testing.T, cfg kafka.Config, lanes, n, size int) (took time.Duration, _ error) {
	brokers, client := testkit.Brokers(t), testkit.Name(t)
	admin, topic := testkit.Admin(t, brokers), testkit.Topic(t, brokers, 2)
	set := func(op kadm.AlterClientQuotaOp) {
		altered, err := admin.AlterClientQuotas(context.Background(), []kadm.AlterClientQuotaEntry{{
			Entity: kadm.ClientQuotaEntity{{Type: "client-id", Name: &client}}, Ops: []kadm.AlterClientQuotaOp{op},
		}})
		testkit.Must(t, err)
		testkit.Must(t, altered[0].Err)
	}
	set(kadm.AlterClientQuotaOp{Key: "producer_byte_rate", Value: quota})
	defer set(kadm.AlterClientQuotaOp{Key: "producer_byte_rate", Remove: true})

	r := newRig(t, brokers, lanes)
	cfg.ReceiptsTopic = testkit.Topic(t, brokers, lanes, "cleanup.policy=compact")
	cfg.Logger = slog.New(slog.NewTextHandler(r, nil))
	r.writeKeys(n, size, 64, topic)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute+3*time.Duration(n*size)*time.Second/quota)
	defer cancel()
	start := time.Now()
	err := testkit.NewRelay(t, r.store, newPublisher(t, kafka.Cluster{Brokers: brokers, ClientID: client}, cfg), ferry.RelayConfig{Logger: cfg.Logger}).Drain(ctx)
	took = time.Since(start)
	t.Logf("after %v, %d are pending and %d were sent; the log has:\n%s", took, testkit.Status(t, r.store).Pending, len(testkit.ReadUncommitted(t, brokers, topic)), r.lines.All())
	if err != nil {
		return took, err
	}
	if cfg.Transactional {
		r.arrived(topic, 1)
	} else {
		r.arrived(topic, 1+r.logged("lane failed"))
	}
	if r.logged("trying smaller batches", "a quota") == 0 {
		return took, errors.New("no batch outlasted the timeout, or the reason does not say why")
	}
	return took, nil
}

func TestBatchesShrinkUntilTheyFitAQuota(t *testing.T) {
	t.Parallel()
	testkit.Stretch(t, 2*time.Second, func(limit time.Duration) error {
		// The broker lets ten seconds' worth pass, and then pauses for twice the limit.
		n := int((10 + 2*limit.Seconds()) * quota / 10_000)
		_, err := underQuota(t, kafka.Config{Transactional: true, SendTimeout: limit}, 1, n, 10_000)
		return err
	})
}

func TestLongRelayDeliversAtItsQuota(t *testing.T) {
	testkit.Long(t)
	inBothModes(t, func(t *testing.T, cfg kafka.Config) {
		const n = 400
		lanes := 8
		if !cfg.Transactional {
			lanes = 2 // a lane's first request is never throttled, so each must need several
		}
		took, err := underQuota(t, cfg, lanes, n, 10_000)
		if testkit.Must(t, err); n*10_000/took.Seconds() < quota/2 {
			t.Errorf("%d events took %v, which is less than half the quota", n, took)
		}
	})
}

func TestLongEventThatAloneOutlastsTheTimeoutUnderAQuotaIsDelivered(t *testing.T) {
	testkit.Long(t)
	_, err := underQuota(t, kafka.Config{Transactional: true}, 1, 1, 900_000)
	testkit.Must(t, err)
}
