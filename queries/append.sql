-- name: AppendOne :execrows
INSERT INTO outbox_events (ferry_group, ferry_time, ferry_lane, ferry_id, ferry_type, ferry_topic, ferry_key, ferry_value, ferry_headers)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9);

-- name: AppendMany :execrows
INSERT INTO outbox_events (ferry_group, ferry_time, ferry_lane, ferry_id, ferry_type, ferry_topic, ferry_key, ferry_value, ferry_headers)
SELECT unnest(@groups::bigint[]), unnest(@times::timestamptz[]), unnest(@lanes::int[]),
       unnest(@ids::text[]), unnest(@types::text[]), unnest(@topics::text[]),
       unnest(@keys::bytea[]), unnest(@payloads::bytea[]), unnest(@headers::bytea[]);

-- name: Notify :exec
SELECT pg_notify(@channel::text, '');
