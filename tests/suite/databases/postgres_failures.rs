//! A PostgreSQL database that changes, goes or refuses at the wrong moment.

use libtest_mimic::Trial;

use super::{
    Engine, Mode, Subject, Testbed,
    conformance::{BASE, ITEMS, SHOP},
};
use crate::support::{
    AFTER_WRITING, BEFORE_WRITING, World, failing, killed_at, paused_at,
    postgres::{Server, administer, new_database},
};

const ISOLATED: Subject = Subject::new(Engine::Postgres, Mode::Isolated);
const IN_PLACE: Subject = Subject::new(Engine::Postgres, Mode::InPlace);
const MIGRATION: &str = "ALTER TABLE item ADD price int DEFAULT 7";

pub(super) fn tests() -> Vec<Trial> {
    let groups = [
        tests![
            a_connection_that_is_cut_anywhere_leaves_the_old_rows_or_the_new,
            a_swap_gives_way_to_a_writer_and_to_a_drop,
            a_swap_that_fails_leaves_the_original_open,
            a_dropped_database_s_return_is_taken_back,
            a_dropped_original_is_a_conflict_and_the_work_can_be_exported,
            a_swap_does_not_break_replication,
            a_setting_beyond_the_role_keeps_a_swap_from_losing_it,
            rows_that_cannot_be_read_make_no_checkpoint,
            a_killed_apply_is_found_under_another_spelling,
            another_server_at_the_same_address_is_not_written,
        ],
        #[cfg(feature = "fs")]
        tests![a_plan_goes_on_while_its_database_is_dropped],
    ];
    groups.into_iter().flatten().collect()
}

fn drop_original(testbed: &Testbed) {
    administer("postgres", &format!("DROP DATABASE {} WITH (FORCE)", testbed.name()));
}

/// How many databases the role has, and whether all of them are open.
fn databases(testbed: &Testbed) -> String {
    let sql =
        "SELECT count(*), bool_and(datallowconn) FROM pg_database WHERE pg_get_userbyid(datdba)";
    administer("postgres", &format!("{sql} = '{}'", testbed.name()))
}

fn a_connection_that_is_cut_anywhere_leaves_the_old_rows_or_the_new() {
    let testbed = Testbed::without_plan(ISOLATED, SHOP);
    let start = || {
        testbed.sh("retake plan new $DB?sslmode=disable --name p");
        testbed.inside("DELETE FROM item WHERE id > 1");
    };
    start();
    let mut refusals = 0;
    // strace counts for each thread, so the same number does not always cut the same message.
    for message in (1..).step_by(9) {
        let cut = failing("sendto", &format!("ECONNRESET:when={message}"));
        let applied = testbed.run(&format!("{cut} retake plan apply p"));
        let is_applied = testbed.plan("show", "")["status"] == "applied";
        assert_eq!(testbed.original(ITEMS), if is_applied { "1|a" } else { BASE }, "{applied}");
        if testbed.run("grep -q INJECTED $ROOT/trace").code != Some(0) {
            return assert!(is_applied && refusals > 0, "{applied}");
        }
        if is_applied {
            assert!(applied.code == Some(0) || applied.stderr.contains("stands"), "{applied}");
            testbed.sh("retake plan revert p; retake plan purge p --yes");
            start();
        } else {
            applied.exits(1);
            refusals += 1;
        }
    }
}

fn a_swap_gives_way_to_a_writer_and_to_a_drop() {
    let testbed = Testbed::new(ISOLATED, SHOP);
    testbed.inside(MIGRATION);
    let write = |_| drop(testbed.original("INSERT INTO item VALUES (4, 'mine')"));
    paused_at(&testbed, BEFORE_WRITING, "plan apply p", write)
        .unwrap()
        .exits(4)
        .says("changed after it was saved");
    assert_eq!(
        (testbed.original(ITEMS), databases(&testbed)),
        (format!("{BASE}\n4|mine"), "2|t".into())
    );

    let applied = paused_at(&testbed, BEFORE_WRITING, "plan apply p --prefer sandbox", |_| {
        drop_original(&testbed)
    });
    applied.unwrap().exits(4);
    assert_eq!(databases(&testbed), "1|t");
}

fn a_swap_that_fails_leaves_the_original_open() {
    let testbed = Testbed::new(ISOLATED, SHOP);
    testbed.inside(MIGRATION);
    for step in 5.. {
        let applied = testbed
            .run(&format!("RETAKE_FAULT='fail:{step}:alter a database' retake plan apply p"));
        if applied.stderr.contains("stands") {
            break;
        }
        applied.exits(1).says("changed nothing");
        assert_eq!((testbed.original(ITEMS), databases(&testbed)), (BASE.into(), "2|t".into()));
    }
    assert_eq!(testbed.plan("show", "")["status"], "applied");
    assert_eq!(
        (testbed.original("SELECT sum(price) FROM item"), databases(&testbed)),
        ("21".into(), "1|t".into())
    );
}

fn a_dropped_database_s_return_is_taken_back() {
    let testbed = Testbed::new(IN_PLACE, SHOP);
    drop_original(&testbed);
    let dropped = testbed.checkpoint();
    killed_at(&testbed, AFTER_WRITING, "plan rollback p base");
    testbed.plan("show", "");
    assert_eq!(databases(&testbed), "0|");
    testbed.plan("rollback", "base");
    testbed.attempt("rollback", &dropped).exits(3).says("retake drops no database of yours");
    testbed.attempt("fork", &dropped).exits(1).says("does not exist in that state");
    assert_eq!((testbed.original(ITEMS), databases(&testbed)), (BASE.into(), "1|t".into()));
}

fn a_dropped_original_is_a_conflict_and_the_work_can_be_exported() {
    let testbed = Testbed::new(ISOLATED, SHOP);
    testbed.inside("DELETE FROM item WHERE id > 1");
    drop_original(&testbed);
    assert!(testbed.conflicts().contains("the other dropped it"));
    let other = new_database(true);
    testbed.sh(&format!("retake plan checkpoint p --label work; retake plan export p work out; cat out/*.sql | $SQL {other}"));
    assert_eq!(testbed.query(&other, ITEMS), "1|a");
}

fn a_swap_does_not_break_replication() {
    let testbed = Testbed::new(ISOLATED, SHOP);
    testbed.inside(MIGRATION);
    administer(
        testbed.name(),
        "CREATE SUBSCRIPTION feed CONNECTION '' PUBLICATION feed WITH (connect = false, slot_name = NONE)",
    );
    testbed.attempt("apply", "").exits(1).says("takes part in logical replication");
    assert_eq!((testbed.original(ITEMS), databases(&testbed)), (BASE.into(), "2|t".into()));
}

fn a_setting_beyond_the_role_keeps_a_swap_from_losing_it() {
    let testbed = Testbed::without_plan(ISOLATED, SHOP);
    administer("postgres", &format!("ALTER DATABASE {} SET log_statement = ddl", testbed.name()));
    assert!(testbed.make_plan("").to_string().contains("the setting log_statement"));
    testbed.inside(MIGRATION);
    testbed.attempt("apply", "").exits(1).says("cannot be made like the old");
    assert_eq!(
        (testbed.original("SHOW log_statement"), databases(&testbed)),
        ("ddl".into(), "2|t".into())
    );
}

fn rows_that_cannot_be_read_make_no_checkpoint() {
    let testbed = Testbed::new(IN_PLACE, SHOP);
    administer(
        testbed.name(),
        "ALTER TABLE item OWNER TO postgres, ENABLE ROW LEVEL SECURITY; GRANT SELECT ON item TO PUBLIC",
    );
    testbed.attempt("checkpoint", "").exits(1).says("cannot read the table item").says("BYPASSRLS");
    let limit = |count| {
        administer("postgres", &format!("ALTER ROLE {} CONNECTION LIMIT {count}", testbed.name()))
    };
    limit(0);
    testbed.attempt("checkpoint", "").exits(4).says("too many connections");
    limit(1);
    testbed.attempt("checkpoint", "").exits(1).says("pg_dump failed");
    assert_eq!(testbed.plan("log", "")["checkpoints"].as_array().unwrap().len(), 1);
}

fn a_killed_apply_is_found_under_another_spelling() {
    let testbed = Testbed::new(ISOLATED, SHOP);
    testbed.inside("DELETE FROM item");
    killed_at(&testbed, AFTER_WRITING, "plan apply p");
    let url = testbed.location.replace("127.0.0.1", "localhost");
    testbed.run(&format!("retake plan new {url} --name q")).exits(0).says("has been taken back");
    assert_eq!(testbed.query("$(retake plan path q)", ITEMS), BASE);
}

#[cfg(feature = "fs")]
fn a_plan_goes_on_while_its_database_is_dropped() {
    let testbed = Testbed::without_plan(IN_PLACE, SHOP);
    testbed.sh("mkdir files; echo one > files/a");
    testbed.make_plan("files");
    drop_original(&testbed);
    let dropped = testbed.checkpoint();
    testbed.sh("retake plan exec p -- sh -c 'echo two > a'");
    assert_eq!(testbed.diff(), ["modified a", "deleted ."]);
    testbed.plan("rollback", &format!("{dropped} --disconnect"));
    assert_eq!((testbed.sh("cat files/a"), databases(&testbed)), ("one".into(), "0|".into()));
    testbed.plan("rollback", "base");
    assert_eq!((testbed.original(ITEMS), databases(&testbed)), (BASE.into(), "1|t".into()));
}

fn another_server_at_the_same_address_is_not_written() {
    let access = "host all all 127.0.0.1/32 trust";
    let fill = |server: &Server| {
        server.administer("postgres", "CREATE DATABASE shop");
        server.administer("shop", SHOP);
    };
    let first = Server::start("", access);
    fill(&first);
    let world = World::with(&format!(
        "DB=postgres://postgres@127.0.0.1:{}/shop; retake plan new $DB --name p --in-place
         retake plan new $DB --name q; retake plan sql q 'DELETE FROM item WHERE id = 1'; retake plan apply q",
        first.port
    ));
    let second = first.replace(access);
    fill(&second);
    second.administer("shop", "DELETE FROM item WHERE id < 3");
    for command in ["rollback p base --disconnect", "discard p", "revert q"] {
        world.run(&format!("retake plan {command} --yes")).exits(1).says("another server");
        assert_eq!(second.administer("shop", ITEMS), "3|c", "{command}");
    }
    // Its own states are its to go back to.
    let own = world.checkpoint();
    second.administer("shop", "DELETE FROM item");
    world.plan("rollback", &own);
    assert_eq!(second.administer("shop", ITEMS), "3|c");
}
