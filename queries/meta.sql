-- name: Version :one
-- Every format keeps this column, so it is read before any other.
SELECT version FROM outbox_meta;

-- name: Meta :one
SELECT id, lanes, typed_version FROM outbox_meta;

-- name: ResetID :exec
UPDATE outbox_meta SET id = $1, origin = outbox_origin();

-- name: LockMigrations :exec
-- The key spells "ferry". One lock serves all outboxes, which may race to create a schema.
SELECT pg_advisory_xact_lock(439704187513);

-- name: DefaultSchema :one
SELECT coalesce(
    (SELECT n.nspname FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
     WHERE c.oid = to_regclass(quote_ident(@relation::text))),
    current_schema(), '')::text;

-- name: Columns :many
SELECT a.attname::text FROM pg_catalog.pg_attribute a
JOIN pg_catalog.pg_class c ON c.oid = a.attrelid
JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE n.nspname = @schema_name::text AND c.relname = @relation::text AND a.attnum > 0 AND NOT a.attisdropped;
