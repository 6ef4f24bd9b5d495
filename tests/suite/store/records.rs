//! A catalog whose pages are sound, and whose records are not.

use libtest_mimic::Trial;

use crate::support::{AFTER_WRITING, World, killed_at, require_program};

pub(super) fn tests() -> Vec<Trial> {
    tests![a_wrong_record_is_damage_and_writes_nothing, a_wrong_journal_entry_is_not_guessed_at]
}

fn change_catalog(world: &World, sql: &str) {
    let catalog = rusqlite::Connection::open(world.home.join("catalog.db")).unwrap();
    assert!(catalog.execute(sql, []).unwrap() > 0);
}

fn a_wrong_record_is_damage_and_writes_nothing() {
    let set = |table: &str, path: &str, value: &str| {
        format!(
            "UPDATE {table} SET record = json_set(record, '$.sandboxes[0].{path}', json('{value}'))"
        )
    };
    for (sql, words) in [
        ("DELETE FROM checkpoints".to_owned(), "is missing from the catalog"),
        (set("checkpoints", "state.content", r#"["short"]"#), "not a content id"),
        (set("checkpoints", "state.content", "[]"), "holds no directory snapshot"),
        ("UPDATE plans SET record = 'torn'".to_owned(), "cannot read its record"),
    ] {
        let world = World::with("");
        world.configure_git();
        world.sh("git init -q; touch f; retake run --name p --strategy git_worktree -- rm f");
        change_catalog(&world, &sql);
        let refused = world.attempt("apply", "").says(words);
        assert_eq!(refused.json()["error"]["kind"], "damaged", "{refused}");
        assert_eq!(world.sh("ls"), "f");
    }
}

fn a_wrong_journal_entry_is_not_guessed_at() {
    require_program("sqlite3");
    for resource in [".", "app.db"] {
        let world = World::with("sqlite3 app.db 'CREATE TABLE t (a)'");
        world.sh(&format!("retake plan new {resource} --name p"));
        world.sh("sqlite3 $(find $(retake plan path p) -name app.db) 'DROP TABLE t'");
        killed_at(&world, AFTER_WRITING, "plan apply p");
        change_catalog(&world, "UPDATE journal SET record = json_set(record, '$.steps[0]', 7)");
        world.attempt("apply", "").exits(1).says("a journal entry is malformed");
        assert_eq!(
            world.sh("retake plan export p base $ROOT/out >&2; sqlite3 $ROOT/out/app.db .tables"),
            "t"
        );
    }
}
