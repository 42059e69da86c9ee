package postgres_test

import (
	"log/slog"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ferry-outbox/ferry-go/ferry"
	"github.com/ferry-outbox/ferry-go/ferry/kafka"
	"github.com/ferry-outbox/ferry-go/internal/testkit"
)

// startRelay runs a relay until stop is called or the test ends.
func (o outbox) startRelay(brokers []string, transactional bool, cfg ferry.RelayConfig) (stop func()) {
	o.t.Helper()
	cfg.Logger = slog.New(slog.NewTextHandler(o.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	pub, err := kafka.NewPublisher(kafka.Cluster{Brokers: brokers}, kafka.Config{Transactional: transactional, Logger: cfg.Logger})
	testkit.Must(o.t, err)
	o.t.Cleanup(pub.Close)
	return testkit.Run(o.t, testkit.NewRelay(o.t, o.Store, pub, cfg))
}

func (o outbox) awaitEmpty() {
	o.t.Helper()
	testkit.Eventually(o.t, "nothing is pending", func() bool { return testkit.Status(o.t, o.Store).Pending == 0 })
}

// valuesByKey keeps the order that Ferry promises.
func valuesByKey(records []*kgo.Record) map[string][]string {
	values := map[string][]string{}
	for _, r := range records {
		values[string(r.Key)] = append(values[string(r.Key)], string(r.Value))
	}
	return values
}
