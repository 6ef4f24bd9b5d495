//! A resource that config gains while the project's plan has a history.

use libtest_mimic::Trial;

use super::{Session, hooked, resources::config, words};
use crate::support::{changes, require_program, text};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        a_directory_joins_and_the_history_stays,
        a_sqlite_file_keeps_the_states_that_it_had_as_a_file,
        what_cannot_join_is_named_and_the_rest_is_saved,
    ]
}

fn a_directory_joins_and_the_history_stays() {
    let world = hooked("mkdir ../assets; echo precious > ../assets/logo");
    let claude = Session::claude(&world, "a");
    claude.turn("One", &["sed -i 2s/.*/two/ f"]);
    let plan = world.json("retake log --json")["plan_id"].clone();
    world.sh(&config("../assets"));
    let answer = claude.send("UserPromptSubmit", serde_json::json!({"prompt": "Two"}));
    assert!(text(&answer["systemMessage"]).contains("`assets` has joined"), "{answer}");
    claude.bash("rm ../assets/logo");
    assert_eq!(world.json("retake log --json")["plan_id"], plan);

    world.sh("retake undo --turn");
    assert_eq!([words(&world), world.sh("cat ../assets/logo")], ["two", "precious"]);
    // From before it joined, no earlier state of it is known.
    world.run("retake rollback base").exits(0).says("joined");
    assert_eq!([words(&world), world.sh("cat ../assets/logo")], ["", "precious"]);
}

fn a_sqlite_file_keeps_the_states_that_it_had_as_a_file() {
    require_program("sqlite3");
    let world = hooked("sqlite3 app.db 'create table t (id integer primary key)'");
    let claude = Session::claude(&world, "a");
    claude.turn("One", &["sqlite3 app.db 'insert into t values (1)'"]);
    world.sh(&format!("{}; retake checkpoint", config("app.db")));
    world.sh("sqlite3 app.db 'insert into t values (2)'");
    assert_eq!(changes(&world.json("retake diff --turn --json")), ["modified t"]);
    world.sh("retake undo --turn");
    assert_eq!(world.sh("sqlite3 app.db 'select * from t'"), "2");
    world.sh("retake rollback base");
    assert_eq!(world.sh("sqlite3 app.db 'select count(*) from t'"), "0");
}

fn what_cannot_join_is_named_and_the_rest_is_saved() {
    let world = hooked("");
    world.sh(&config("../assets postgres:///shop?host=$ROOT/no-server"));
    world.run("retake checkpoint -m listed").exits(0).says("is not covered yet");
    assert_eq!(world.json("retake status --json")["not_joined"][1], "../assets");
    world.run("mkdir ../assets; retake checkpoint").exits(0).says("`assets` has joined");
    assert_eq!(world.sh("retake cat listed retake.toml | wc -l"), "6");
}
