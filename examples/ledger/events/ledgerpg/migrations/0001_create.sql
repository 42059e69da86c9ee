-- Written by ferrygen. Do not change it: databases apply it only once.

ALTER TABLE "ledger_events"
    ADD COLUMN "account" text,
    ADD COLUMN "cents" bigint,
    ADD CONSTRAINT "ledger_events_credited_check" CHECK (
        ferry_type <> 'Credited'
        OR ("account", "cents") IS NOT NULL
        OR ("account", "cents") IS NULL
    ) NOT VALID,
    ADD CONSTRAINT "ledger_events_debited_check" CHECK (
        ferry_type <> 'Debited'
        OR ("account", "cents") IS NOT NULL
        OR ("account", "cents") IS NULL
    ) NOT VALID;

CREATE VIEW "ledger_events_credited" AS
SELECT ferry_pos, ferry_id, ferry_time, ferry_topic, ferry_key,
       "account", "cents"
FROM "ledger_events"
WHERE ferry_type = 'Credited';

CREATE VIEW "ledger_events_debited" AS
SELECT ferry_pos, ferry_id, ferry_time, ferry_topic, ferry_key,
       "account", "cents"
FROM "ledger_events"
WHERE ferry_type = 'Debited';
