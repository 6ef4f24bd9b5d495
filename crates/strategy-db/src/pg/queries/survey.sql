-- What a server holds beside its databases' content: its roles and their settings, its databases,
-- and whether the one that this runs in has anything of its own.
SELECT json_build_array(
    md5(concat_ws(' ',
        (SELECT string_agg((to_jsonb(r) - 'oid')::text, ' ' ORDER BY rolname) FROM pg_roles r),
        (SELECT string_agg(line, ' ' ORDER BY line) FROM (
            SELECT concat_ws(':', roleid::regrole, member::regrole, admin_option) FROM pg_auth_members
            UNION ALL
            SELECT concat_ws(':', datname, setrole::regrole, unnest(setconfig))
            FROM pg_db_role_setting LEFT JOIN pg_database d ON d.oid = setdatabase
            WHERE NOT starts_with(coalesce(datname, ''), 'retake_')
        ) lines (line)))),
    (SELECT coalesce(json_agg(datname ORDER BY datname), '[]') FROM pg_database
     WHERE datname NOT IN ('template0', 'template1') AND datallowconn
       AND datname !~ '^retake_[0-9a-f]{12}_'),
    (SELECT rolsuper FROM pg_roles WHERE rolname = current_user),
    -- Objects from `initdb` have lower numbers.
    EXISTS (SELECT FROM pg_depend WHERE objid >= 16384)
        OR EXISTS (SELECT FROM pg_namespace WHERE oid >= 16384)
        OR EXISTS (SELECT FROM pg_largeobject_metadata)
)::text
