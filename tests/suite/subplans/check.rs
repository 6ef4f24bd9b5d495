//! `plan apply --check`.

use libtest_mimic::Trial;

use super::{for_each_strategy, with_databases};
use crate::support::{World, wait_until};

pub(super) fn tests() -> Vec<Trial> {
    let mut tests = tests![
        nothing_is_written_if_either_side_moves_meanwhile,
        a_check_sees_merged_rows_and_its_own_writes_are_dropped,
        a_check_of_some_paths_sees_only_those,
        a_check_that_is_stopped_or_killed_leaves_nothing,
        a_plan_in_place_is_checked_on_a_copy,
    ];
    tests.extend(for_each_strategy("a_check_runs_on_the_merged_result", runs_on_the_merged_result));
    tests
}

const PLANS: &str =
    "retake plan list | awk 'NR > 1 { print $2, $3 }'; ls $RETAKE_HOME/plans | wc -l";

fn runs_on_the_merged_result(world: World) {
    world.sh("retake plan exec p -- sed -i 1s/.*/mine/ lines; sed -i 9s/.*/theirs/ lines");
    // Each side alone would pass this.
    let failed = world.attempt("apply", "--check '! (grep mine lines && grep theirs lines)'");
    assert_eq!(failed.exits(1).says("mine\ntheirs\n").json()["error"]["kind"], "check_failed");
    assert_eq!(world.sh(&format!("head -n 1 lines; {PLANS}")), "1\np active\n1");

    world.plan("apply", "--check 'grep mine lines && touch litter' --dry-run");
    assert_eq!(world.sh("head -n 1 lines"), "1");
    world.plan("apply", "--check 'grep mine lines && touch litter'");
    assert_eq!(
        world.sh(&format!("xargs < lines; ls; {PLANS}")),
        "mine 2 3 4 5 6 7 8 theirs\nlines\np applied\n0"
    );
}

/// A check that waits for the file `go`.
const WAITING: &str =
    "retake plan apply p --check 'touch $ROOT/started; until [ -e $ROOT/go ]; do sleep 0.01; done'";

fn nothing_is_written_if_either_side_moves_meanwhile() {
    for place in ["$PROJECT", "$(retake plan path p)"] {
        let world = World::with("retake run --name p --keep -- touch mine");
        let output = world.run(&format!(
            "(until [ -e $ROOT/started ]; do sleep 0.01; done; touch {place}/late $ROOT/go) & {WAITING}"
        ));
        output.exits(4).says("late has changed in ").says("while the check ran");
        assert!(!world.project.join("mine").exists());
    }
}

fn a_check_sees_merged_rows_and_its_own_writes_are_dropped() {
    let (world, functions) = with_databases();
    let sh = |script: &str| world.sh(&format!("{functions} {script}"));
    sh("both p 'DELETE FROM item WHERE id = 1'; real 'DELETE FROM item WHERE id = 3'");
    let check = r#"--check 'sqlite3 $RETAKE_RESOURCE_LITE "DELETE FROM item RETURNING name"; psql -XAtqc "DELETE FROM item RETURNING name"'"#;
    assert_eq!(world.attempt("apply", check).exits(0).stderr, "b\nb\n");
    assert_eq!(sh("real 'SELECT name FROM item'"), "b\nb");
}

fn a_check_of_some_paths_sees_only_those() {
    let world = World::with("retake run --name p --keep -- touch a b");
    assert_eq!(world.attempt("apply", "--check ls -- a").exits(0).stderr, "a\n");
    world.attempt("apply", "--check ' '").exits(2).says("the check is empty");
}

fn a_check_that_is_stopped_or_killed_leaves_nothing() {
    for signal in ["TERM", "KILL"] {
        let world = World::with("retake run --name p --keep -- touch mine");
        let mut apply = world.command(&format!("exec {WAITING} 2>/dev/null")).spawn().unwrap();
        wait_until("the check runs", || world.root.join("started").exists());
        world.attempt("apply", "--check true").exits(4).says("is running already");
        world.sh(&format!("kill -{signal} {}", apply.id()));
        assert!(!apply.wait().unwrap().success());
        assert_eq!(world.sh(&format!("ls; {PLANS}")), "p active\n1");
        assert_eq!(
            world.sh(
                "grep -ls \"ROOT=$ROOT\" /proc/*/environ | xargs grep -ls RETAKE_COMMAND_ID || true"
            ),
            ""
        );
    }
}

fn a_plan_in_place_is_checked_on_a_copy() {
    let world = World::with("retake plan new --name p --in-place; touch mine");
    world.attempt("apply", "--check 'rm mine; false'").exits(1);
    assert_eq!(world.plan("apply", "--check 'rm mine'")["status"], "applied");
    assert_eq!(world.sh("ls"), "mine");
}
