-- name: Server :one
SELECT current_setting('server_version_num')::int AS version_number,
       current_setting('server_version')::text AS version,
       current_setting('server_encoding')::text AS encoding,
       current_setting('fsync')::text AS fsync,
       current_setting('full_page_writes')::text AS full_page_writes,
       current_setting('synchronous_commit')::text AS synchronous_commit,
       current_setting('autovacuum')::text AS autovacuum,
       pg_is_in_recovery()::boolean AS standby,
       current_setting('transaction_read_only')::boolean AS read_only;

-- name: Origin :one
SELECT origin AS recorded, outbox_origin()::text AS present FROM outbox_meta;

-- name: Unlogged :many
SELECT relname::text FROM pg_catalog.pg_class
WHERE relpersistence <> 'p' AND oid IN (
    'outbox_events'::regclass, 'outbox_positions'::regclass, 'outbox_letters'::regclass,
    'outbox_lanes'::regclass, 'outbox_horizon'::regclass, 'outbox_meta'::regclass)
ORDER BY 1;

-- name: Sequence :one
SELECT seqcache::bigint AS cache, has_sequence_privilege(seqrelid, 'SELECT')::boolean AS readable
FROM pg_catalog.pg_sequence WHERE seqrelid = 'outbox_positions'::regclass;

-- name: Positions :one
-- The highest position in use, and the one that the sequence gave out last.
SELECT greatest(0,
           (SELECT max(floor) FROM outbox_lanes WHERE era = outbox_era()),
           (SELECT max((SELECT max(e.ferry_pos) FROM outbox_events e WHERE e.ferry_lane = l.lane)) FROM outbox_lanes l),
           (SELECT max(ferry_pos) FROM outbox_letters))::bigint AS highest,
       outbox_drawn()::bigint AS last_issued;
