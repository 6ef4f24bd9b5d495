//! `plan update`.

use libtest_mimic::Trial;

use super::{for_each_strategy, with_databases};
use crate::support::{World, changes, text};

pub(super) fn tests() -> Vec<Trial> {
    let mut tests = tests![
        a_rollback_to_before_an_update_loses_none_of_the_original_s_changes,
        a_preferred_side_wins_and_the_apply_then_is_clean,
        a_fork_follows_its_parent,
        a_parent_takes_over_its_fork_s_update,
        rows_come_in_and_the_original_stays_as_it_is,
        an_update_outlasts_retention,
        a_plan_in_place_has_nothing_to_update,
    ];
    tests.extend(for_each_strategy("an_update_brings_in_later_changes", later_changes_come_in));
    tests.extend(for_each_strategy(
        "an_update_drops_no_commit_of_the_original",
        no_commit_is_dropped,
    ));
    tests
}

fn later_changes_come_in(world: World) {
    world.sh("retake plan exec p -- sed -i 1s/.*/mine/ lines
         sed -i 9s/.*/theirs/ lines; touch new; git add .; git commit -qm theirs");
    let original = world.sh("cat lines; git log --format=%s main");
    assert!(changes(&world.plan("update", "--dry-run")).contains(&"modified lines".to_owned()));
    world.plan("update", "");
    assert_eq!(world.sh("cat lines; git log --format=%s main"), original);
    let look = "xargs < lines; ls | xargs; git log --format=%s; git status --short";
    let merged = "mine 2 3 4 5 6 7 8 theirs\nlines new\ntheirs\nstart\n M lines";
    assert_eq!(world.sh(&format!("retake plan exec p -- sh -c '{look}'")), merged);
    assert_eq!(world.diff(), ["modified lines"]);
    world.run("retake plan update p").exits(0).says("is up to date");
    // This line would conflict if the merge still started from the first base.
    world.sh("retake plan exec p -- sed -i 9s/.*/again/ lines; retake plan apply p");
    assert_eq!(world.sh(look), merged.replace("8 theirs", "8 again"));
}

fn no_commit_is_dropped(world: World) {
    world.sh("retake plan exec p -- sh -ec 'touch mine; git add mine; git commit -qm mine'
         touch theirs; git add theirs; git commit -qm theirs");
    world.run("retake plan update p").exits(0).says("The other side's commits are kept on retake/");
    world.plan("apply", "");
    assert_eq!(
        world.sh("git log --format=%s main | xargs; ls | xargs"),
        "theirs start\nlines mine theirs"
    );
    assert_eq!(world.sh("git log --all --format=%s | sort -u | xargs"), "mine start theirs");
}

fn a_rollback_to_before_an_update_loses_none_of_the_original_s_changes() {
    let world = World::with("retake run --name p --keep -- touch mine; touch theirs");
    let update = world.plan("update", "");
    world
        .attempt("revert", &text(&update["checkpoint_id"]))
        .exits(1)
        .says("later merges start from");
    world.plan("rollback", &text(&update["saved_checkpoint_id"]));
    assert_eq!(world.sh("ls $(retake plan path p)"), "mine");
    assert_eq!(changes(&world.plan("apply", "")), ["added mine"]);
    assert_eq!(world.sh("ls | xargs"), "mine theirs");
}

fn a_preferred_side_wins_and_the_apply_then_is_clean() {
    for (side, expected) in [("sandbox", "mine 2 three"), ("original", "theirs 2 three")] {
        let world = World::with(
            "seq 3 > f; retake run --name p --keep -- sed -i 1s/.*/mine/ f; sed -i '1s/.*/theirs/; 3s/.*/three/' f",
        );
        world
            .run("retake plan update p")
            .exits(3)
            .says("f: both sides changed the same lines (line 1)");
        assert_eq!(world.sh("xargs < $(retake plan path p)/f"), "mine 2 3");
        world.plan("update", &format!("--prefer {side}"));
        assert_eq!(world.sh("retake plan apply p >&2; xargs < f"), expected);
    }
}

fn a_fork_follows_its_parent() {
    let world = World::with(
        "echo 0 > f; retake plan new --name p; retake plan fork p --name a
         retake plan exec p -- sh -c 'echo 1 > f'; touch real; retake plan update a --from p",
    );
    assert_eq!(world.sh("cd $(retake plan path a); ls; cat f"), "f\n1");
    world.sh("retake plan exec a -- sh -c 'echo 2 > f'; retake plan apply a --into p");
    assert_eq!(world.sh("cat $(retake plan path p)/f f"), "2\n0");
}

fn a_parent_takes_over_its_fork_s_update() {
    let world = World::with(
        "echo 0 > f; retake plan new --name p; retake plan fork p --name a; echo 1 > f
         retake plan update a; retake plan exec a -- sh -c 'echo 2 > f'; retake plan apply a --into p",
    );
    assert_eq!(world.sh("retake plan apply p >&2; cat f"), "2");
}

fn rows_come_in_and_the_original_stays_as_it_is() {
    let (world, functions) = with_databases();
    let sh = |script: &str| world.sh(&format!("{functions} {script}"));
    sh("both p \"UPDATE item SET name = 'p' WHERE id = 1\"; real 'DELETE FROM item WHERE id = 3'");
    world.plan("update", "");
    let names = "'SELECT name FROM item ORDER BY id' | xargs";
    assert_eq!(sh(&format!("both p {names}; real {names}")), "p b p b\na b a b");
    assert_eq!(sh(&format!("retake plan apply p >&2; real {names}")), "p b p b");
}

fn an_update_outlasts_retention() {
    let world = World::with(
        "export RETAKE_RETENTION_CHECKPOINTS=1; echo 0 > f; retake plan new --name p; echo 1 > f
         retake plan update p; for n in 2 3 4; do retake plan exec p -- sh -c \"echo $n > f\"; done
         retake gc; retake verify",
    );
    assert_eq!(world.sh("retake plan apply p >&2; cat f"), "4");
}

fn a_plan_in_place_has_nothing_to_update() {
    World::with("retake plan new --name p --in-place")
        .attempt("update", "")
        .exits(1)
        .says("works in place");
}
