-- The present `Moment`. The processes without a database or a role are the server's own.
SELECT json_build_object(
    'database', concat_ws(' ',
        extract(epoch FROM pg_postmaster_start_time()),
        (SELECT oid FROM pg_database WHERE datname = current_database()),
        current_setting('lc_monetary'), current_user),
    'processes', ARRAY(
        SELECT pid FROM pg_stat_get_activity(NULL) WHERE datid ISNULL AND usesysid ISNULL),
    'is_replica', pg_is_in_recovery(),
    'snapshot', snapshot::text,
    'oldest_running', pg_snapshot_xmin(snapshot)::text::bigint,
    'next', pg_snapshot_xmax(snapshot)::text::bigint
)::text
FROM pg_current_snapshot() snapshot
