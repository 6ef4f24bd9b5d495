//! What is special about `transaction_rollback`.

use std::fs;

use super::{
    Case, Mode, Subject, Testbed, cases,
    conformance::{BASE, ITEMS, SHOP},
};
use crate::support::{text, wait_until};

pub(super) fn cases() -> Vec<Case> {
    let mut cases = cases![|subject| subject.mode == Mode::Transaction && !subject.is_sqlite() => a_diff_counts_rows_and_outlines_the_schema];
    cases.extend(cases![|subject| subject.mode == Mode::Transaction =>
        no_statement_commits_it_or_writes_outside,
        a_failed_script_changes_nothing_and_the_transaction_goes_on,
        what_it_cannot_do_is_named_and_refused,
        a_dead_keeper_leaves_the_original_intact,
        a_deferred_violation_is_found_before_the_commit,
        a_client_that_goes_away_stops_its_statement,
    ]);
    cases
}

fn a_diff_counts_rows_and_outlines_the_schema(subject: Subject) {
    let testbed = Testbed::new(
        subject,
        &format!("{SHOP}; CREATE TABLE log (a int); CREATE TABLE open (a int)"),
    );
    testbed.inside("UPDATE item SET name = 'x'; DELETE FROM item WHERE id = 1; TRUNCATE log; GRANT SELECT ON open TO PUBLIC; CREATE SCHEMA extra");
    assert_eq!(
        testbed.sh("retake plan diff p --stat"),
        "  A extra.* (schema)\n  M item (rows: 3 updated, 1 deleted)\n  M log (emptied or rewritten)\n  M open (schema changed)\n1 added, 3 modified"
    );
}

/// The id of the keeper's process, while it runs.
pub(super) fn keeper(testbed: &Testbed) -> Option<String> {
    keeper_in(&testbed.home.join("plans"))
}

/// The id of a keeper whose state is at or below `directory`.
pub(super) fn keeper_in(directory: &std::path::Path) -> Option<String> {
    let state = format!("--keeper\0transaction\0{}", directory.display());
    let is_keeper = |process: &fs::DirEntry| {
        fs::read(process.path().join("cmdline"))
            .is_ok_and(|line| String::from_utf8_lossy(&line).contains(&state))
    };
    fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .find(is_keeper)
        .map(|process| process.file_name().into_string().unwrap())
}

pub(super) fn kill_keeper(testbed: &Testbed) {
    testbed.sh(&format!("kill -9 {}", keeper(testbed).unwrap()));
    wait_until("the keeper is dead", || testbed.plan("show", "")["status"] == "errored");
}

fn no_statement_commits_it_or_writes_outside(subject: Subject) {
    let testbed = Testbed::new(subject, SHOP);
    let own = subject.either(
        "INSERT OR /* it's */ ROLLBACK INTO item VALUES (9, ''), (9, '') | ATTACH 'FILE' AS other | VACUUM INTO 'FILE' | PRAGMA journal_mode = OFF | PRAGMA writable_schema = ON",
        "ABORT | PREPARE TRANSACTION 'x' | COPY item TO 'FILE' | DO $$ BEGIN COMMIT; END $$ | SELECT setval('s', 1) | CREATE DATABASE other | -- x\rCOMMIT",
    );
    let file = testbed.root.join("outside");
    for statement in [
        "COMMIT",
        "/* a */ eNd",
        "ROLLBACK",
        "COMMIT; BEGIN",
        "RELEASE retake_0",
        "ROLLBACK TO retake_0",
    ]
    .into_iter()
    .chain(own.split(" | "))
    {
        let statement = statement.replace("FILE", file.to_str().unwrap());
        testbed
            .sql(&format!("DELETE FROM item; {statement}; INSERT INTO item VALUES (7, 'after')"))
            .exits(1);
        assert_eq!(
            (testbed.inside(ITEMS), testbed.original(ITEMS)),
            (BASE.to_owned(), BASE.to_owned()),
            "{statement}"
        );
    }
    testbed.inside("UPDATE item SET name = '; COMMIT; INSERT OR ROLLBACK setval'");
    testbed.plan("discard", "");
    assert_eq!((testbed.original(ITEMS), file.exists()), (BASE.to_owned(), false));
    wait_until("the keeper has ended", || keeper(&testbed).is_none());
}

fn a_failed_script_changes_nothing_and_the_transaction_goes_on(subject: Subject) {
    let testbed = Testbed::new(subject, SHOP);
    testbed.inside("DELETE FROM item WHERE id = 3");
    let before = testbed.checkpoint();
    testbed
        .sql("DELETE FROM item WHERE id = 2; INSERT INTO item VALUES (1, 'again')")
        .exits(1)
        .says("statement 2 failed");
    assert_eq!(testbed.plan("diff", &before)["changes"], serde_json::json!([]));
    testbed.plan("apply", "");
    assert_eq!(testbed.original(ITEMS), "1|a\n2|b");
}

fn what_it_cannot_do_is_named_and_refused(subject: Subject) {
    let testbed = Testbed::new(subject, SHOP);
    testbed
        .run("retake plan show p")
        .says("lock")
        .says("fork, export, and undoing a rollback")
        .says(subject.either("writers", "sequences"));
    testbed.run("retake plan exec p -- true").exits(125).says("`snapshot`");
    testbed.run("retake plan path p").exits(1).says("retake plan sql");
    testbed.inside("DELETE FROM item");
    testbed.run("retake plan rollback p base").exits(2).says("--yes");
    let saved = text(&testbed.plan("rollback", "base")["saved_checkpoint_id"]);
    for (verb, arguments) in [
        ("rollback", saved.as_str()),
        ("fork", ""),
        ("export", "base $ROOT/out"),
        ("revert", &saved),
    ] {
        assert_eq!(
            testbed.attempt(verb, arguments).exits(1).json()["error"]["kind"],
            "unsupported",
            "{verb}"
        );
    }
    assert_eq!(testbed.inside(ITEMS), BASE);
}

fn a_dead_keeper_leaves_the_original_intact(subject: Subject) {
    let testbed = Testbed::new(subject, SHOP);
    testbed.inside("DROP TABLE item");
    kill_keeper(&testbed);
    for failed in [testbed.attempt("apply", ""), testbed.sql("CREATE TABLE other (a int)")] {
        assert_eq!(
            failed.exits(1).says("original is intact").json()["error"]["kind"],
            "sandbox_lost"
        );
    }
    assert_eq!(testbed.original(ITEMS), BASE);
    assert_eq!(testbed.plan("discard", "")["status"], "discarded");
}

fn a_deferred_violation_is_found_before_the_commit(subject: Subject) {
    let testbed = Testbed::new(
        subject,
        &format!(
            "{SHOP}; CREATE TABLE part (item int REFERENCES item DEFERRABLE INITIALLY DEFERRED)"
        ),
    );
    testbed.inside("INSERT INTO part VALUES (4)");
    testbed.attempt("apply", "").exits(1).says("cannot commit");
    testbed.inside("INSERT INTO item VALUES (4, 'd')");
    testbed.plan("apply", "");
    assert_eq!(testbed.original("SELECT * FROM part"), "4");
}

fn a_client_that_goes_away_stops_its_statement(subject: Subject) {
    let testbed = Testbed::new(subject, SHOP);
    testbed.inside("DELETE FROM item WHERE id > 1");
    testbed.run("timeout 1 retake plan sql p 'WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n'").exits(124);
    assert_eq!(testbed.inside(ITEMS), "1|a");
}
