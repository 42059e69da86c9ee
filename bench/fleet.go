package main

import (
	"context"
	"time"

	"github.com/ferry-outbox/ferry-go/bench/internal/proc"
	"github.com/ferry-outbox/ferry-go/bench/internal/system"
)

var (
	postgresConnections = metric{"to PostgreSQL", "connections"}
	kafkaConnections    = metric{"to Kafka", "connections"}
	postgresRoundTrips  = metric{"to PostgreSQL", "round trips/s"}
	kafkaRoundTrips     = metric{"to Kafka", "round trips/s"}
	idleDatabaseCPU     = metric{"database's CPU", "% of a core"}

	// These are taken when every outbox has just sent an event.
	wokenConnections = metric{"to Kafka when woken", "connections"}
	wokenMemory      = metric{"memory when woken", "MB"}
)

// idleFleet watches one process that holds the lanes of many empty outboxes.
// Then each gets an event, which shows that all were being served.
func idleFleet(ctx context.Context, t *trial) (figures, error) {
	const calming = 3 * time.Second
	relays, err := t.startRelays(ctx, 1)
	if err != nil {
		return nil, err
	}
	if err := system.Sleep(ctx, calming); err != nil {
		return nil, err
	}
	fleet := relays[0]
	found, err := t.watchTraffic(ctx, fleet)
	if err != nil {
		return nil, err
	}
	if found[peakMemory], err = megabytes(fleet); err != nil {
		return nil, err
	}

	s, err := t.newStream(ctx, t.Tenants)
	if err != nil {
		return nil, err
	}
	if _, err := s.send(ctx, t.Tenants, busy); err != nil {
		return nil, err
	}
	woken, err := t.lab.Traffic(fleet)
	if err != nil {
		return nil, err
	}
	found[wokenConnections] = float64(woken.KafkaConnections)
	if found[wokenMemory], err = megabytes(fleet); err != nil {
		return nil, err
	}
	return found, s.finish(ctx, s.sent, false, fleet)
}

// watchTraffic takes as long as a lease. Of connections it reports the most that it saw.
func (t *trial) watchTraffic(ctx context.Context, relay system.Relay) (figures, error) {
	const looks, pause = 10, time.Second
	found, spent := figures{}, t.meter()
	first, err := t.lab.Traffic(relay)
	if err != nil {
		return nil, err
	}
	last := first
	for range looks {
		if err := system.Sleep(ctx, pause); err != nil {
			return nil, err
		}
		if last, err = t.lab.Traffic(relay); err != nil {
			return nil, err
		}
		found[postgresConnections] = max(found[postgresConnections], float64(last.PostgresConnections))
		found[kafkaConnections] = max(found[kafkaConnections], float64(last.KafkaConnections))
	}
	spent(found)
	seconds := found[window]
	found[postgresRoundTrips] = float64(last.PostgresRoundTrips-first.PostgresRoundTrips) / seconds
	found[kafkaRoundTrips] = float64(last.KafkaRoundTrips-first.KafkaRoundTrips) / seconds
	found[idleCPU], found[idleDatabaseCPU] = 100*found[relayCPU]/seconds, 100*found[databaseCPU]/seconds
	return found, nil
}

// megabytes returns the most memory that a relay has had resident.
func megabytes(relay system.Relay) (float64, error) {
	bytes, err := proc.PeakMemory(relay.PID())
	return float64(bytes) / 1e6, err
}
