package system

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/ferry-outbox/ferry-go/bench/internal/proc"
	"github.com/ferry-outbox/ferry-go/bench/internal/wire"
	"github.com/ferry-outbox/ferry-go/internal/testkit/servers"
)

// A Setting is how a lab differs from the servers that the environment names.
type Setting struct {
	// Brokers, if set, is the size of a Kafka cluster that the lab starts for itself.
	Brokers int

	// Wired puts a wire between the relays and PostgreSQL, and another between
	// them and Kafka. Each adds Delay to a round trip. Writers and the consumer
	// do not go through them.
	Wired bool
	Delay time.Duration
}

// A route is where relays find the servers.
type route struct {
	brokers []string

	// These are nil unless the lab is wired.
	postgres, kafka *wire.Wire
	postgresURL     *url.URL
}

func (l *Lab) findBrokers(ctx context.Context, private int) error {
	if private == 0 {
		list, err := variable(servers.BrokersVar)
		l.brokers = strings.Split(list, ",")
		return err
	}
	dir, err := os.MkdirTemp("", "ferry-bench-")
	if err != nil {
		return err
	}
	l.site = &servers.Site{Dir: dir}
	cluster, err := l.site.Kafka(ctx, servers.KafkaConfig{Nodes: private, LongLived: true, Fast: true})
	if err != nil {
		return fmt.Errorf("start %d brokers: %w", private, err)
	}
	l.brokers = cluster.Brokers()
	return nil
}

func (l *Lab) layWires(ctx context.Context, delay time.Duration) (err error) {
	if err := l.connect(ctx, Postgres); err != nil {
		return err
	}
	r := &l.route
	if r.postgresURL, err = url.Parse(l.Postgres.Config().ConnString()); err != nil || r.postgresURL.Host == "" {
		return fmt.Errorf("%s is not a URL with a host", servers.PostgresVar) // err would show a password
	}
	if r.postgres, err = wire.To(l.postgresAddr(), delay); err != nil {
		return err
	}
	if r.kafka, err = wire.ToKafka(l.brokers, delay); err != nil {
		return err
	}
	r.postgresURL.Host, r.brokers = r.postgres.Addrs[0], r.kafka.Addrs
	return nil
}

// env returns the variables that send a relay's process along the route.
func (r route) env() []string {
	env := []string{servers.BrokersVar + "=" + strings.Join(r.brokers, ",")}
	if r.postgresURL != nil {
		env = append(env, servers.PostgresVar+"="+r.postgresURL.String())
	}
	return env
}

func (r route) close() {
	for _, w := range []*wire.Wire{r.postgres, r.kafka} {
		if w != nil {
			w.Close()
		}
	}
}

// Traffic is what the relays of a wired lab ask of the servers.
type Traffic struct {
	// Connections are those that one relay has open now.
	PostgresConnections, KafkaConnections int

	// Round trips are those of all relays so far.
	PostgresRoundTrips, KafkaRoundTrips int
}

// Traffic fails if the relay has got around a wire. It is zero in a lab with none.
func (l *Lab) Traffic(r Relay) (Traffic, error) {
	pg, kafka := l.route.postgres, l.route.kafka
	if pg == nil {
		return Traffic{}, nil
	}
	if proc.Connections(r.PID(), slices.Concat(l.brokers, []string{l.postgresAddr()})...) > 0 {
		return Traffic{}, errors.New("the relay has a connection that does not go through the wires")
	}
	return Traffic{
		proc.Connections(r.PID(), pg.Addrs...), proc.Connections(r.PID(), kafka.Addrs...),
		pg.RoundTrips(), kafka.RoundTrips(),
	}, nil
}
