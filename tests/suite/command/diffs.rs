//! Renames, counts of lines, the pager, and diff tools.

use libtest_mimic::Trial;
use serde_json::json;

use super::terminal::Terminal;
use crate::support::{World, changes, require_program};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        renames_are_shown_and_json_keeps_both_halves,
        a_patch_with_renames_applies,
        the_pager_is_the_one_that_git_would_use,
        leaving_the_pager_early_is_no_error,
        a_tool_gets_copies_of_both_versions,
    ]
}

const RENAMES: &str = r#"mkdir d; seq 100 > same; seq 200 300 > d/like; echo one > 'a b'; seq 400 500 > gone
    cp -a . $ROOT/before; retake checkpoint
    mv same moved; mv d/like edited; echo more >> edited; mv 'a b' 'c "d'; chmod +x 'c "d'
    rm gone; echo unlike > new"#;

fn renames_are_shown_and_json_keeps_both_halves() {
    let world = World::with(RENAMES);
    world.transcript("renames", &["retake diff --stat", "retake diff -- same moved d edited"]);
    let diff = world.json("retake diff --json -- d edited");
    assert_eq!(changes(&diff), ["deleted d/like", "added edited"]);
    assert_eq!(diff["changes"][1]["renamed_from"], json!("d/like"));

    // The first of these has a new mode too.
    let all = world.json("retake diff --json --stat")["changes"].clone();
    let all = all.as_array().unwrap();
    let formers: Vec<_> = all.iter().filter_map(|it| it["renamed_from"].as_str()).collect();
    assert_eq!(formers, ["a b", "d/like", "same"]);
    let new = all.iter().find(|it| it["path"] == "new").unwrap();
    assert_eq!(new["lines"], json!({"added": 1, "deleted": 0}));
}

fn a_patch_with_renames_applies() {
    require_program("patch");
    for program in ["git apply", "patch -p1"] {
        let world = World::with(RENAMES);
        world.sh(&format!("retake diff | (cd $ROOT/before; {program}; mkdir -p d)"));
        assert_eq!(world.run("diff -r . $ROOT/before").exits(0).stdout, "");
    }
}

fn the_pager_is_the_one_that_git_would_use() {
    let world = World::with("retake checkpoint; echo line > f; retake checkpoint; echo line > g");
    let terminal = Terminal::open(&world);
    let pager = |name: &str| format!("'sed s/^/{name}:/'");
    terminal.enter(&format!("export PAGER={}; retake diff", pager("plain")));
    terminal.expect("plain:+line");
    terminal.enter(&format!("git config --global core.pager {}; retake show", pager("core")));
    terminal.expect("core:+line");
    terminal.enter(&format!("GIT_PAGER={} retake log", pager("git")));
    terminal.expect("git:");
    terminal.enter(
        "clear; retake diff --no-pager; retake diff | cat; retake diff --json; echo ended $?",
    );
    terminal.expect("ended 0");
    assert!(!terminal.screen().contains("core:"), "{}", terminal.screen());
}

fn leaving_the_pager_early_is_no_error() {
    require_program("less");
    let world = World::with("retake checkpoint; seq 100000 > f");
    let terminal = Terminal::open(&world);
    terminal.enter("retake diff; echo ended $?");
    terminal.expect("+40");
    terminal.press("C-c");
    terminal.expect("+40");
    terminal.press("q");
    terminal.expect("ended 0");
}

fn a_tool_gets_copies_of_both_versions() {
    let world = World::with("echo old > f; retake checkpoint; echo new > f; echo added > 'a b'");
    world.sh(
        r#"git config --global difftool.mine.cmd 'cat "$LOCAL" "$REMOTE"; echo x > "$REMOTE"'"#,
    );
    assert_eq!(world.sh("retake diff --tool=mine"), "added\nold\nnew");
    assert_eq!(world.sh("git config --global diff.tool mine; retake diff --tool -- f"), "old\nnew");
    assert_eq!(world.sh("cat f"), "new");
    assert_ne!(world.run("retake diff --tool=none").says("tool").code, Some(0));
}
