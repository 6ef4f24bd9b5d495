-- Routines for loading rows into a schema whose own code may stand in the way. They last as long
-- as the session.

-- What did not come back exactly, for people.
CREATE TEMP TABLE retake_differences (difference text);
CREATE TEMP TABLE retake_pinned (routine oid);
CREATE TEMP TABLE retake_suspended (place int, addition text, was_valid bool, must_hold bool);
CREATE TEMP TABLE retake_comments (statement text);

CREATE PROCEDURE pg_temp.retake_tell(difference text) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO pg_temp.retake_differences VALUES (difference);
    RAISE WARNING '%', difference;
END $$;

-- The functions that an expression calls, directly or through an operator.
CREATE FUNCTION pg_temp.retake_calls(expression text)
RETURNS TABLE (routine oid, is_own bool, is_immutable bool) LANGUAGE sql AS $$
    SELECT DISTINCT p.oid, p.oid >= 16384 AND lanname NOT IN ('c', 'internal'), provolatile = 'i'
    FROM regexp_matches(expression, ':(?:op)?funcid ([0-9]+)', 'g') found
    JOIN pg_proc p ON p.oid = found[1]::oid JOIN pg_language l ON l.oid = prolang
$$;

-- Gives functions a search path of their own. PostgreSQL 17 and later build indexes and refresh
-- views without the session's. It also keeps a body from being inlined, and so from being read
-- before all that it names exists.
CREATE PROCEDURE pg_temp.retake_pin(only_immutable bool, usual_path text, all_schemas text)
LANGUAGE plpgsql SET search_path = '' AS $$
DECLARE candidate record;
BEGIN
    FOR candidate IN
        SELECT p.oid, p.oid::regprocedure::text AS signature, pronamespace::regnamespace::text AS home
        FROM pg_proc p JOIN pg_language l ON l.oid = prolang
        WHERE p.oid >= 16384 AND prokind = 'f' AND lanname NOT IN ('c', 'internal')
            AND (provolatile = 'i' OR NOT only_immutable)
            AND pronamespace <> pg_my_temp_schema() AND pg_has_role(proowner, 'USAGE')
            AND NOT EXISTS (SELECT FROM unnest(proconfig) setting WHERE setting ~ '^search_path=')
    LOOP
        PERFORM set_config('search_path', concat_ws(', ', usual_path, candidate.home, all_schemas), true);
        EXECUTE format('ALTER FUNCTION %s SET search_path FROM CURRENT', candidate.signature);
        PERFORM pg_catalog.set_config('search_path', '', true);
        INSERT INTO pg_temp.retake_pinned VALUES (candidate.oid);
    END LOOP;
END $$;

CREATE PROCEDURE pg_temp.retake_unpin() LANGUAGE plpgsql SET search_path = '' AS $$
DECLARE signature text;
BEGIN
    FOR signature IN DELETE FROM pg_temp.retake_pinned RETURNING routine::regprocedure::text LOOP
        EXECUTE format('ALTER FUNCTION %s RESET search_path', signature);
    END LOOP;
END $$;

-- The error that a statement would meet, if any. The statement is taken back.
CREATE FUNCTION pg_temp.retake_objection(statement text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE statement;
    RAISE SQLSTATE 'RT000';
EXCEPTION
    WHEN SQLSTATE 'RT000' THEN RETURN NULL;
    WHEN lock_not_available OR deadlock_detected THEN RAISE;
    WHEN OTHERS THEN RETURN SQLSTATE;
END $$;

-- Adds a constraint that was valid when it was saved, even if the rows do not pass it today.
CREATE PROCEDURE pg_temp.retake_add(addition text) LANGUAGE plpgsql AS $$
DECLARE
    objection text;
    unchecked oid[];
    added record;
    called record;
    originals text[] := '{}';
    original text;
BEGIN
    BEGIN
        EXECUTE addition;
        RETURN;
    EXCEPTION
        WHEN lock_not_available OR deadlock_detected THEN RAISE;
        WHEN OTHERS THEN objection := SQLERRM;
    END;
    unchecked := ARRAY(SELECT oid FROM pg_constraint WHERE NOT convalidated);
    EXECUTE addition || ' NOT VALID';
    IF current_setting('is_superuser')::bool THEN
        UPDATE pg_constraint SET convalidated = true WHERE NOT convalidated AND oid <> ALL (unchecked);
        RETURN;
    END IF;
    SELECT conname, conbin::text AS expression, CASE contypid
        WHEN 0 THEN 'TABLE ' || conrelid::regclass ELSE 'DOMAIN ' || contypid::regtype END AS subject
    INTO added FROM pg_constraint WHERE NOT convalidated AND oid <> ALL (unchecked)
    ORDER BY coninhcount, oid LIMIT 1;
    -- A check passes on NULL, so it is validated while its functions return that. No other
    -- session sees them so.
    BEGIN
        FOR called IN SELECT routine FROM pg_temp.retake_calls(added.expression) WHERE is_own LOOP
            originals := originals || pg_get_functiondef(called.routine);
            EXECUTE format('CREATE OR REPLACE FUNCTION %s (%s) RETURNS %s LANGUAGE plpgsql AS %L',
                called.routine::regproc, pg_get_function_arguments(called.routine),
                pg_get_function_result(called.routine), 'BEGIN RETURN NULL; END');
        END LOOP;
        EXECUTE format('ALTER %s VALIDATE CONSTRAINT %I', added.subject, added.conname);
        FOREACH original IN ARRAY originals LOOP
            EXECUTE original;
        END LOOP;
    EXCEPTION
        WHEN lock_not_available OR deadlock_detected THEN RAISE;
        WHEN OTHERS THEN CALL pg_temp.retake_tell(format(
            'the constraint %I comes back as NOT VALID, which checks only rows that are written later (%s)',
            added.conname, objection));
    END;
END $$;

-- Drops the checks that a saved row may not pass: those that call the schema's own functions,
-- depend on the time or a setting, or were never validated. `tables` and `names` narrow them down
-- unless they are NULL. In a merge, a check that may read other tables and holds now must go on
-- holding.
CREATE PROCEDURE pg_temp.retake_suspend(tables text[], names text[], is_merge bool)
LANGUAGE plpgsql AS $$
DECLARE
    chosen oid[];
    one record;
    place int := 0;
BEGIN
    chosen := ARRAY(
        WITH RECURSIVE family (relation) AS (
            SELECT unnest(tables)::regclass::oid
            UNION SELECT inhparent FROM pg_inherits JOIN family ON relation = inhrelid)
        SELECT c.oid FROM pg_constraint c LEFT JOIN pg_type t ON t.oid = contypid
        WHERE contype = 'c' AND c.oid >= 16384 AND (names ISNULL OR conname = ANY (names))
            AND (tables ISNULL OR contypid <> 0 OR conrelid IN (SELECT relation FROM family))
            AND pg_has_role(coalesce(typowner, (SELECT relowner FROM pg_class WHERE oid = conrelid)), 'USAGE')
            AND (NOT convalidated OR conbin::text ~ 'SQLVALUEFUNCTION|COERCEVIAIO' OR EXISTS (
                SELECT FROM pg_temp.retake_calls(conbin::text) WHERE is_own OR NOT is_immutable)));
    LOOP
        -- Parents come first, which frees the constraints that their children have too.
        SELECT oid, conname, convalidated, contypid, conbin::text AS expression,
            pg_get_constraintdef(oid) AS definition, CASE contypid
                WHEN 0 THEN 'TABLE ' || conrelid::regclass ELSE 'DOMAIN ' || contypid::regtype END AS subject
        INTO one FROM pg_constraint WHERE oid = ANY (chosen) AND coninhcount = 0 ORDER BY oid DESC LIMIT 1;
        EXIT WHEN NOT FOUND;
        chosen := array_remove(chosen, one.oid);
        -- A domain that is used in an array or a composite type could not be validated again.
        CONTINUE WHEN one.contypid <> 0 AND one.convalidated AND NOT current_setting('is_superuser')::bool
            AND pg_temp.retake_objection(format(
                'ALTER %s ADD CONSTRAINT retake_trial CHECK (true)', one.subject)) NOTNULL;
        INSERT INTO pg_temp.retake_comments
        SELECT format('COMMENT ON CONSTRAINT %I ON %s IS %L', conname, CASE contypid
            WHEN 0 THEN conrelid::regclass::text ELSE 'DOMAIN ' || contypid::regtype END, description)
        FROM pg_constraint c JOIN pg_description ON (classoid, objoid) = (c.tableoid, c.oid)
        WHERE conname = one.conname AND (c.oid = one.oid OR coninhcount > 0);
        EXECUTE format('ALTER %s DROP CONSTRAINT %I', one.subject, one.conname);
        place := place + 1;
        INSERT INTO pg_temp.retake_suspended VALUES (
            place,
            format('ALTER %s ADD CONSTRAINT %I %s', one.subject, one.conname, one.definition),
            one.convalidated,
            is_merge AND EXISTS (SELECT FROM pg_temp.retake_calls(one.expression) WHERE is_own));
    END LOOP;
    UPDATE pg_temp.retake_suspended SET must_hold = false
    WHERE CASE WHEN must_hold THEN pg_temp.retake_objection(addition) NOTNULL END;
END $$;

CREATE PROCEDURE pg_temp.retake_resume() LANGUAGE plpgsql AS $$
DECLARE one record;
BEGIN
    FOR one IN SELECT * FROM pg_temp.retake_suspended ORDER BY place DESC LOOP
        IF one.was_valid AND NOT one.must_hold THEN
            CALL pg_temp.retake_add(one.addition);
        ELSE
            EXECUTE one.addition;
        END IF;
    END LOOP;
    FOR one IN SELECT statement FROM pg_temp.retake_comments LOOP
        EXECUTE one.statement;
    END LOOP;
END $$;

-- Grants or revokes as another role or, failing that, as this one.
CREATE PROCEDURE pg_temp.retake_grant(statement text, grantor text) LANGUAGE plpgsql AS $$
DECLARE former text := current_setting('role');
BEGIN
    EXECUTE 'SET ROLE ' || grantor;
    EXECUTE statement;
    PERFORM set_config('role', former, false);
EXCEPTION WHEN insufficient_privilege THEN
    EXECUTE statement;
    CALL pg_temp.retake_tell(format('%s is by the owner, and was by %s', statement, grantor));
END $$;

CREATE PROCEDURE pg_temp.retake_if_allowed(statement text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE statement;
EXCEPTION WHEN insufficient_privilege THEN
    CALL pg_temp.retake_tell(format('this role may not run %s', statement));
END $$;

-- A view's query may fail on the rows of today, which must not keep those from coming back.
CREATE PROCEDURE pg_temp.retake_refresh(statement text) LANGUAGE plpgsql SET row_security = on AS $$
BEGIN
    EXECUTE statement;
EXCEPTION WHEN OTHERS THEN
    CALL pg_temp.retake_tell(format('%s fails, so that view has no rows (%s)', statement, SQLERRM));
END $$;
