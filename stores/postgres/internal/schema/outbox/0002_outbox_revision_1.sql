-- Revision 1 of a Ferry outbox. Writers and relays keep running through it, and
-- it does nothing to an outbox that has this revision or a later one.
--
-- It takes no lock on the events. It replaces functions and adds none, so their
-- owners and grants stay as they are.

DO $ferry_outer$ BEGIN

IF (SELECT (to_jsonb(m.*)->>'revision')::int >= 1 FROM outbox_meta m) THEN
    RETURN;
END IF;

ALTER TABLE outbox_meta ADD IF NOT EXISTS revision int NOT NULL DEFAULT 0;
ALTER TABLE outbox_horizon ADD IF NOT EXISTS surveyed_at timestamptz; -- when the writers were seen

-- include functions

UPDATE outbox_meta SET revision = 1;

END $ferry_outer$;
