package system

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/ferry-outbox/ferry-go/bench/internal/workload"
	"github.com/ferry-outbox/ferry-go/ferry"
)

// The payload is text because the log stream would carry bytea in hexadecimal.
const debeziumTable = `CREATE TABLE %[1]s.outbox (
	id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
	aggregatetype text NOT NULL,
	aggregateid   text NOT NULL,
	payload       text NOT NULL
);
CREATE PUBLICATION %[1]s FOR TABLE %[1]s.outbox WITH (publish = 'insert')`

func (o *Outbox) connectorConfig() map[string]string {
	db := o.lab.Postgres.Config().ConnConfig
	host, port := db.Host, fmt.Sprint(db.Port)
	if wired := o.lab.route.postgresURL; wired != nil {
		host, port = wired.Hostname(), wired.Port()
	}
	config := map[string]string{
		"connector.class":   "io.debezium.connector.postgresql.PostgresConnector",
		"database.hostname": host,
		"database.port":     port,
		"database.user":     db.User,
		"database.password": db.Password,
		"database.dbname":   db.Database,

		"plugin.name":                 "pgoutput",
		"slot.name":                   o.Name,
		"publication.name":            o.Name,
		"publication.autocreate.mode": "disabled",
		"table.include.list":          o.Name + ".outbox",
		"topic.prefix":                o.Name,
		"snapshot.mode":               "no_data",

		"transforms":             "outbox",
		"transforms.outbox.type": "io.debezium.transforms.outbox.EventRouter",
		"transforms.outbox.route.topic.replacement": "${routedByValue}",

		"exactly.once.support": "required",
		"transaction.boundary": "poll",

		"max.batch.size":               fmt.Sprint(o.Batch),
		"max.queue.size":               fmt.Sprint(4 * o.Batch),
		"poll.interval.ms":             "5",
		"extended.headers.enabled":     "false",
		"producer.override.batch.size": "524288",
		"producer.override.linger.ms":  "50", // a commit flushes without waiting for it
		"slot.retry.delay.ms":          "500",
		"slot.max.retries":             "60",
	}
	if o.Headers {
		config["transforms.outbox.table.field.event.id"] = "event_id"
		config["transforms.outbox.table.fields.additional.placement"] = "type:header:" + ferry.HeaderType +
			",created_at:header:" + ferry.HeaderTime + ",content_type:header:" + ferry.HeaderContentType
	}
	return config
}

// createDebezium leaves a running connector with a committed offset. If that is
// stopped and resumed, it streams what was enqueued meanwhile.
func (o *Outbox) createDebezium(ctx context.Context) error {
	if err := o.lab.requireSetting(ctx, "wal_level", "logical"); err != nil {
		return err
	}
	w, err := o.lab.connectWorker(ctx)
	if err != nil {
		return err
	}
	o.Insert = func(ctx context.Context, tx pgx.Tx, orders []workload.Order) error {
		return o.insertRouted(ctx, tx, o.Name, orders)
	}
	c := &connector{w, o}
	o.start, o.Hold = c.start, c.Stop
	o.onClose(c.dropSlot)
	if err := o.Exec(ctx, debeziumTable); err != nil {
		return err
	}
	if o.Headers {
		if err := o.Exec(ctx, labelColumns); err != nil {
			return err
		}
	}
	if err := w.call(ctx, http.MethodPut, o.Name+"/config", o.connectorConfig()); err != nil {
		return err
	}
	o.onClose(c.delete)
	return c.probe(ctx)
}

func (o *Outbox) insertRouted(ctx context.Context, tx pgx.Tx, topic string, orders []workload.Order) error {
	keys, values := make([]string, len(orders)), make([]string, len(orders))
	for i, order := range orders {
		keys[i], values[i] = order.Customer, string(encode(order))
	}
	_, err := tx.Exec(ctx, `INSERT INTO `+o.Name+`.outbox (aggregatetype, aggregateid, payload) SELECT $1, unnest($2::text[]), unnest($3::text[])`, topic, keys, values)
	return err
}

// A connector is Debezium's relay. Killing it kills the worker.
type connector struct {
	*connectWorker
	outbox *Outbox
}

func (c *connector) start(ctx context.Context) (Relay, error) {
	if !c.alive() {
		return c, c.revive() // Connect restarts what was running
	}
	return c, c.call(ctx, http.MethodPut, c.outbox.Name+"/resume", nil)
}

func (c *connector) Stop(ctx context.Context) error {
	if active, err := c.streaming(ctx); err != nil || !active {
		return err
	}
	if err := c.call(ctx, http.MethodPut, c.outbox.Name+"/stop", nil); err != nil {
		return err
	}
	return c.awaitSlot(ctx, false)
}

func (c *connector) streaming(ctx context.Context) (active bool, err error) {
	err = c.lab.Postgres.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $1 AND active)`, c.outbox.Name).Scan(&active)
	return active, err
}

func (c *connector) awaitSlot(ctx context.Context, active bool) error {
	return Await(ctx, fmt.Sprint("the replication slot to have active=", active), 50*time.Millisecond, func() (bool, error) {
		now, err := c.streaming(ctx)
		return now == active, err
	})
}

// probe enqueues for another topic until some of it arrives.
func (c *connector) probe(ctx context.Context) error {
	before, err := c.lab.Written(ctx, c.probeTopic())
	if err != nil {
		return err
	}
	return Await(ctx, "the connector's first event", 100*time.Millisecond, func() (bool, error) {
		if now, err := c.lab.Written(ctx, c.probeTopic()); err != nil || now > before+1 { // a record and its marker
			return true, err
		}
		return false, pgx.BeginFunc(ctx, c.lab.Postgres, func(tx pgx.Tx) error {
			return c.outbox.insertRouted(ctx, tx, c.probeTopic(), []workload.Order{workload.New(0, 1)})
		})
	})
}

func (c *connector) delete(ctx context.Context) error {
	if !c.alive() {
		return nil
	}
	return c.call(ctx, http.MethodDelete, c.outbox.Name, nil)
}

func (c *connector) dropSlot(ctx context.Context) error {
	if err := c.awaitSlot(ctx, false); err != nil {
		return err
	}
	return c.outbox.Exec(ctx, `DROP PUBLICATION IF EXISTS %[1]s;
		SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = '%[1]s'`)
}
