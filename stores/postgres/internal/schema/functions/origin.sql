-- Names this database. A dump or a template that is copied elsewhere gets
-- another answer; a physical copy does not.
CREATE OR REPLACE FUNCTION outbox_origin() RETURNS text LANGUAGE plpgsql STABLE AS $ferry$
BEGIN
    RETURN (SELECT system_identifier FROM pg_control_system()) || '/' || current_database();
EXCEPTION WHEN insufficient_privilege OR undefined_function OR feature_not_supported THEN
    RETURN '/' || current_database();
END $ferry$;
