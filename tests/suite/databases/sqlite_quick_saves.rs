//! What a checkpoint and a diff of SQLite may skip.

use libtest_mimic::Trial;

use super::{
    Engine, Mode, Subject, Testbed,
    quick_saves::{
        assert_same_as_a_full_read, bytes_read_by_a_checkpoint, checkpoint_beside, make_plans,
        shuffled,
    },
};
use crate::support::test;

const IN_PLACE: Subject = Subject::new(Engine::Sqlite, Mode::InPlace);

pub(super) fn tests() -> Vec<Trial> {
    let mut tests =
        tests![an_unchanged_database_is_not_read, a_change_that_keeps_size_and_time_is_seen];
    for (name, pragmas) in [
        ("journal", "PRAGMA page_size = 512; PRAGMA auto_vacuum = FULL"),
        ("wal", "PRAGMA journal_mode = WAL"),
        (
            "large_pages",
            "PRAGMA page_size = 65536; PRAGMA encoding = 'UTF-16'; PRAGMA journal_mode = WAL",
        ),
    ] {
        let full_name = format!("databases::sqlite_quick_saves::{name}::random_work");
        tests.push(test(&full_name, move || random_work(name, pragmas)));
    }
    tests
}

const TABLES: &str = "
    CREATE TABLE big (id integer PRIMARY KEY, filler text); CREATE INDEX by_filler ON big (filler);
    INSERT INTO big SELECT value * 2, printf('%040d', value * 7919 % 10007) FROM generate_series(1, 10000);
    CREATE TABLE named (name text PRIMARY KEY, value); INSERT INTO named SELECT 'n' || value, value FROM generate_series(1, 2000);
    CREATE TABLE clustered (name text PRIMARY KEY, value) WITHOUT ROWID; INSERT INTO clustered SELECT * FROM named;
    CREATE TABLE log (line); INSERT INTO log SELECT value % 7 FROM generate_series(1, 2000);
    CREATE TABLE blobs (id integer PRIMARY KEY AUTOINCREMENT, value); INSERT INTO blobs VALUES (1, printf('%.200000c', 'a'));
    CREATE VIRTUAL TABLE words USING fts5 (text)";

/// Statements that start with `long` stay uncommitted for one checkpoint.
const WORK: &[&str] = &[
    "SELECT 1",
    "UPDATE big SET filler = 'changed {n}' WHERE id BETWEEN {n} AND {n} + 40",
    "UPDATE OR IGNORE big SET id = -id WHERE id BETWEEN {n} AND {n} + 4",
    "INSERT OR IGNORE INTO big SELECT value, 'new' FROM generate_series({n}, {n} + 900)",
    "DELETE FROM big WHERE id BETWEEN {n} AND {n} + 1500",
    "REPLACE INTO named (name, value) VALUES ('n' || ({n} % 2000), {n}), ('n7', 7)",
    "UPDATE clustered SET value = {n} WHERE name = 'n' || ({n} % 2000)",
    "DELETE FROM log WHERE rowid = {n} % 2000; INSERT INTO log VALUES ({n} % 7)",
    "DELETE FROM log; INSERT INTO log SELECT value % 5 FROM generate_series(1, 900)",
    // SQLite writes only the page of the value that differs, and not that of its row.
    "UPDATE blobs SET value = substr(value, 1, 150000) || printf('%05d', {n}) || substr(value, 150006) WHERE id = 1",
    "INSERT INTO blobs (value) VALUES (zeroblob({n} * 5)); DELETE FROM blobs WHERE id = last_insert_rowid() - 1 AND id > 1",
    "INSERT INTO words VALUES ('word {n}')",
    "ALTER TABLE named ADD c{n} DEFAULT {n}",
    "CREATE TABLE t{n} (a, b); INSERT INTO t{n} VALUES (1, 2); DROP TABLE IF EXISTS latest; ALTER TABLE t{n} RENAME TO latest",
    "VACUUM",
    "PRAGMA wal_checkpoint(TRUNCATE)",
    "PRAGMA user_version = {n}",
    "long UPDATE big SET filler = 'late' WHERE id BETWEEN {n} AND {n} + 9",
];

fn random_work(seed: &str, pragmas: &str) {
    let testbed = Testbed::without_plan(IN_PLACE, &format!("{pragmas}; {TABLES}"));
    make_plans(&testbed);
    let mut application = testbed.connect("$DB");
    application.ask("PRAGMA busy_timeout = 60000");
    for (step, sql) in shuffled(seed, WORK).iter().enumerate() {
        let before = testbed.checkpoint();
        if let Some(sql) = sql.strip_prefix("long ") {
            assert_eq!(application.ask(&format!("BEGIN; {sql}")), "");
            assert_same_as_a_full_read(&testbed, "an open transaction");
            assert_eq!(application.ask("COMMIT"), "");
        } else if step % 2 == 0 {
            testbed.original(sql);
        } else {
            assert!(!application.ask(sql).contains("rror"), "{sql}");
        }
        if step % 15 == 7 {
            checkpoint_beside(&testbed, |round| {
                application.ask(&format!(
                    "UPDATE big SET filler = 'busy' WHERE id = {}",
                    round * 614 % 20_000
                ));
                // Without a log, a writer that never rests would keep every reader out.
                std::thread::sleep(std::time::Duration::from_millis(3));
            });
        }
        assert_same_as_a_full_read(&testbed, sql);
        let diff = |flag| testbed.sh(&format!("retake {flag} plan diff p {before} @"));
        assert_eq!(diff(""), diff("--rehash"), "after {sql}");
    }
    let dump = |path: &str| testbed.sh(&format!("sqlite3 {path} .dump | cksum"));
    testbed.sh("retake plan export p @ $ROOT/out");
    assert_eq!(dump("$ROOT/out/app.db"), dump("$DB"));
}

fn an_unchanged_database_is_not_read() {
    for mode in ["DELETE", "WAL"] {
        let rows = "CREATE TABLE t (a); INSERT INTO t SELECT randomblob(200) FROM generate_series(1, 100000)";
        let testbed = Testbed::new(IN_PLACE, &format!("PRAGMA journal_mode = {mode}; {rows}"));
        let mut application = testbed.connect("$DB");
        application.ask("UPDATE t SET a = 1 WHERE rowid = 50000");
        testbed.sh("sleep 0.05");
        // The diff that counts the changes reads neither saved version whole.
        assert!((20_000_000..26_000_000).contains(&bytes_read_by_a_checkpoint(&testbed)));
        assert!(bytes_read_by_a_checkpoint(&testbed) < 2_000_000);
    }
}

fn a_change_that_keeps_size_and_time_is_seen() {
    let testbed = Testbed::new(IN_PLACE, "CREATE TABLE t (a); INSERT INTO t VALUES ('first')");
    testbed.sh("sleep 0.05; retake plan checkpoint p; cp -p app.db old; sed s/first/other/ old > app.db; touch -r old app.db");
    assert_eq!(testbed.diff(), ["modified t"]);
}
