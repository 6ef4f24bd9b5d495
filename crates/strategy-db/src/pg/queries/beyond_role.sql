-- Some of what the present role could not make again, for people. Ids from 16384 up are not the
-- system's own.
SELECT what FROM (
    SELECT format('the extension %s', extname)
    FROM pg_extension e
    JOIN pg_available_extension_versions v ON (name, version) = (extname, extversion)
    WHERE e.oid >= 16384 AND superuser AND NOT trusted
    UNION ALL
    SELECT format('the database of %s', datdba::regrole)
    FROM pg_database WHERE datname = current_database() AND NOT pg_has_role(datdba, 'USAGE')
    UNION ALL
    SELECT format('the setting %s', split_part(assignment, '=', 1))
    FROM pg_db_role_setting JOIN pg_database d ON d.oid = setdatabase, unnest(setconfig) assignment
    WHERE datname = current_database() AND (
        setrole NOT IN (0, (SELECT oid FROM pg_roles WHERE rolname = current_user))
        OR NOT EXISTS (
            SELECT FROM pg_settings WHERE name = split_part(assignment, '=', 1) AND context = 'user'))
    UNION ALL
    SELECT DISTINCT format('the default privileges of %s', defaclrole::regrole)
    FROM pg_default_acl WHERE NOT pg_has_role(defaclrole, 'MEMBER')
    UNION ALL
    SELECT format('the event trigger %s', evtname) FROM pg_event_trigger
    UNION ALL
    SELECT pg_describe_object(class, id, 0) FROM (
        SELECT tableoid, oid, relowner FROM pg_class
        WHERE relkind IN ('r', 'p', 'v', 'm', 'S', 'f') AND relpersistence <> 't'
        UNION ALL SELECT tableoid, oid, proowner FROM pg_proc
        UNION ALL SELECT tableoid, oid, typowner FROM pg_type WHERE typtype IN ('d', 'e', 'r')
        UNION ALL SELECT tableoid, oid, nspowner FROM pg_namespace WHERE nspname !~ '^pg_'
    ) objects (class, id, owner)
    WHERE id >= 16384 AND NOT pg_has_role(owner, 'MEMBER') AND NOT EXISTS (
        -- A range type's constructors come with the type, though the system owns them.
        SELECT FROM pg_depend WHERE (classid, objid) = (class, id)
            AND (deptype = 'e' OR (deptype = 'i' AND class = 'pg_proc'::regclass)))
) found (what)
WHERE current_setting('is_superuser') = 'off' ORDER BY 1 LIMIT 5
