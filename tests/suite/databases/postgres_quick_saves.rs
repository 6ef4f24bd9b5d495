//! What a checkpoint of PostgreSQL may skip. Each test has a server to itself, since any other
//! database's transactions would keep it from ever being still.

use libtest_mimic::Trial;

use super::{
    Engine, Mode, Subject, Testbed,
    quick_saves::{
        assert_same_as_a_full_read, bytes_read_by_a_checkpoint, checkpoint_beside, make_plans,
        shuffled,
    },
};
use crate::support::{
    postgres::{Server, Version, on_version},
    test, wait_until,
};

pub(super) fn tests() -> Vec<Trial> {
    let mut tests = tests![
        only_what_changed_is_read,
        ids_that_are_handed_out_again_after_a_crash_prove_nothing,
        long_values_are_compared_merged_and_written_whole,
    ];
    for version in [Version::Debian, Version::Postgres13, Version::Postgres18] {
        let name =
            format!("databases::postgres_quick_saves::{version:?}::random_work").to_lowercase();
        tests.push(test(&name, move || on_version(version, || random_work(version))));
    }
    tests
}

const TABLES: &str = "
    CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE TYPE pair AS (a int);
    CREATE TABLE big (id int PRIMARY KEY, filler text);
    INSERT INTO big SELECT n * 2, repeat(md5(n::text), 2) FROM generate_series(1, 10000) n;
    CREATE TABLE named (name text, part int, value text, PRIMARY KEY (name, part));
    INSERT INTO named SELECT md5(n::text) || E'\\t', n % 3, md5(n::text) FROM generate_series(1, 3000) n;
    CREATE TABLE log (line int); INSERT INTO log VALUES (1), (1), (2);
    CREATE TABLE typed (id serial PRIMARY KEY, mood mood, pair pair, relation regclass);
    CREATE SEQUENCE counter; INSERT INTO typed VALUES (DEFAULT, 'sad', ROW(1), 'counter');
    CREATE UNLOGGED TABLE cache (id int PRIMARY KEY); INSERT INTO cache VALUES (0)";

fn on_own_server(options: &str) -> (Testbed, Server) {
    let server = Server::start(options, "host all all 127.0.0.1/32 trust");
    server.administer("postgres", "CREATE ROLE shop LOGIN CREATEDB");
    server.administer("postgres", "CREATE DATABASE shop OWNER shop");
    let testbed = Testbed::on(format!("postgres://shop@127.0.0.1:{}/shop", server.port));
    testbed.original(TABLES);
    make_plans(&testbed);
    (testbed, server)
}

/// Statements that start with `long` go to a transaction that stays open, and touch only odd keys.
/// Those that start with `alone` need it to have ended.
const WORK: &[&str] = &[
    "SELECT 1",
    "SELECT nextval('counter')",
    "SELECT setval('typed_id_seq', {n})",
    "UPDATE big SET filler = 'changed {n}' WHERE id % 2 = 0 AND id BETWEEN {n} AND {n} + 40",
    "UPDATE big SET filler = filler WHERE id % 2000 = 0",
    "UPDATE big SET id = -id WHERE id = {n} / 2 * 2",
    "INSERT INTO big VALUES (-40000 - {n} * 2, 'first'), (40000 + {n} * 2, 'last') ON CONFLICT DO NOTHING",
    "DELETE FROM big WHERE id % 2 = 0 AND id BETWEEN {n} AND {n} + 3",
    "DELETE FROM big WHERE id = {n} / 2 * 2; INSERT INTO big VALUES (90000 + {n} * 2, 'as many as before')",
    "BEGIN; UPDATE big SET filler = 'never' WHERE id % 2 = 0; ROLLBACK",
    "UPDATE named SET value = repeat('x', {n} * 9) WHERE name = md5(({n} % 3000)::text) || E'\\t'",
    "INSERT INTO named SELECT md5(n::text) || E'\\\\', {n}, NULL FROM generate_series(1, 50) n",
    "UPDATE log SET line = {n} WHERE ctid = (SELECT min(ctid) FROM log)",
    "TRUNCATE log; INSERT INTO log VALUES ({n}), (1), (2)",
    "INSERT INTO cache VALUES ({n}) ON CONFLICT DO NOTHING",
    "long INSERT INTO big VALUES ({n} * 2 + 1, 'late') ON CONFLICT DO NOTHING",
    "long SAVEPOINT s; INSERT INTO big VALUES (-{n} * 2 - 1, 'nested') ON CONFLICT DO NOTHING; RELEASE s",
    "long DELETE FROM big WHERE id % 2 <> 0 AND id > {n}",
    "long COMMIT; BEGIN",
    "long ROLLBACK; BEGIN",
    "VACUUM (FREEZE, ANALYZE)",
    "alone VACUUM FULL big",
    "alone ALTER TABLE big ADD IF NOT EXISTS extra int DEFAULT 0; ALTER TABLE big DROP extra, ADD extra int DEFAULT {n}",
    "DO $$ BEGIN
         EXECUTE format('ALTER TYPE mood RENAME VALUE %L TO %L', (SELECT mood FROM typed), 'sad {n}'); END $$",
    "ALTER TYPE pair ADD ATTRIBUTE a{n} int",
    "CREATE SEQUENCE s{n}; UPDATE typed SET relation = 's{n}'",
    "CREATE TABLE t{n} AS SELECT 1 a; COMMENT ON TABLE log IS '{n}'",
    "COMMENT ON TABLE log IS NULL",
    "SELECT lo_from_bytea(0, '{n}')",
];

fn random_work(version: Version) {
    let (testbed, _server) = on_own_server("");
    let mut long = testbed.connect("$DB");
    let mut busy = testbed.connect("$DB");
    long.ask("BEGIN");
    for (step, sql) in shuffled(&format!("{version:?}"), WORK).iter().enumerate() {
        if let Some(sql) = sql.strip_prefix("long ") {
            assert_eq!(long.ask(sql), "");
        } else if let Some(sql) = sql.strip_prefix("alone ") {
            long.ask("COMMIT; BEGIN");
            testbed.original(sql);
        } else {
            testbed.original(sql);
        }
        if step % 15 == 7 {
            checkpoint_beside(&testbed, |round| {
                let id = round * 614 % 20_000;
                assert_eq!(
                    busy.ask(&format!("UPDATE big SET filler = 'busy {step}' WHERE id = {id}")),
                    ""
                );
            });
        }
        assert_same_as_a_full_read(&testbed, sql);
    }
}

fn only_what_changed_is_read() {
    let (testbed, _server) = on_own_server("-c autovacuum=off");
    testbed.original(
        "INSERT INTO big SELECT n, repeat(md5(n::text), 6) FROM generate_series(30000, 130000) n",
    );
    assert!(bytes_read_by_a_checkpoint(&testbed) > 20_000_000);
    assert!(bytes_read_by_a_checkpoint(&testbed) < 2_000_000);
    testbed.original(
        "UPDATE big SET filler = 'new' WHERE id IN (40000, 100000); CREATE TABLE more (a int)",
    );
    assert!(bytes_read_by_a_checkpoint(&testbed) < 3_000_000);
    testbed.run("retake plan diff p @~1 @ --stat").exits(0).says("2 rows changed");
    assert_same_as_a_full_read(&testbed, "two updates");
}

fn ids_that_are_handed_out_again_after_a_crash_prove_nothing() {
    let (testbed, server) = on_own_server("-c autovacuum=off -c wal_writer_delay=10s");
    server.administer("postgres", "CHECKPOINT");
    let mut application = testbed.connect("$DB");
    let process = application.ask("SELECT pg_backend_pid()");
    let writer = server.administer(
        "postgres",
        "SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'",
    );
    let signal =
        |name: &str, process: &str| crate::support::World::with(&format!("kill -{name} {process}"));
    signal("STOP", &writer);
    let lost = application.ask(
        "SET synchronous_commit = off; UPDATE big SET filler = 'lost' WHERE id = 2 RETURNING xmin",
    );
    assert_same_as_a_full_read(&testbed, "a commit that is not on disk");

    signal("KILL", &format!("{process} {writer}"));
    wait_until("the server has recovered", || {
        testbed.run("echo 'SELECT count(*) FROM cache' | $SQL \"$DB\"").stdout == "0\n"
    });
    let again = testbed.original("UPDATE big SET filler = 'kept' WHERE id = 4 RETURNING xmin");
    assert_eq!(again, lost);
    assert_same_as_a_full_read(&testbed, "a crash");
}

/// Saved rows are held with only the start of a long value.
fn long_values_are_compared_merged_and_written_whole() {
    let testbed = Testbed::new(
        Subject::new(Engine::Postgres, Mode::Isolated),
        "CREATE TABLE keyed (id int PRIMARY KEY, value bytea); CREATE TABLE bare (a int, value text, b int);
         INSERT INTO keyed SELECT n, (repeat('k', 400000) || n)::bytea FROM generate_series(1, 3) n;
         INSERT INTO bare SELECT 1, repeat(start, length) || rest, 1
         FROM unnest(ARRAY['x', E'\\\\']) start, unnest(ARRAY[32768, 65536, 300000]) length,
              unnest(ARRAY['', E'\\n', ' ', 'a', 'b']) rest",
    );
    let ours = "UPDATE keyed SET value = value || 'ours' WHERE id = 1; DELETE FROM bare WHERE value LIKE '%a';";
    let theirs = "UPDATE keyed SET value = value || 'theirs' WHERE id = 3;
                  INSERT INTO bare SELECT 1, value || 'c', 2 FROM bare WHERE value LIKE '%b';";
    let all =
        "SELECT id, md5(value) FROM keyed ORDER BY 1; SELECT md5(value), b FROM bare ORDER BY 1, 2";
    let before = testbed.original(all);
    let expected = testbed.original(&format!("BEGIN; {ours} {theirs} {all}; ROLLBACK"));
    testbed.original(ours);
    testbed.inside(theirs);
    testbed.run("retake plan diff p --stat").exits(0).says("6 rows added").says("1 row changed");
    let work = testbed.checkpoint();
    testbed.plan("rollback", "base");
    assert_eq!(testbed.inside(all), before);
    testbed.plan("rollback", &work);
    testbed.plan("apply", "");
    assert_eq!(testbed.original(all), expected);
}
