//! Repositories of jj, colocated with git and not.

use libtest_mimic::Trial;

use super::{COPY, prefer_tool};
use crate::support::World;

pub(super) fn tests() -> Vec<Trial> {
    tests![
        edits_that_both_sides_recorded_merge,
        the_history_comes_from_the_side_that_changed_it,
        histories_that_both_changed_are_both_within_reach,
        recording_the_working_copy_is_no_undo_stop,
        locks_are_passed_over_and_damage_is_undone,
    ]
}

/// Runs `check` on both kinds of repository, each with one commit and then `setup`.
fn in_both_kinds(setup: &str, check: impl Fn(&World)) {
    for kind in ["--colocate", "--no-colocate"] {
        let mut world = World::with("");
        prefer_tool(&mut world, "jj");
        world.configure_git();
        world.sh(&format!(
            "jj config set --user user.name Tester; jj config set --user user.email tester@example.com
             jj git init {kind}; jj config set --repo ui.paginate never
             echo a > a; echo b > b; jj commit -m first\n{setup}"
        ));
        check(&world);
    }
}

/// Checks that jj has nothing to complain of, and returns each commit with the files that it changes.
#[track_caller]
fn history(world: &World) -> String {
    let status = world.run("jj status").exits(0);
    assert_eq!(status.stderr, "", "{status}");
    world.sh(
        r#"jj log --no-graph -r '~root()' -T 'separate(" ", if(divergent, "divergent"), description.first_line(),
           diff.files().map(|file| file.path()).join(",")) ++ ";"'"#,
    )
}

fn edits_that_both_sides_recorded_merge() {
    let setup = format!(
        "{COPY}; echo mine | tee a mine; jj st; cd $SANDBOX; echo theirs | tee b theirs; jj st"
    );
    in_both_kinds(&setup, |world| {
        assert_eq!(world.diff(), ["modified b", "added theirs"]);
        world.plan("apply", "");
        assert_eq!(history(world), "a,b,mine,theirs;first a,b;");
        assert_eq!(world.sh("jj config get ui.paginate"), "never");
        world.plan("revert", "");
        assert_eq!(history(world), "a,mine;first a,b;");
    });
}

fn the_history_comes_from_the_side_that_changed_it() {
    let setup =
        format!("{COPY}; echo mine > a; jj st; cd $SANDBOX; echo theirs > b; jj commit -m work");
    in_both_kinds(&setup, |world| {
        let mut lines = world.diff();
        lines.retain(|line| !line.contains(".git/"));
        assert_eq!(lines, ["modified .jj", "modified b"]);
        world.plan("apply", "");
        assert_eq!(history(world), "a;work b;first a,b;");
        world.plan("revert", "");
        assert_eq!(history(world), "a;first a,b;");
    });
    let setup =
        format!("{COPY}; echo mine > a; jj commit -m mine; cd $SANDBOX; echo theirs > b; jj st");
    in_both_kinds(&setup, |world| {
        world.plan("apply", "");
        assert_eq!(history(world), "b;mine a;first a,b;");
    });
}

fn histories_that_both_changed_are_both_within_reach() {
    let setup = format!(
        "{COPY}; echo mine > a; jj describe -m mine; cd $SANDBOX; echo theirs > b; jj describe -m work"
    );
    in_both_kinds(&setup, |world| {
        let applied = world.run("retake plan apply p").exits(0).to_string();
        assert_eq!(history(world), "mine a,b;first a,b;");
        let command = applied.split('`').find(|words| words.starts_with("jj --at-op")).unwrap();
        assert_eq!(world.sh(&format!("{command} --no-graph -r @ -T description")), "work");
    });
}

fn recording_the_working_copy_is_no_undo_stop() {
    in_both_kinds(
        "retake plan new --in-place; echo edit | tee a new; retake checkpoint; jj st",
        |world| {
            assert_eq!(world.sh("retake checkpoint >&2; retake undo >&2; cat a; ls"), "a\na\nb");
            assert_eq!(history(world), ";first a,b;");
            world.sh("echo edit > a; retake checkpoint; jj describe -m named; retake undo");
            assert_eq!(history(world), "a;first a,b;");
        },
    );
}

fn locks_are_passed_over_and_damage_is_undone() {
    let locks = ".jj/working_copy/working_copy.lock .jj/repo/op_heads/heads/lock";
    in_both_kinds(&format!("touch {locks}; retake plan new --in-place; rm {locks}"), |world| {
        for damage in ["rm -r .jj", "rm -r .jj/repo/op_store/views", "rm -r .jj/repo/store"] {
            assert_eq!(world.sh(&format!("{damage}; retake undo >&2; find .jj -name '*lock'")), "");
            assert_eq!(history(world), ";first a,b;");
        }
    });
}
