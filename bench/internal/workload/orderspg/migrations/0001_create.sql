-- Written by ferrygen. Do not change it: databases apply it only once.

ALTER TABLE "orders_events"
    ADD COLUMN "seq" bigint,
    ADD COLUMN "customer" text,
    ADD COLUMN "note" text,
    ADD CONSTRAINT "orders_events_order_check" CHECK (
        ferry_type <> 'Order'
        OR ("seq", "customer", "note") IS NOT NULL
        OR ("seq", "customer", "note") IS NULL
    ) NOT VALID;

CREATE VIEW "orders_events_order" AS
SELECT ferry_pos, ferry_id, ferry_time, ferry_topic, ferry_key,
       "seq", "customer", "note"
FROM "orders_events"
WHERE ferry_type = 'Order';
