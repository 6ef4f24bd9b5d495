//! `checkpoint`, `undo` and the rest, on the project itself.

use libtest_mimic::Trial;

use crate::support::{World, changes, text};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        undo_brings_back_git_and_ignored_files,
        undo_goes_further_back_and_redo_returns,
        undo_works_from_a_deleted_directory_and_with_a_broken_config,
        the_home_and_shared_directories_are_never_found_by_searching_upward,
        a_checkpoint_of_the_home_is_not_the_plan_of_a_project_in_it,
        resources_in_the_config_get_distinct_names,
        passwords_are_masked_before_they_are_stored,
    ]
}

fn undo_brings_back_git_and_ignored_files() {
    let world =
        World::with("mkdir src; echo code > src/main; echo .env > .gitignore; echo KEY=1 > .env");
    world.configure_git();
    world.sh("git init -q; git add .; git commit -qm first");
    let before = (world.tree("."), world.tree(".git"));
    world.sh("(cd src; retake checkpoint); rm -rf .git .env src; retake undo");
    assert_eq!((world.tree("."), world.tree(".git")), before);
    let check = "git fsck; git status --short; git log --format=%s";
    assert_eq!(world.sh(check), "first");
    assert_eq!(world.sh(&format!("rm -r .git/objects/??; retake undo >&2; {check}")), "first");
}

fn undo_goes_further_back_and_redo_returns() {
    let world =
        World::with("for n in 1 2 2 3; do echo $n > f; retake checkpoint; done; echo unsaved > f");
    let after = |command| world.sh(&format!("retake {command} >&2; cat f"));
    world.run("retake diff").exits(0).says("-3\n+unsaved");
    assert_eq!(["undo"; 3].map(after), ["3", "2", "1"]);
    world.run("retake undo").exits(1).says("nothing to undo");
    assert!(changes(&world.json("retake diff --json")).is_empty());
    assert_eq!(
        ["redo", "undo", "redo", "redo", "redo"].map(after),
        ["2", "1", "2", "3", "unsaved"]
    );
    world.run("retake redo").exits(1).says("nothing to redo");

    // Work done after an undo is saved by the redo that replaces it.
    world.sh("retake undo; echo later > f");
    let saved = text(&world.json("retake redo --json")["saved_checkpoint_id"]);
    assert_eq!(world.sh(&format!("cat f; retake rollback {saved} >&2; cat f")), "unsaved\nlater");
}

fn undo_works_from_a_deleted_directory_and_with_a_broken_config() {
    let world = World::with("mkdir src; touch src/main retake.toml; retake checkpoint");
    world.sh("echo '[' > retake.toml; cd src; rm -r ../src; retake undo");
    assert_eq!(world.sh("ls src; cat retake.toml"), "main");
}

fn the_home_and_shared_directories_are_never_found_by_searching_upward() {
    for above in ["$HOME", "$ROOT/shared"] {
        for mark in ["mkdir .git", "touch retake.toml"] {
            for first in ["checkpoint", "hook pre -m step"] {
                let world = World::with(&format!(
                    "mkdir -m 1777 $ROOT/shared; cd {above}; {mark}; mkdir p; echo 1 | tee p/f letter
                     cd p; retake {first}; echo 2 | tee f ../letter; retake undo"
                ));
                assert_eq!(world.sh(&format!("cd {above}; cat p/f letter")), "1\n2");
            }
        }
    }
}

fn a_checkpoint_of_the_home_is_not_the_plan_of_a_project_in_it() {
    let world = World::with("echo 1 | tee f ../letter; (cd; retake checkpoint); retake checkpoint");
    assert_eq!(world.sh("echo 2 | tee f ../letter >&2; retake undo >&2; cat f ../letter"), "1\n2");
}

fn resources_in_the_config_get_distinct_names() {
    let world = World::with(
        r#"mkdir -p a/shop b/Shop c; printf '[[resource]]\nlocation = "%s"\n' a/shop b/Shop c > retake.toml
        echo 'name = "shop"' >> retake.toml"#,
    );
    let saved = world.json("retake checkpoint --json")["sandboxes"].clone();
    assert_eq!([0, 1, 2].map(|index| text(&saved[index]["name"])), ["shop-2", "Shop-3", "shop"]);
    assert_eq!(world.sh("retake hook pre -m step --require"), "{}");
}

fn passwords_are_masked_before_they_are_stored() {
    let world = World::with(
        r#"url=postgres://app:hunter2@host/db; retake checkpoint -m "first $url"
        touch a; retake hook post -m "psql $url"; retake revert "psql $url"
        touch b; echo "{\"tool_name\": \"Bash\", \"tool_input\": {\"command\": \"$(printf %130s | tr ' ' x) $url\"}}" | retake hook post
        retake run --in-place --keep -- env PGPASSWORD=hunter2 true $url --password hunter2"#,
    );
    world.run("retake log --json").says("postgres://app:***@host/db");
    assert_eq!(world.sh("grep -rl hunt $RETAKE_HOME || true"), "");
}
