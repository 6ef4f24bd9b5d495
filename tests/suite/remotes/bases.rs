//! The state that the apply of a pulled plan merges from.

use libtest_mimic::Trial;

use super::{ON_B, on_b, world_with};
use crate::support::{World, changes, text};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        work_from_a_plan_in_place_is_only_what_was_done_since,
        a_rollback_to_before_an_update_does_not_take_back_the_work_of_others,
        an_update_elsewhere_is_news_at_home_and_one_at_home_is_not,
        what_was_applied_in_part_counts_as_there,
        a_restored_project_gets_only_what_it_lacks,
        a_discarded_project_comes_back_by_a_fork,
        what_the_user_made_after_a_failed_pull_is_the_users,
        a_second_round_brings_only_what_was_done_since_the_first,
        a_second_round_keeps_the_work_that_was_added_at_home,
        a_round_that_was_reverted_does_not_count,
        a_copy_that_a_pull_has_made_follows_its_model,
        a_copy_that_is_made_again_lacks_what_the_former_had,
        a_clone_is_said_to_get_only_the_changes,
    ]
}

fn work_from_a_plan_in_place_is_only_what_was_done_since() {
    let world = world_with(
        "seq 9 > f; retake plan new --in-place --name p; touch taken-back; retake plan push p",
    );
    on_b(&world, "retake plan pull p --at there; sed -i 1s/.*/away/ there/f; retake plan push p");
    world.sh("rm taken-back; sed -i 9s/.*/home/ f");
    let pulled = world.json("retake plan pull p --json");
    assert_eq!((text(&pulled["name"]), pulled["in_place"] == true), ("p-2".into(), false));
    assert_eq!(changes(&world.json("retake plan diff p-2 --json")), ["modified f"]);
    assert_eq!(
        world.sh("retake gc >&2; retake plan apply p-2 >&2; ls; xargs < f"),
        "f\naway 2 3 4 5 6 7 8 home"
    );
}

fn a_rollback_to_before_an_update_does_not_take_back_the_work_of_others() {
    let world = world_with(
        "touch f; retake plan new --name p; retake plan exec p -m early -- touch mine
         touch theirs; retake plan update p; retake plan push p",
    );
    assert_eq!(on_b(&world, "retake plan pull p --at there >&2; ls there | xargs"), "f theirs");
    on_b(&world, "retake plan rollback p early; retake plan push p");
    assert_eq!(
        world.sh("retake plan pull p >&2; retake plan apply p-2 >&2; ls | xargs"),
        "f mine theirs"
    );
}

fn an_update_elsewhere_is_news_at_home_and_one_at_home_is_not() {
    for last in ["retake plan push p", "retake plan fork p --name q; retake plan push q"] {
        let world = world_with(
            "touch f; retake plan new --name p; touch since-removed; retake plan update p
             retake plan push p; retake plan discard p; rm since-removed",
        );
        let script = format!(
            "retake plan pull p --at there; touch there/news; retake plan update p; {last}"
        );
        let pushed = text(
            &world.json(&format!("{ON_B}; {{ {script}; }} >&2; retake remote list --json"))["plans"]
                [1]["id"],
        );
        let script = format!(
            "retake plan pull {pushed} --name back >&2; retake plan apply back >&2; ls | xargs"
        );
        assert_eq!(world.sh(&script), "f news", "{last}");
    }
}

fn what_was_applied_in_part_counts_as_there() {
    let world = world_with(
        "echo old > f; retake plan new --name p; touch other; retake plan update p
         retake plan exec p -- sh -c 'echo new > f'; retake plan apply p -- f; retake plan push p",
    );
    on_b(
        &world,
        "retake plan pull p --at there; retake plan exec p -- sh -c 'echo old > f'; retake plan push p",
    );
    assert_eq!(world.sh("retake plan pull p >&2; retake plan apply p-2 >&2; cat f"), "old");
}

fn a_restored_project_gets_only_what_it_lacks() {
    let world = world_with("touch f; retake plan new --in-place --name p; retake plan push p");
    on_b(
        &world,
        "retake plan pull p --at there; touch there/since-removed; retake plan push p; rm there/since-removed",
    );
    world.sh("export RETAKE_HOME=$ROOT/state-c; retake plan pull p --at $ROOT/c; touch $ROOT/c/new; retake plan push p");
    assert_eq!(
        on_b(&world, "retake plan pull p >&2; retake plan apply p-2 >&2; ls there | xargs"),
        "f new"
    );
}

fn a_discarded_project_comes_back_by_a_fork() {
    let world =
        world_with("touch f; retake plan new --in-place --name p; touch work; retake plan push p");
    on_b(
        &world,
        "retake plan pull p --at there; retake plan discard p --yes; retake plan fork p --name q",
    );
    assert_eq!(on_b(&world, "ls there; retake plan apply q >&2; ls there | xargs"), "f\nf work");
}

fn what_the_user_made_after_a_failed_pull_is_the_users() {
    let world =
        world_with("touch f; retake plan new --in-place --name p; touch work; retake plan push p");
    let script = "RETAKE_FAULT='fail:1:finish a pulled' retake plan pull p --at there || true
                  rm -r there; mkdir there; touch there/f there/own; retake plan pull p --at there";
    on_b(&world, script);
    assert_eq!(
        on_b(&world, "ls there | xargs; retake plan apply p >&2; ls there | xargs"),
        "f own\nf own work"
    );
}

/// A world in which the plan `first` has a worker's first push, and the worker has pushed again.
fn after_two_rounds(at_home: &str) -> World {
    let world = world_with(
        "seq 9 > f; sqlite3 db 'CREATE TABLE t (a integer PRIMARY KEY)'
         retake plan new . db --name p; retake plan push p",
    );
    let work = |script: &str| format!("retake plan exec p -- sh -c '{script}'; retake plan push p");
    let mistakes = r#"touch debug junk; sed -i s/2/bug/ f; sqlite3 db "INSERT INTO t VALUES (1)""#;
    on_b(&world, &format!("retake plan pull p --at there; {}", work(mistakes)));
    world.sh(&format!("retake plan pull p --name first; {at_home}"));
    on_b(&world, &work(r#"rm debug; touch new; sed -i s/bug/2/ f; sqlite3 db "DELETE FROM t""#));
    world
}

const SECOND_ROUND: &str =
    "{ retake plan pull p --name second; retake gc; retake plan apply second; } >&2
                            ls | xargs; xargs < f; sqlite3 db 'SELECT count(*) FROM t'";

fn a_second_round_brings_only_what_was_done_since_the_first() {
    for paths in ["", "-- debug junk f db"] {
        let world = after_two_rounds(&format!("retake plan apply first {paths}; rm junk"));
        assert_eq!(world.sh(SECOND_ROUND), "db f new\n1 2 3 4 5 6 7 8 9\n0", "{paths}");
    }
}

fn a_second_round_keeps_the_work_that_was_added_at_home() {
    for paths in ["", "-- mine"] {
        let world = after_two_rounds(&format!(
            "retake plan exec first -- touch mine; retake plan apply first {paths}"
        ));
        assert_eq!(world.sh(SECOND_ROUND), "db f junk mine new\n1 2 3 4 5 6 7 8 9\n0", "{paths}");
    }
}

fn a_round_that_was_reverted_does_not_count() {
    let world = after_two_rounds("retake plan apply first; retake plan revert first --yes");
    assert_eq!(world.sh(SECOND_ROUND), "db f junk new\n1 2 3 4 5 6 7 8 9\n0");
}

fn a_copy_that_a_pull_has_made_follows_its_model() {
    let world = world_with(
        "echo 0 > f; retake plan new --in-place --name p; echo 1 > f; touch a; retake plan push p",
    );
    on_b(&world, "retake plan pull p --at there; touch there/own");
    for (edit, expected) in [("echo 2 > f; mv a b", "b f own 2"), ("echo 3 > f; rm b", "f own 3")] {
        world.sh(&format!("{edit}; retake plan push p"));
        let script = "{ retake plan pull p --at there --name q; retake plan apply q; } >&2
                      { ls there; cat there/f; } | xargs";
        assert_eq!(on_b(&world, script), expected);
    }
}

fn a_copy_that_is_made_again_lacks_what_the_former_had() {
    let world = world_with(
        "touch f; retake plan new --name p; retake plan exec p -- touch work; retake plan push p",
    );
    let script = "pull() { retake plan pull p --at there --name $1 >&2; }
                  pull first; retake plan apply first >&2; rm -r there; pull second; pull third
                  retake plan apply third >&2; ls there | xargs";
    assert_eq!(on_b(&world, script), "f work");
}

fn a_clone_is_said_to_get_only_the_changes() {
    let world = world_with(
        "touch f .env; sqlite3 db 'CREATE TABLE t (a)'; retake plan new . db --name p; retake plan push p",
    );
    let pull = format!("{ON_B}; mkdir -p clone; touch clone/f; retake plan pull p --at clone");
    world.run(&pull).exits(2).says("pull it to a new directory").says("--at 'db=");
    world.run(&format!("{pull} --without db")).exits(0).says("brings only the plan's changes");
}
