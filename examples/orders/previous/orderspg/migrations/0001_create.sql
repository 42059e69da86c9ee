-- Written by ferrygen. Do not change it: databases apply it only once.

ALTER TABLE "orders_events"
    ADD COLUMN "order_id" text,
    ADD COLUMN "customer" text,
    ADD COLUMN "items" jsonb,
    ADD COLUMN "placed_at" timestamptz,
    ADD CONSTRAINT "orders_events_order_placed_check" CHECK (
        ferry_type <> 'OrderPlaced'
        OR ("order_id", "customer") IS NOT NULL
        OR ("order_id", "customer", "items", "placed_at") IS NULL
    ) NOT VALID;

CREATE INDEX "orders_events_order_id_idx" ON "orders_events" USING hash ("order_id");

CREATE VIEW "orders_events_order_placed" AS
SELECT ferry_pos, ferry_id, ferry_time, ferry_topic, ferry_key,
       "order_id", "customer", "items", "placed_at"
FROM "orders_events"
WHERE ferry_type = 'OrderPlaced';
