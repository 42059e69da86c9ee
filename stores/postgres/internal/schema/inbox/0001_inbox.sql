-- Format 1 of a Ferry inbox.

DO $ferry$ BEGIN
    -- IF NOT EXISTS would need the right to create schemas even when it exists.
    IF to_regnamespace('outbox_schema') IS NULL THEN
        CREATE SCHEMA outbox_schema;
    END IF;
END $ferry$;

-- The ids of the events that were handled.
CREATE TABLE outbox_inbox (
    id      text COLLATE "C" NOT NULL,
    seen_at timestamptz NOT NULL DEFAULT statement_timestamp(),
    CONSTRAINT "outbox_inbox_pkey" PRIMARY KEY (id)
);
CREATE INDEX "outbox_inbox_idx" ON outbox_inbox (seen_at);

-- One row. The suffix is one that no outbox's table ends with.
CREATE TABLE outbox_inbox_format (
    version int NOT NULL,
    CONSTRAINT "outbox_inbox_format_pkey" PRIMARY KEY (version)
);
INSERT INTO outbox_inbox_format (version) VALUES (1);
