//! Files and databases in one plan.

use libtest_mimic::Trial;

use super::{
    Engine, Mode, Subject, Testbed,
    conformance::{BASE, ITEMS, SHOP},
    transactions::kill_keeper,
};
use crate::{
    conformance,
    support::{World, changes, require_program, text, wait_until},
};

const SQLITE: Subject = Subject::new(Engine::Sqlite, Mode::Isolated);

pub(super) fn tests() -> Vec<Trial> {
    let mut tests = tests![
        a_conflict_in_either_writes_neither,
        a_config_that_lists_no_directory_says_so,
        a_database_that_is_made_anew_is_applied,
        a_path_takes_in_the_databases_below_it,
        a_failure_after_the_files_takes_them_back,
        a_lost_transaction_leaves_the_files_to_export,
        a_crash_before_the_commit_takes_the_files_back,
    ];
    tests.extend(conformance::for_every_subject(
        "databases::together",
        &[crate::conformance::Case {
            name: "a_database_keeps_its_place_in_a_directory",
            run: a_database_keeps_its_place,
            applies: |_| true,
        }],
    ));
    #[cfg(feature = "postgres")]
    tests.extend(tests![
        a_busy_server_takes_back_files_and_rows,
        a_crash_in_a_swap_is_taken_back,
        a_crash_after_the_commit_is_finished,
        a_folder_and_a_database_of_one_name_are_both_covered,
    ]);
    tests
}

fn a_database_keeps_its_place(subject: &conformance::Subject) {
    require_program("sqlite3");
    let setup = format!(
        "mkdir data; echo 0 > f; sqlite3 data/app.db \"PRAGMA journal_mode = WAL; {SHOP}\""
    );
    let testbed = conformance::Testbed::with_flags(subject, &setup, ". data/app.db");
    testbed.require("confinement");
    let ran = testbed
        .exec("--json", "echo 1 > f; sqlite3 $PROJECT/data/app.db 'DELETE FROM item WHERE id = 1'")
        .exits(0)
        .json();
    assert_eq!(changes(&ran), ["modified f", "modified item"]);
    assert!(
        !testbed.plan("show", "")["sandboxes"][0]["not_covered"].to_string().contains("app.db")
    );
    testbed
        .exec(
            "",
            if subject.layered {
                "rm f; sqlite3 data/app.db 'DROP TABLE item'"
            } else {
                "rm -r data f"
            },
        )
        .exits(0);
    testbed.plan("rollback", &text(&ran["checkpoint_id"]));
    assert_eq!(
        testbed.sh("sqlite3 data/app.db 'SELECT count(*) FROM item'"),
        if subject.isolated { "3" } else { "2" }
    );
    testbed.sh("sqlite3 data/app.db \"INSERT INTO item VALUES (4, 'user')\"");
    testbed.plan("apply", "");
    assert_eq!(
        testbed.sh(&format!("cat f; sqlite3 data/app.db '{ITEMS}'; ls -A data")),
        "1\n2|b\n3|c\n4|user\napp.db"
    );
}

/// A plan on the project and the database, in which a file and a row have changed.
fn both_changed(subject: Subject) -> Testbed {
    let testbed = Testbed::without_plan(subject, SHOP);
    testbed.sh("echo 0 > f");
    testbed.make_plan(". --strategy project=filesystem_copy");
    testbed.sh("echo 1 > $(retake plan path p project)/f");
    testbed.inside("UPDATE item SET name = 'sandbox' WHERE id = 1");
    testbed
}

fn a_conflict_in_either_writes_neither() {
    let testbed = both_changed(SQLITE);
    testbed.original("UPDATE item SET name = 'user' WHERE id = 1");
    assert_eq!(
        (testbed.conflicts(), testbed.sh("cat f")),
        ("item: both sides changed the row id=1".to_owned(), "0".to_owned())
    );
    testbed.original("UPDATE item SET name = 'a' WHERE id = 1");
    testbed.sh("echo 2 > f");
    assert!(testbed.conflicts().starts_with("f: "));
    assert_eq!(testbed.original(ITEMS), BASE);
}

fn a_database_that_is_made_anew_is_applied() {
    let testbed = both_changed(SQLITE);
    let mut application = testbed.connect("$DB");
    testbed.sh("rm $(retake plan path p app.db)");
    testbed.attempt("apply", "").exits(4).says("has open");
    testbed.inside("CREATE TABLE fresh (a); INSERT INTO fresh VALUES (1)");
    assert_eq!(changes(&testbed.plan("apply", "")), ["modified f", "added fresh", "deleted item"]);
    assert_eq!(application.ask("SELECT * FROM fresh"), "1");
}

fn a_path_takes_in_the_databases_below_it() {
    let testbed = both_changed(SQLITE);
    for (path, expected) in [
        (".", &["modified f", "modified item"][..]),
        ("f", &["modified f"]),
        ("app.db", &["modified item"]),
    ] {
        assert_eq!(changes(&testbed.plan("diff", &format!("-- {path}"))), expected);
    }
    testbed.plan("apply", "-- app.db");
    assert_eq!(
        (testbed.sh("cat f"), testbed.original("SELECT name FROM item WHERE id = 1")),
        ("0".to_owned(), "sandbox".to_owned())
    );
}

fn a_failure_after_the_files_takes_them_back() {
    let testbed = both_changed(Subject::new(Engine::Sqlite, Mode::Transaction));
    let mut reader = testbed.connect("$DB");
    reader.ask("BEGIN; SELECT * FROM item");
    testbed.attempt("apply", "").exits(4).says("the apply changed nothing");
    assert_eq!((testbed.sh("cat f"), reader.ask("COMMIT")), ("0".to_owned(), String::new()));
    testbed.plan("apply", "");
    assert_eq!(
        (testbed.sh("cat f"), reader.ask("SELECT name FROM item WHERE id = 1")),
        ("1".to_owned(), "sandbox".to_owned())
    );
}

fn a_lost_transaction_leaves_the_files_to_export() {
    let testbed = both_changed(Subject::new(Engine::Sqlite, Mode::Transaction));
    kill_keeper(&testbed);
    let saved = text(&testbed.plan("discard", "")["saved_checkpoint_id"]);
    testbed.attempt("export", &format!("{saved} $ROOT/out")).exits(0).says("is left out");
    assert_eq!(testbed.sh("cat f $ROOT/out/project/f"), "0\n1");
}

/// Starts an apply, and kills it once `moment` has come.
fn kill_apply(testbed: &Testbed, moment: impl FnMut() -> bool) {
    let mut apply =
        testbed.command("exec retake plan apply p --disconnect >/dev/null 2>&1").spawn().unwrap();
    wait_until("the apply has got that far", moment);
    apply.kill().unwrap();
    assert_eq!(apply.wait().unwrap().code(), None);
}

fn a_crash_before_the_commit_takes_the_files_back() {
    let testbed = both_changed(SQLITE);
    let mut writer = testbed.connect("$DB");
    writer.ask("BEGIN IMMEDIATE");
    kill_apply(&testbed, || testbed.sh("cat f") == "1");
    writer.ask("INSERT INTO item VALUES (4, 'later'); COMMIT");
    testbed.attempt("show", "").exits(0).says("has been taken back");
    assert_eq!(
        (testbed.sh("cat f"), testbed.original(ITEMS)),
        ("0".to_owned(), format!("{BASE}\n4|later"))
    );
}

#[cfg(feature = "postgres")]
fn a_busy_server_takes_back_files_and_rows() {
    let testbed = Testbed::without_plan(Subject::new(Engine::Postgres, Mode::Isolated), SHOP);
    let second = crate::support::postgres::new_database(false);
    testbed.query(&second, SHOP);
    testbed.sh("echo 0 > f; sqlite3 app.db 'CREATE TABLE log (a); INSERT INTO log VALUES (1)'");
    testbed.make_plan(&format!(". app.db {second}"));
    testbed.sh(
        "cd $(retake plan path p project); echo 1 > f; sqlite3 app.db 'INSERT INTO log VALUES (1)'",
    );
    testbed.inside("DROP TABLE item");
    let _application = testbed.connect("$DB");
    for work in ["DELETE FROM item", "DROP TABLE item"] {
        testbed
            .query(&format!("$(retake plan path p {})", second.rsplit('/').next().unwrap()), work);
        testbed.attempt("apply", "").exits(4).says("changed nothing");
        assert_eq!(testbed.sh("cat f; sqlite3 app.db 'SELECT * FROM log'"), "0\n1");
        assert_eq!(
            (testbed.original(ITEMS), testbed.query(&second, ITEMS)),
            (BASE.to_owned(), BASE.to_owned())
        );
    }
}

#[cfg(feature = "postgres")]
fn a_crash_in_a_swap_is_taken_back() {
    let testbed = both_changed(Subject::new(Engine::Postgres, Mode::Isolated));
    testbed.inside("DROP TABLE item");
    // A rename waits for a connection that passes for retake's own, which is never ended.
    let obstacle = testbed.connect("$DB?application_name=retake");
    let is_open =
        format!("SELECT datallowconn FROM pg_database WHERE datname = '{}'", testbed.name());
    let administer = |sql: &str| crate::support::postgres::administer("postgres", sql);
    kill_apply(&testbed, || administer(&is_open) == "f");
    drop(obstacle);
    testbed.run("retake plan list").exits(0).says("has been taken back");
    assert_eq!((testbed.sh("cat f"), testbed.original(ITEMS)), ("0".to_owned(), BASE.to_owned()));
    assert_eq!(
        administer(&format!(
            "SELECT count(*) FROM pg_database WHERE pg_get_userbyid(datdba) = '{}'",
            testbed.name()
        )),
        "2"
    );
}

#[cfg(feature = "postgres")]
fn a_crash_after_the_commit_is_finished() {
    let testbed = both_changed(Subject::new(Engine::Postgres, Mode::Transaction));
    // The check before the commit passes at once, and the commit itself waits for the gate.
    testbed.inside(
        "CREATE SEQUENCE calls; CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql AS
             'BEGIN IF nextval(''calls'') > 1 THEN PERFORM pg_advisory_xact_lock(1); END IF; RETURN new; END';
         CREATE CONSTRAINT TRIGGER wait AFTER INSERT ON item INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION wait();
         INSERT INTO item VALUES (4, 'd')",
    );
    let mut gate = testbed.connect("$DB");
    gate.ask("SELECT pg_advisory_lock(1)");
    kill_apply(&testbed, || {
        gate.ask("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'") == "1"
    });
    drop(gate);
    assert_eq!(
        testbed.attempt("show", "").exits(0).says("has been finished").json()["status"],
        "applied"
    );
    assert_eq!(
        (testbed.sh("cat f; ls $RETAKE_HOME/plans"), testbed.original("SELECT count(*) FROM item")),
        ("1".to_owned(), "4".to_owned())
    );
}

#[cfg(feature = "postgres")]
fn a_folder_and_a_database_of_one_name_are_both_covered() {
    let testbed = Testbed::without_plan(Subject::new(Engine::Postgres, Mode::Isolated), SHOP);
    let name = testbed.name();
    let restored = testbed.sh(&format!(
        r#"mkdir {name}; cd {name}; echo first > f
        printf '[[resource]]\nlocation = "%s"\n' . $DB > retake.toml
        retake hook pre -m step --require >&2
        echo second > f; psql -Xq $DB -c 'DELETE FROM item'
        retake hook post -m step --require >&2; retake undo >&2; cat f"#
    ));
    assert_eq!(restored, "first");
    assert_eq!(testbed.query("$DB", ITEMS), BASE);
}

fn a_config_that_lists_no_directory_says_so() {
    require_program("sqlite3");
    let world = World::with(&format!(
        r#"sqlite3 app.db "{SHOP}"; printf '[[resource]]\nlocation = "app.db"' > retake.toml"#
    ));
    let sentence = format!("The files in {} are not covered", world.project.display());
    world.run("retake run --discard -- true").exits(0).says(&sentence);
    world.run("retake hook install claude").exits(0).says(&sentence);
}
