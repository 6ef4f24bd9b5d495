-- Where writing a row runs one of the schema's own functions. For a stored generated column there
-- is also a query that says whether any value differs from what its expression gives today.
SELECT json_agg(json_build_object('table', relation, 'column', name, 'is_stale', is_stale))::text
FROM (
    SELECT adbin::text, adrelid::regclass::text, attname::text, format(
        'SELECT EXISTS (SELECT FROM ONLY %s WHERE ROW(%I)::text COLLATE "C" <> ROW((%s)::%s)::text COLLATE "C")',
        adrelid::regclass, attname, pg_get_expr(adbin, adrelid), format_type(atttypid, atttypmod))
    FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) WHERE attgenerated = 's'
    UNION ALL SELECT concat(indexprs, indpred), NULL, NULL, NULL FROM pg_index WHERE indexrelid >= 16384
    UNION ALL SELECT conbin::text, NULL, NULL, NULL FROM pg_constraint WHERE oid >= 16384
    UNION ALL SELECT partexprs::text, NULL, NULL, NULL FROM pg_partitioned_table
) found (expression, relation, name, is_stale)
WHERE EXISTS (
    SELECT FROM regexp_matches(expression, ':(?:op)?funcid ([0-9]+)', 'g') called
    JOIN pg_proc p ON p.oid = called[1]::oid JOIN pg_language l ON l.oid = prolang
    WHERE p.oid >= 16384 AND lanname NOT IN ('c', 'internal'))
