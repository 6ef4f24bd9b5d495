-- The `DatabaseProperties` of the database called $1. The columns for its locale differ from
-- version to version, so they are read through JSON.
SELECT json_build_object(
    'owner', pg_get_userbyid(datdba),
    'locale', format(
        'ENCODING %L LC_COLLATE %L LC_CTYPE %L', pg_encoding_to_char(encoding), datcollate, datctype
    ) || CASE j->>'datlocprovider'
        WHEN 'i' THEN format(
            ' LOCALE_PROVIDER icu ICU_LOCALE %L', coalesce(j->>'datlocale', j->>'daticulocale')
        ) || coalesce(' ICU_RULES ' || quote_literal(j->>'daticurules'), '')
        WHEN 'b' THEN format(' LOCALE_PROVIDER builtin BUILTIN_LOCALE %L', j->>'datlocale')
        WHEN 'c' THEN ' LOCALE_PROVIDER libc'
        ELSE ''
    END,
    'tablespace', (
        SELECT spcname FROM pg_tablespace WHERE oid = dattablespace AND spcname <> 'pg_default'),
    'connection_limit', datconnlimit,
    'is_template', datistemplate,
    'comment', shobj_description(d.oid, 'pg_database'),
    'grants', CASE WHEN datacl NOTNULL THEN coalesce((
        SELECT json_agg(
            json_build_array(pg_get_userbyid(nullif(grantee, 0)), privilege_type, is_grantable))
        FROM aclexplode(nullif(datacl, '{}'))), '[]') END,
    'settings', coalesce((
        SELECT json_agg(
            json_build_array(pg_get_userbyid(nullif(setrole, 0)), setting) ORDER BY setrole, place)
        FROM pg_db_role_setting, unnest(setconfig) WITH ORDINALITY s (setting, place)
        WHERE setdatabase = d.oid), '[]')
)::text
FROM pg_database d, to_jsonb(d) j WHERE datname = $1
