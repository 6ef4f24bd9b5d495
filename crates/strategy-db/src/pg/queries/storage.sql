-- The `Storage` of each of the user's tables whose rows carry the usual marks of their transactions.
-- Tables with ids from 16384 up are the user's, and types below 10000 are built in.
SELECT json_object_agg(format('%I.%I', nspname, c.relname), json_build_object(
    'identity', concat_ws(' ', c.oid, relfilenode, definitions),
    'has_own_types', coalesce(has_own_types, false)
))::text
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace JOIN pg_am ON pg_am.oid = relam,
LATERAL (
    SELECT string_agg(concat(attnum, ':', a.xmin), ',' ORDER BY attnum) AS definitions,
        bool_or(t.oid >= 10000 OR typname ~ '^_?(reg|aclitem|pg_)') has_own_types
    FROM pg_attribute a LEFT JOIN pg_type t ON t.oid = atttypid WHERE attrelid = c.oid AND attnum > 0
) described
WHERE c.oid >= 16384 AND relkind = 'r' AND amname = 'heap' AND relpersistence <> 't'
