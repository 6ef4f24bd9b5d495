//! Checkpoints and rollbacks of databases.

use super::{Peer, RACE, Race, Suite};

const BACKUP: Race = Race {
    rounds: 9,
    retake: "exec retake plan checkpoint p",
    peers: &[Peer::new("sqlite3 .backup", "exec sqlite3 a.db '.backup backup.db'")],
    check: "retake plan checkpoint p -m last$$; retake plan export p last$$ out$$; test -z \"$(sqldiff a.db out$$/a.db)\"",
    ..RACE
};
const TEN_SQLITE_ROWS: &str = "rm -f backup.db; sqlite3 a.db 'UPDATE t SET text = hex(randomblob(100)) WHERE id % 200000 = 7'";

/// Needs Debian's `sqlite3` and `sqlite3-tools`.
pub(super) const SQLITE_CHECKPOINTS: Suite = Suite {
    name: "sqlite-checkpoints",
    set_up: "sqlite3 a.db 'CREATE TABLE t (id integer PRIMARY KEY, text);
                 INSERT INTO t SELECT value, hex(randomblob(100)) FROM generate_series(1, 2000000)'
             retake plan new a.db --in-place --name p",
    races: &[
        Race {
            work: "SQLite checkpoint, 2 million rows of 200 bytes, no change",
            before: "rm -f backup.db",
            target: "0.05",
            ..BACKUP
        },
        Race {
            work: "The same, ten rows changed",
            before: TEN_SQLITE_ROWS,
            target: "0.5",
            ..BACKUP
        },
        Race {
            work: "The same in WAL mode",
            prepare: "sqlite3 a.db 'PRAGMA journal_mode = WAL'; retake plan checkpoint p",
            before: TEN_SQLITE_ROWS,
            target: "0.5",
            ..BACKUP
        },
    ],
    clean_up: "",
};

const PG_DUMP: Race = Race {
    rounds: 9,
    retake: "exec retake plan checkpoint p",
    peers: &[Peer::new("pg_dump", "exec pg_dump -f dump.sql bench")],
    check: "retake plan checkpoint p -m last$$; retake plan export p last$$ out$$; createdb loaded$$
            psql -Xq -v ON_ERROR_STOP=1 -f out$$/bench.sql loaded$$; test $(accounts bench) = $(accounts loaded$$); dropdb loaded$$",
    ..RACE
};
const TEN_ACCOUNTS: &str = "psql -X bench -c 'UPDATE pgbench_accounts SET abalance = abalance + 1
    WHERE aid IN (SELECT generate_series(7, 2000000, 200000))'";

/// Needs root, and Debian's `postgresql`.
pub(super) const POSTGRES: Suite = Suite {
    name: "postgres",
    set_up: "start_postgres; createdb bench; pgbench -iq -s 20 bench 2>&1; psql -X bench -c 'VACUUM ANALYZE' -c CHECKPOINT
             retake plan new $SERVER/bench --in-place --name p",
    races: &[
        Race { work: "PostgreSQL checkpoint, `pgbench -s 20`, no change", target: "0.05", ..PG_DUMP },
        Race {
            work: "The same, ten rows of the largest table changed",
            before: TEN_ACCOUNTS,
            target: "0.4",
            ..PG_DUMP
        },
        Race {
            work: "Rollback of those ten rows",
            prepare: "retake plan checkpoint p -m start; accounts bench > expected",
            before: TEN_ACCOUNTS,
            retake: "exec retake plan rollback p start --yes",
            check: "accounts bench | cmp - expected",
            target: "1",
            ..PG_DUMP
        },
        Race {
            work: "Checkpoint with ten rows deleted",
            before: "psql -X bench -c \"DELETE FROM pgbench_accounts WHERE aid IN (SELECT generate_series($$ % 100000, 2000000, 200000))\"",
            ..PG_DUMP
        },
        Race {
            work: "Checkpoint with no change, while another database is written",
            before: "psql -X postgres -c 'SELECT pg_current_xact_id()'",
            ..PG_DUMP
        },
    ],
    clean_up: "stop_postgres",
};
