-- Format 1, revision 1 of an outbox, and an inbox, as pg_dump wrote it. Never change this file.


SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE FUNCTION public.orders_audit() RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    AS $$
BEGIN
    PERFORM FROM "public"."orders_lanes" l,
    LATERAL (SELECT FROM "public"."orders_events" e WHERE e.ferry_lane = l.lane AND e.ferry_pos <= l.floor
             ORDER BY e.ferry_pos LIMIT 1) hidden;
    IF NOT FOUND AND has_sequence_privilege('"public"."orders_positions"'::regclass, 'SELECT') THEN
        PERFORM FROM "public"."orders_lanes" WHERE floor > (SELECT "public"."orders_drawn"()) AND era = "public"."orders_era"();
    END IF;
    IF FOUND THEN
        UPDATE "public"."orders_horizon" SET turn = turn + 1, settled = 0, candidate = 0;
        PERFORM FROM "public"."orders_lanes" ORDER BY lane FOR UPDATE; -- in a convoy's order, so that the two cannot deadlock
        UPDATE "public"."orders_lanes" SET turn = turn + 1, floor = 0;
    END IF;
END $$;

CREATE FUNCTION public.orders_bury(in_lane integer, in_positions bigint[], in_cause jsonb) RETURNS void
    LANGUAGE plpgsql
    AS $$
#variable_conflict use_variable
DECLARE
    top     constant bigint := in_positions[cardinality(in_positions)];
    removed bigint;
    added   bigint;
BEGIN
    WITH gone AS (
        DELETE FROM "public"."orders_events" WHERE ferry_lane = in_lane AND ferry_pos = ANY (in_positions)
            AND ferry_pos BETWEEN in_positions[1] AND top
        RETURNING *
    ), kept AS (
        INSERT INTO "public"."orders_letters" (ferry_pos, ferry_group, ferry_time, ferry_lane, ferry_id, ferry_type, ferry_topic,
                                    ferry_key, ferry_value, ferry_headers, fields, kind, reason, set_aside_at, holds)
        SELECT ferry_pos, ferry_group, ferry_time, ferry_lane, ferry_id, ferry_type, ferry_topic,
               ferry_key, ferry_value, ferry_headers,
               nullif(to_jsonb(gone.*) - '{ferry_pos, ferry_group, ferry_time, ferry_lane, ferry_id, ferry_type,
                                           ferry_topic, ferry_key, ferry_value, ferry_headers}'::text[], '{}'),
               in_cause->>'kind', in_cause->>'reason', (in_cause->>'at')::timestamptz, (in_cause->>'holds')::boolean
        FROM gone
        RETURNING 1
    )
    SELECT (SELECT count(*) FROM gone), (SELECT count(*) FROM kept) INTO removed, added;

    IF added <> removed THEN
        RAISE EXCEPTION 'a trigger, rule or row-level security policy on % kept letters from being inserted', '"public"."orders_letters"';
    ELSIF removed < cardinality(in_positions) THEN
        PERFORM FROM "public"."orders_events" WHERE ferry_lane = in_lane AND ferry_pos = ANY (in_positions)
            AND ferry_pos BETWEEN in_positions[1] AND top;
        IF FOUND THEN
            RAISE EXCEPTION 'a trigger, rule or row-level security policy on % kept events from being deleted', '"public"."orders_events"';
        END IF;
    END IF;
END $$;

CREATE PROCEDURE public.orders_claim(IN in_lane integer, IN in_prev text, IN in_token text, IN in_writer text, IN in_landed boolean, IN in_bury jsonb, IN in_add jsonb, IN in_hold jsonb, IN in_max_rows bigint, IN in_max_bytes bigint, IN in_survey boolean, INOUT held integer DEFAULT NULL::integer, INOUT batch bytea DEFAULT NULL::bytea)
    LANGUAGE plpgsql
    AS $$
#variable_conflict use_variable
DECLARE
    max_held     constant bigint := 8 * 1024 * 1024;
    room         bigint := 256 * 1024 * 1024; -- the reply is one value, and so must stay under 1 GB
    convoy       constant boolean := in_lane IS NULL;
    claims       jsonb[];
    locked       "public"."orders_lanes"[];
    replies      bytea[] := '{}';
    this_era     oid;
    horizon      bigint;
    many_letters boolean;
    holding      int[]; -- the lanes that have letters which hold
    ignored      text;

    -- These are about the lane at hand.
    l         "public"."orders_lanes";
    c         jsonb;
    to_bury   jsonb;
    to_add    jsonb;
    max_rows  bigint;
    max_bytes bigint;
    share     bigint;
    touched   bigint;
    may_hold  boolean;
    unheld    jsonb; -- for each group, a position up to which no letter holds it
    all_taken boolean;
    head      bigint;
    taken     bigint[];
    behind    bigint[];
BEGIN
    -- Each statement must see all that was committed before it began.
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    l := "public"."orders_lock"(in_lane);
    this_era := "public"."orders_era"();
    IF convoy THEN
        -- A lane that another transaction keeps locked must not stop the others for long.
        IF current_setting('lock_timeout') = '0' OR current_setting('lock_timeout')::interval > '2s' THEN
            ignored := set_config('lock_timeout', '2s', true);
        END IF;
        -- Lanes are locked in ascending order, as in "public"."orders_audit". OFFSET keeps the
        -- planner from locking one before it knows that the lane has work.
        SELECT array_agg(due.claim), array_agg(latest.state) INTO claims, locked
        FROM (
            SELECT listed.claim, seen.lane
            FROM jsonb_array_elements(in_add) listed (claim)
            LEFT JOIN LATERAL (SELECT lane, token, positions, floor, era FROM "public"."orders_lanes"
                               WHERE lane = (listed.claim->'lane')::int ORDER BY turn DESC LIMIT 1) seen ON true
            WHERE CASE WHEN seen.token = listed.claim->>'prev' AND cardinality(seen.positions) = 0 AND NOT listed.claim ? 'add'
                  THEN (SELECT true FROM "public"."orders_events"
                        WHERE ferry_lane = seen.lane AND ferry_pos > CASE WHEN seen.era = this_era THEN seen.floor ELSE 0 END
                        ORDER BY ferry_pos LIMIT 1)
                  ELSE true END
            OFFSET 0
        ) due
        LEFT JOIN LATERAL (SELECT state FROM "public"."orders_lanes" state WHERE lane = due.lane ORDER BY turn DESC LIMIT 1 FOR UPDATE) latest ON true;
    ELSE
        claims := '{"{}"}';
        locked := ARRAY[l];
    END IF;

    IF locked IS NOT NULL THEN
        IF in_survey THEN
            PERFORM "public"."orders_survey"();
        END IF;
        -- Searching the letters steps over the deleted ones that vacuum has not removed,
        -- which after a large redrive would cost every claim more than its own work. So
        -- a large table is searched only for the groups at hand, and only from where
        -- their last events went through.
        many_letters := pg_relation_size('"public"."orders_letters"'::regclass) > 256 * 1024;
        -- The horizon is read before the events, so that their snapshot has everything
        -- up to it. Here and below, ORDER BY makes the planner use the letters' partial index.
        SELECT (SELECT CASE WHEN era = this_era THEN settled ELSE 0 END FROM "public"."orders_horizon" ORDER BY turn DESC LIMIT 1),
               ARRAY(SELECT k.lane FROM unnest(locked) k,
                     LATERAL (SELECT FROM "public"."orders_letters" WHERE ferry_lane = k.lane AND holds ORDER BY ferry_group LIMIT 1) letter
                     WHERE NOT many_letters)
        INTO horizon, holding;
    END IF;

    FOR i IN 1 .. coalesce(cardinality(locked), 0) LOOP
        l := locked[i];
        c := claims[i];
        IF l.lane IS NULL THEN
            RAISE EXCEPTION 'lane % is missing from %, or row-level security hides it', c->'lane', '"public"."orders_lanes"';
        ELSIF l.token <> coalesce(c->>'prev', in_prev) THEN
            replies := replies || (int4send(l.lane) || int4send(-1));
            CONTINUE;
        ELSIF l.era <> this_era THEN
            l.floor := 0;
        END IF;
        to_bury := coalesce(c->'bury', in_bury);
        to_add := CASE WHEN convoy THEN c->'add' ELSE in_add END;
        max_rows := coalesce((c->'max_rows')::bigint, in_max_rows);
        max_bytes := least(coalesce((c->'max_bytes')::bigint, in_max_bytes), room);
        share := max_bytes / greatest(max_rows, 1);
        may_hold := many_letters OR to_bury IS NOT NULL OR l.lane = ANY (holding);
        unheld := NULL;
        behind := NULL;
        all_taken := false;

        IF coalesce((c->'landed')::boolean, in_landed) AND l.positions <> '{}' THEN
            IF many_letters THEN
                SELECT jsonb_object_agg(ferry_group, top) INTO unheld FROM (
                    SELECT ferry_group, max(ferry_pos) AS top FROM "public"."orders_events"
                    WHERE ferry_lane = l.lane AND ferry_pos = ANY (l.positions)
                      AND ferry_pos BETWEEN l.positions[1] AND l.positions[cardinality(l.positions)]
                    GROUP BY ferry_group
                ) landed;
            END IF;
            DELETE FROM "public"."orders_events" WHERE ferry_lane = l.lane AND ferry_pos = ANY (l.positions)
                AND ferry_pos BETWEEN l.positions[1] AND l.positions[cardinality(l.positions)];
            GET DIAGNOSTICS touched = ROW_COUNT;
            -- An event that stays would be sent again. One that was deleted by hand is no harm.
            IF touched < cardinality(l.positions) THEN
                PERFORM FROM "public"."orders_events" WHERE ferry_lane = l.lane AND ferry_pos = ANY (l.positions)
                    AND ferry_pos BETWEEN l.positions[1] AND l.positions[cardinality(l.positions)];
                IF FOUND OR row_security_active('"public"."orders_events"'::regclass) THEN
                    RAISE EXCEPTION 'a trigger, rule or row-level security policy on % kept events from being deleted', '"public"."orders_events"';
                END IF;
            END IF;
        END IF;
        IF to_bury IS NOT NULL THEN
            PERFORM "public"."orders_bury"(l.lane, ARRAY[(b->>'pos')::bigint], b) FROM jsonb_array_elements(to_bury) b;
        END IF;
        IF to_add IS NOT NULL THEN
            INSERT INTO "public"."orders_events" (ferry_group, ferry_time, ferry_lane, ferry_id, ferry_type, ferry_topic,
                                ferry_key, ferry_value, ferry_headers)
            SELECT (a->>'group')::bigint, (a->>'time')::timestamptz, l.lane, a->>'id', a->>'type', a->>'topic',
                   decode(a->>'key', 'base64'), decode(a->>'value', 'base64'), decode(a->>'headers', 'base64')
            FROM jsonb_array_elements(to_add) a;
            GET DIAGNOSTICS touched = ROW_COUNT;
            IF touched <> jsonb_array_length(to_add) THEN
                RAISE EXCEPTION 'a trigger, rule or row-level security policy on % kept events from being inserted', '"public"."orders_events"';
            END IF;
        END IF;

        -- Usually nothing is held and no row is over its share of the bytes, so all
        -- are taken. octet_length reads no TOAST, so large values are not fetched.
        IF NOT may_hold THEN
            SELECT array_agg(ferry_pos), bool_and(small) IS NOT false,
                   string_agg(record_send(ROW(ferry_pos, ferry_group, ferry_time, ferry_id, ferry_type, ferry_topic,
                                              ferry_key, ferry_value, ferry_headers)), ''::bytea) FILTER (WHERE small)
            INTO taken, all_taken, batch
            FROM (
                SELECT ferry_pos, ferry_group, ferry_time, ferry_id, ferry_type, ferry_topic, ferry_key, ferry_value, ferry_headers,
                       coalesce(octet_length(ferry_key), 0) + coalesce(octet_length(ferry_value), 0)
                           + octet_length(ferry_headers) <= share AS small
                FROM "public"."orders_events" WHERE ferry_lane = l.lane AND ferry_pos > l.floor
                ORDER BY ferry_pos LIMIT max_rows
            ) first_rows;
            head := taken[1];
        END IF;
        IF NOT all_taken THEN
            WITH holders AS MATERIALIZED (
                -- For each group among the first rows, the first letter that holds it.
                SELECT jsonb_object_agg(g.ferry_group, holder.ferry_pos) AS by_group
                FROM (
                    SELECT ferry_group, max(ferry_pos) AS top
                    FROM (SELECT ferry_group, ferry_pos FROM "public"."orders_events"
                          WHERE ferry_lane = l.lane AND ferry_pos > l.floor ORDER BY ferry_pos LIMIT max_rows) first_rows
                    WHERE may_hold AND ferry_group <> 0 GROUP BY ferry_group
                ) g, LATERAL (
                    SELECT d.ferry_pos FROM "public"."orders_letters" d
                    WHERE d.ferry_lane = l.lane AND d.holds AND d.ferry_group BETWEEN g.ferry_group AND g.ferry_group
                      AND d.ferry_pos > coalesce((unheld->>g.ferry_group::text)::bigint, 0) AND d.ferry_pos < g.top
                    ORDER BY d.ferry_group, d.ferry_pos LIMIT 1
                ) holder
            ), first_rows AS (
                SELECT ferry_pos, ferry_group, ferry_time, ferry_id, ferry_type, ferry_topic, ferry_key, ferry_value, ferry_headers,
                       coalesce(octet_length(ferry_key), 0) + coalesce(octet_length(ferry_value), 0)
                           + octet_length(ferry_headers) AS size,
                       coalesce(ferry_pos > ((SELECT by_group FROM holders)->>ferry_group::text)::bigint, false) AS waits
                FROM "public"."orders_events" WHERE ferry_lane = l.lane AND ferry_pos > l.floor
                ORDER BY ferry_pos LIMIT max_rows
            ), measured AS (
                -- A held row overflows if those before it add up to max_held. The claim ends there.
                SELECT *, sum(size) FILTER (WHERE NOT waits) OVER so_far <= max_bytes
                          OR count(*) FILTER (WHERE NOT waits) OVER so_far = 1 AS fits,
                       waits AND sum(size) FILTER (WHERE waits) OVER so_far - size >= max_held AS overflows
                FROM first_rows WINDOW so_far AS (ORDER BY ferry_pos ROWS UNBOUNDED PRECEDING)
            ), cut AS (
                SELECT *, bool_or(overflows) OVER (ORDER BY ferry_pos ROWS UNBOUNDED PRECEDING) AS beyond FROM measured
            )
            SELECT min(ferry_pos),
                   array_agg(ferry_pos) FILTER (WHERE waits),
                   array_agg(ferry_pos) FILTER (WHERE fits AND NOT waits),
                   string_agg(record_send(ROW(ferry_pos, ferry_group, ferry_time, ferry_id, ferry_type, ferry_topic,
                                              ferry_key, ferry_value, ferry_headers)), ''::bytea) FILTER (WHERE fits AND NOT waits)
            INTO head, behind, taken, batch
            FROM cut WHERE NOT beyond;
        END IF;

        IF behind IS NOT NULL THEN
            PERFORM "public"."orders_bury"(l.lane, behind, coalesce(c->'hold', in_hold));
        END IF;
        IF max_rows > 0 THEN
            l.floor := greatest(l.floor, least(coalesce(horizon, 0), head - 1));
        END IF;
        UPDATE "public"."orders_lanes"
        SET turn = turn + 1, token = coalesce(c->>'token', in_token), writer = coalesce(c->>'writer', in_writer),
            positions = coalesce(taken, '{}'), floor = l.floor, era = this_era
        WHERE lane = l.lane AND turn = l.turn;
        IF NOT FOUND THEN
            RAISE EXCEPTION 'a trigger, rule or row-level security policy on % kept a lane from being updated', '"public"."orders_lanes"';
        END IF;
        held := coalesce(cardinality(behind), 0);
        IF convoy THEN
            replies := replies || (int4send(l.lane) || int4send(held) || coalesce(batch, ''));
            room := room - coalesce(octet_length(batch), 0);
        END IF;
    END LOOP;

    IF convoy THEN
        batch := array_send(replies);
    END IF;
    COMMIT;
END $$;

CREATE FUNCTION public.orders_drawn() RETURNS bigint
    LANGUAGE sql
    AS $$
    SELECT CASE WHEN is_called THEN last_value ELSE last_value - 1 END FROM "public"."orders_positions"
$$;

CREATE FUNCTION public.orders_era() RETURNS oid
    LANGUAGE sql STABLE
    AS $$
    SELECT pg_relation_filenode('"public"."orders_positions"'::regclass)
$$;

CREATE FUNCTION public.orders_heads(lane_count integer) RETURNS TABLE(lane integer, pos bigint, enqueued_at timestamp with time zone)
    LANGUAGE plpgsql STABLE ROWS 8
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    this_era oid := "public"."orders_era"();
BEGIN
    RETURN QUERY
    SELECT g.n, head.ferry_pos, head.ferry_time
    FROM generate_series(0, lane_count - 1) g (n),
    LATERAL (SELECT CASE WHEN l.era = this_era THEN l.floor ELSE 0 END AS floor
             FROM "public"."orders_lanes" l WHERE l.lane = g.n ORDER BY l.turn DESC LIMIT 1) state,
    LATERAL (SELECT e.ferry_pos, e.ferry_time FROM "public"."orders_events" e
             WHERE e.ferry_lane = g.n AND e.ferry_pos > state.floor ORDER BY e.ferry_pos LIMIT 1) head;
END $$;

SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE public.orders_lanes (
    lane integer NOT NULL,
    turn bigint DEFAULT 0 NOT NULL,
    token text DEFAULT ''::text NOT NULL,
    writer text DEFAULT ''::text NOT NULL,
    positions bigint[] DEFAULT '{}'::bigint[] NOT NULL,
    floor bigint DEFAULT 0 NOT NULL,
    era oid DEFAULT 0 NOT NULL
);
ALTER TABLE ONLY public.orders_lanes ALTER COLUMN positions SET STORAGE EXTERNAL;

CREATE FUNCTION public.orders_lock(in_lane integer) RETURNS public.orders_lanes
    LANGUAGE plpgsql
    AS $$
DECLARE
    l       "public"."orders_lanes";
    ignored text; -- an assignment costs less than PERFORM
BEGIN
    ignored := set_config('enable_seqscan', 'off', true) || set_config('enable_bitmapscan', 'off', true)
            || set_config('enable_sort', 'off', true) || set_config('jit', 'off', true)
            || set_config('plan_cache_mode', 'force_generic_plan', true);
    IF current_setting('synchronous_commit') IN ('off', 'local') THEN
        ignored := set_config('synchronous_commit', 'on', true);
    END IF;
    IF current_setting('client_min_messages') = 'error' THEN
        ignored := set_config('client_min_messages', 'warning', true);
    END IF;
    IF in_lane IS NULL THEN
        RETURN NULL;
    END IF;
    SELECT * INTO STRICT l FROM "public"."orders_lanes" WHERE lane = in_lane ORDER BY turn DESC LIMIT 1 FOR UPDATE;
    IF l.era <> "public"."orders_era"() THEN
        l.era := "public"."orders_era"();
        l.floor := 0;
    END IF;
    RETURN l;
END $$;

CREATE FUNCTION public.orders_origin() RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN (SELECT system_identifier FROM pg_control_system()) || '/' || current_database();
EXCEPTION WHEN insufficient_privilege OR undefined_function OR feature_not_supported THEN
    RETURN '/' || current_database();
END $$;

CREATE FUNCTION public.orders_requeue(in_lane integer, in_positions bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $_$
DECLARE
    base constant text := 'ferry_pos, ferry_group, ferry_time, ferry_lane, ferry_id, ferry_type, ferry_topic, '
                          'ferry_key, ferry_value, ferry_headers';
    half constant int := cardinality(in_positions) / 2;
    top  constant bigint := in_positions[cardinality(in_positions)];
    typed text;
BEGIN
    SELECT string_agg(quote_ident(attname), ', ') INTO typed FROM pg_attribute
    WHERE attrelid = '"public"."orders_events"'::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
      AND attname::text IN (SELECT jsonb_object_keys(fields) FROM "public"."orders_letters"
                            WHERE ferry_lane = in_lane AND ferry_pos = ANY (in_positions)
                              AND ferry_pos BETWEEN in_positions[1] AND top);
    IF typed IS NOT NULL THEN
        BEGIN
            EXECUTE format('INSERT INTO %1$s (%2$s, %3$s) OVERRIDING SYSTEM VALUE SELECT %2$s, typed.* '
                           'FROM %4$s d, LATERAL (SELECT %3$s FROM jsonb_populate_record(NULL::%1$s, d.fields)) typed '
                           'WHERE ferry_lane = $1 AND ferry_pos = ANY ($2) AND ferry_pos BETWEEN $2[1] AND $3',
                           '"public"."orders_events"'::text, base, typed, '"public"."orders_letters"'::text)
            USING in_lane, in_positions, top;
            RETURN;
        EXCEPTION WHEN data_exception OR integrity_constraint_violation THEN
            IF half > 0 THEN
                PERFORM "public"."orders_requeue"(in_lane, in_positions[:half]), "public"."orders_requeue"(in_lane, in_positions[half + 1:]);
                RETURN;
            END IF;
        END;
    END IF;
    EXECUTE format('INSERT INTO %1$s (%2$s) SELECT %2$s FROM %3$s '
                   'WHERE ferry_lane = $1 AND ferry_pos = ANY ($2) AND ferry_pos BETWEEN $2[1] AND $3',
                   '"public"."orders_events"'::text, base, '"public"."orders_letters"'::text)
    USING in_lane, in_positions, top;
END $_$;

CREATE PROCEDURE public.orders_resolve(IN in_lane integer, IN in_positions bigint[], IN in_discard boolean, INOUT resolved integer DEFAULT NULL::integer)
    LANGUAGE plpgsql
    AS $$
#variable_conflict use_variable
DECLARE
    l       "public"."orders_lanes";
    letters bigint[];
    touched bigint;
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    l := "public"."orders_lock"(in_lane);
    letters := ARRAY(SELECT ferry_pos FROM "public"."orders_letters" WHERE ferry_lane = in_lane AND ferry_pos = ANY (in_positions)
                         AND ferry_pos BETWEEN in_positions[1] AND in_positions[cardinality(in_positions)] ORDER BY ferry_pos);
    resolved := cardinality(letters);

    IF NOT in_discard AND resolved > 0 THEN
        PERFORM "public"."orders_requeue"(in_lane, letters);
        SELECT count(*) INTO touched FROM "public"."orders_events"
        WHERE ferry_lane = in_lane AND ferry_pos = ANY (letters) AND ferry_pos BETWEEN letters[1] AND letters[resolved];
        IF touched <> resolved THEN
            RAISE EXCEPTION 'a trigger, rule or row-level security policy on % kept events from being inserted', '"public"."orders_events"';
        END IF;
        -- The new turn also tells relays that the lane has changed.
        UPDATE "public"."orders_lanes" SET turn = turn + 1, floor = least(floor, letters[1] - 1) WHERE lane = in_lane AND turn = l.turn;
        IF NOT FOUND THEN
            RAISE EXCEPTION 'a trigger, rule or row-level security policy on % kept a lane from being updated', '"public"."orders_lanes"';
        END IF;
    END IF;

    DELETE FROM "public"."orders_letters"
    WHERE ferry_lane = in_lane AND ferry_pos = ANY (letters) AND ferry_pos BETWEEN letters[1] AND letters[resolved];
    GET DIAGNOSTICS touched = ROW_COUNT;
    IF touched <> resolved THEN
        RAISE EXCEPTION 'a trigger, rule or row-level security policy on % kept letters from being deleted', '"public"."orders_letters"';
    END IF;
    COMMIT;
END $$;

CREATE FUNCTION public.orders_survey() RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    h        "public"."orders_horizon";
    this_era oid;
    drawn    bigint;
    holders  text[];
    prepared boolean;
BEGIN
    SELECT * INTO h FROM "public"."orders_horizon" ORDER BY turn DESC LIMIT 1 FOR UPDATE SKIP LOCKED;
    IF NOT FOUND OR NOT has_sequence_privilege('"public"."orders_positions"'::regclass, 'SELECT') THEN
        RETURN;
    END IF;
    this_era := "public"."orders_era"();
    drawn := "public"."orders_drawn"();

    -- Cached positions are used out of order, and unlogged ones again after a crash.
    PERFORM FROM pg_sequence s JOIN pg_class c ON c.oid = s.seqrelid
    WHERE s.seqrelid = '"public"."orders_positions"'::regclass AND s.seqcache = 1 AND c.relpersistence = 'p';
    IF NOT FOUND THEN
        RETURN;
    END IF;

    SELECT coalesce(array_agg(virtualtransaction), '{}'), coalesce(bool_or(pid IS NULL), false)
    INTO holders, prepared FROM pg_locks
    WHERE relation = '"public"."orders_events"'::regclass AND mode = 'RowExclusiveLock'
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database());

    IF h.era <> this_era OR drawn < h.candidate THEN
        h.settled := 0;
    ELSIF prepared OR h.writers && holders THEN
        RETURN; -- a prepared transaction may be one of the writers under a new name
    ELSE
        h.settled := h.candidate;
    END IF;
    UPDATE "public"."orders_horizon"
    SET turn = turn + 1, era = this_era, candidate = drawn, writers = holders, surveyed_at = clock_timestamp(),
        settled = CASE WHEN holders = '{}' THEN drawn ELSE h.settled END
    WHERE turn = h.turn;
END $$;

CREATE TABLE public.orders_events (
    ferry_pos bigint NOT NULL,
    ferry_group bigint NOT NULL,
    ferry_time timestamp with time zone NOT NULL,
    ferry_lane integer NOT NULL,
    ferry_id text NOT NULL,
    ferry_type text NOT NULL,
    ferry_topic text NOT NULL,
    ferry_key bytea,
    ferry_value bytea,
    ferry_headers bytea NOT NULL,
    order_id text
)
WITH (vacuum_truncate='false');

CREATE TABLE public.orders_horizon (
    turn bigint DEFAULT 0 NOT NULL,
    settled bigint DEFAULT 0 NOT NULL,
    candidate bigint DEFAULT 0 NOT NULL,
    writers text[] DEFAULT '{}'::text[] NOT NULL,
    era oid DEFAULT 0 NOT NULL,
    surveyed_at timestamp with time zone
);

CREATE TABLE public.orders_inbox (
    id text NOT NULL COLLATE pg_catalog."C",
    seen_at timestamp with time zone DEFAULT statement_timestamp() NOT NULL
);

CREATE TABLE public.orders_inbox_format (
    version integer NOT NULL
);

CREATE TABLE public.orders_leases (
    relay text NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    state bytea
);

CREATE TABLE public.orders_letters (
    ferry_pos bigint NOT NULL,
    ferry_group bigint NOT NULL,
    ferry_time timestamp with time zone NOT NULL,
    ferry_lane integer NOT NULL,
    ferry_id text NOT NULL,
    ferry_type text NOT NULL,
    ferry_topic text NOT NULL,
    ferry_key bytea,
    ferry_value bytea,
    ferry_headers bytea NOT NULL,
    fields jsonb,
    kind text NOT NULL,
    reason text NOT NULL,
    set_aside_at timestamp with time zone NOT NULL,
    holds boolean NOT NULL
);

CREATE TABLE public.orders_meta (
    id text NOT NULL,
    lanes integer NOT NULL,
    version integer NOT NULL,
    typed_version integer DEFAULT 0 NOT NULL,
    origin text NOT NULL,
    revision integer DEFAULT 0 NOT NULL
);

ALTER TABLE public.orders_events ALTER COLUMN ferry_pos ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.orders_positions
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

INSERT INTO public.orders_events VALUES (3, -3570734395551509259, '2023-11-14 22:13:20+00', 0, 'id-open 1', 'Order', 'orders', '\x62', '\x6f70656e2031', '\x010674656e616e7404742d31', 'o-1');
INSERT INTO public.orders_events VALUES (4, -3570734395551509259, '2023-11-14 22:13:20+00', 0, 'id-open 2', 'Order', 'orders', '\x62', '\x6f70656e2032', '\x010674656e616e7404742d31', 'o-1');
INSERT INTO public.orders_events VALUES (5, -3570734395551509259, '2023-11-14 22:13:20+00', 0, 'id-pending', 'Order', 'orders', '\x62', '\x70656e64696e67', '\x010674656e616e7404742d31', 'o-1');
INSERT INTO public.orders_events VALUES (6, -3570734395551509259, '2023-11-14 22:13:20+00', 0, 'id-tombstone', 'Order', 'orders', '\x62', NULL, '\x010674656e616e7404742d31', NULL);
INSERT INTO public.orders_events VALUES (7, 0, '2023-11-14 22:13:20+00', 0, 'id-binary', 'Order', 'orders', NULL, '\x00ff', '\x010674656e616e7404742d31', 'o-1');

INSERT INTO public.orders_horizon VALUES (2, 4, 4, '{}', 60667, NULL);

INSERT INTO public.orders_inbox VALUES ('seen', '2026-12-25 08:46:02.026551+00');

INSERT INTO public.orders_inbox_format VALUES (1);

INSERT INTO public.orders_lanes VALUES (0, 3, 'C5QW2CZGDGTAGZMQTZEQWI4DTK', '1/ferry-receipts-7cb0312ed9eb99f3/ferry-7cb0312ed9eb99f3-0', '{3,4}', 1, 60667);

INSERT INTO public.orders_letters VALUES (1, -8885922183617377687, '2023-11-14 22:13:20+00', 0, 'id-dead', 'Order', 'orders', '\x61', '\x64656164', '\x010674656e616e7404742d31', '{"order_id": "o-1"}', 'invalid', 'bad', '2023-11-14 22:13:20+00', true);
INSERT INTO public.orders_letters VALUES (2, -8885922183617377687, '2023-11-14 22:13:20+00', 0, 'id-held', 'Order', 'orders', '\x61', '\x68656c64', '\x010674656e616e7404742d31', '{"order_id": "o-1"}', 'held', 'behind', '2033-05-18 03:33:20+00', true);

INSERT INTO public.orders_meta VALUES ('7cb0312ed9eb99f3', 1, 1, 1, '7723152385769759415/tzgen_zmoo6wzyy6', 1);

SELECT pg_catalog.setval('public.orders_positions', 7, true);

ALTER TABLE ONLY public.orders_events
    ADD CONSTRAINT orders_events_pkey PRIMARY KEY (ferry_lane, ferry_pos);

ALTER TABLE ONLY public.orders_horizon
    ADD CONSTRAINT orders_horizon_pkey PRIMARY KEY (turn);

ALTER TABLE ONLY public.orders_inbox_format
    ADD CONSTRAINT orders_inbox_format_pkey PRIMARY KEY (version);

ALTER TABLE ONLY public.orders_inbox
    ADD CONSTRAINT orders_inbox_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.orders_lanes
    ADD CONSTRAINT orders_lanes_pkey PRIMARY KEY (lane, turn);

ALTER TABLE ONLY public.orders_leases
    ADD CONSTRAINT orders_leases_pkey PRIMARY KEY (relay);

ALTER TABLE ONLY public.orders_letters
    ADD CONSTRAINT orders_letters_pkey PRIMARY KEY (ferry_lane, ferry_pos);

ALTER TABLE ONLY public.orders_meta
    ADD CONSTRAINT orders_meta_pkey PRIMARY KEY (id);

CREATE INDEX orders_inbox_idx ON public.orders_inbox USING btree (seen_at);

CREATE INDEX orders_letters_idx ON public.orders_letters USING btree (ferry_lane, ferry_group, ferry_pos) WHERE holds;
