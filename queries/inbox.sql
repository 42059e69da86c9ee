-- name: InboxVersion :one
SELECT version, coalesce((to_jsonb(f)->>'revision')::int, 0)::int AS revision FROM outbox_inbox_format f;

-- name: Record :one
-- It returns no row for an id that is known.
INSERT INTO outbox_inbox (id) VALUES ($1) ON CONFLICT (id) DO NOTHING
RETURNING (current_setting('synchronous_standby_names') <> '')::boolean AS standby;

-- name: RecordID :execrows
-- This, FindRecord and LockRecord return only a count, which is all that a postgres.Execer can read.
INSERT INTO outbox_inbox (id) VALUES ($1) ON CONFLICT (id) DO NOTHING;

-- name: FindRecord :execrows
SELECT FROM outbox_inbox WHERE id = $1;

-- name: RenewRecord :exec
INSERT INTO outbox_inbox (id) VALUES ($1) ON CONFLICT (id) DO UPDATE SET seen_at = excluded.seen_at;

-- name: Cutoff :one
SELECT (clock_timestamp() - sqlc.arg(micros)::bigint * interval '1 microsecond')::timestamptz;

-- name: Recorded :one
SELECT EXISTS (SELECT FROM outbox_inbox WHERE id = $1) AS known,
       (current_setting('synchronous_standby_names') <> '')::boolean AS standby;

-- name: LockRecord :execrows
SELECT FROM outbox_inbox WHERE id = $1 FOR KEY SHARE;

-- name: Purge :one
-- It starts where the last chunk ended, so as not to step over the deleted ids again.
WITH chunk AS MATERIALIZED (
    SELECT old.id FROM outbox_inbox old WHERE old.seen_at >= @since AND old.seen_at < @cutoff
    ORDER BY old.seen_at LIMIT @size::int FOR UPDATE SKIP LOCKED
), gone AS (
    DELETE FROM outbox_inbox WHERE id = ANY (ARRAY(SELECT id FROM chunk)) RETURNING seen_at
)
SELECT (SELECT count(*) FROM chunk) AS found, count(*) AS deleted, coalesce(max(seen_at), 'epoch')::timestamptz AS last FROM gone;
