-- name: InboxVersion :one
SELECT version FROM outbox_inbox_format;

-- name: Record :execrows
INSERT INTO outbox_inbox (id) VALUES ($1) ON CONFLICT (id) DO NOTHING;

-- name: Cutoff :one
SELECT (clock_timestamp() - sqlc.arg(micros)::bigint * interval '1 microsecond')::timestamptz;

-- name: Purge :execrows
DELETE FROM outbox_inbox WHERE id = ANY (ARRAY(
    SELECT old.id FROM outbox_inbox old WHERE old.seen_at < @cutoff
    ORDER BY old.seen_at LIMIT @chunk::int FOR UPDATE SKIP LOCKED
));
