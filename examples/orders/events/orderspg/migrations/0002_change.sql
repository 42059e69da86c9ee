-- Written by ferrygen. Do not change it: databases apply it only once.

ALTER TABLE "orders_events"
    ADD COLUMN "currency" text,
    ADD COLUMN "carrier" text,
    DROP CONSTRAINT "orders_events_order_placed_check",
    ADD CONSTRAINT "orders_events_order_placed_check" CHECK (
        ferry_type <> 'OrderPlaced'
        OR ("order_id", "customer") IS NOT NULL
        OR ("order_id", "customer", "items", "placed_at", "currency") IS NULL
    ) NOT VALID,
    ADD CONSTRAINT "orders_events_order_shipped_check" CHECK (
        ferry_type <> 'OrderShipped'
        OR ("order_id", "carrier") IS NOT NULL
        OR ("order_id", "carrier") IS NULL
    ) NOT VALID;

CREATE OR REPLACE VIEW "orders_events_order_placed" AS
SELECT ferry_pos, ferry_id, ferry_time, ferry_topic, ferry_key,
       "order_id", "customer", "items", "placed_at", "currency"
FROM "orders_events"
WHERE ferry_type = 'OrderPlaced';

CREATE VIEW "orders_events_order_shipped" AS
SELECT ferry_pos, ferry_id, ferry_time, ferry_topic, ferry_key,
       "order_id", "carrier"
FROM "orders_events"
WHERE ferry_type = 'OrderShipped';
