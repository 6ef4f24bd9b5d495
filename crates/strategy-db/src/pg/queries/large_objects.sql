-- The statements that give each large object its owner, comment and grants, in pg_dump's form.
SELECT convert_to(statement || chr(10), $1)
FROM pg_largeobject_metadata m, LATERAL (
    SELECT -2, format('ALTER LARGE OBJECT %s OWNER TO %s;', m.oid, lomowner::regrole)
    UNION ALL
    SELECT -1, format('COMMENT ON LARGE OBJECT %s IS %L;', m.oid, description) FROM pg_description
    WHERE (classoid, objoid) = ('pg_largeobject'::regclass, m.oid)
    UNION ALL
    SELECT 0, format('REVOKE ALL ON LARGE OBJECT %s FROM %s;', m.oid, lomowner::regrole)
    WHERE lomacl <> acldefault('L', lomowner)
    UNION ALL
    SELECT place, concat(
        'SET SESSION AUTHORIZATION ' || nullif(grantor, lomowner)::regrole || '; ',
        format('GRANT %s ON LARGE OBJECT %s TO %s%s;', privilege, m.oid,
            coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'),
            CASE WHEN may_hand_on THEN ' WITH GRANT OPTION' END),
        CASE WHEN grantor <> lomowner THEN ' RESET SESSION AUTHORIZATION;' END)
    FROM aclexplode(nullif(lomacl, '{}')) WITH ORDINALITY grants (grantor, grantee, privilege, may_hand_on, place)
    WHERE lomacl <> acldefault('L', lomowner)
) statements (place, statement)
ORDER BY m.oid, place
