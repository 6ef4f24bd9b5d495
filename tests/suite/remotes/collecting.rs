//! `remote gc`, alone and at every moment of a push, a pull and another collection.

use libtest_mimic::Trial;

use super::{ON_B, own_file, pulled_file, world_with};
use crate::support::{World, killed_at, paused_at};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        it_frees_what_no_plan_holds,
        it_may_run_at_any_step_of_a_push,
        a_push_may_run_at_any_of_its_steps,
        another_collection_may_run_at_any_of_its_steps,
        it_stops_if_another_has_moved_a_new_plans_content,
        a_pull_follows_content_that_it_moves,
        what_a_killed_push_has_sent_stays_for_a_day,
    ]
}

/// `old` is pushed with the files `f` and `waste` in one bundle. `kept` has only `f`, and `new` has
/// both, but neither is pushed.
const SCENE: &str = "
    head -c 100000 /dev/urandom > f; retake plan new --name kept
    head -c 200000 /dev/urandom > waste; retake plan new --name old; retake plan new --name new
    retake plan exec new -- touch more; retake plan push old; cp -a $ROOT/remote $ROOT/start";
const AGAIN: &str = "rm -r $ROOT/remote; cp -a $ROOT/start $ROOT/remote";
const FORGET: &str = "remote gc --forget old --yes";

fn bundle_bytes(world: &World) -> u64 {
    world.sh("cat $ROOT/remote/bundles/* 2>/dev/null | wc -c").parse().unwrap()
}

fn it_frees_what_no_plan_holds() {
    let world = world_with(&format!("{SCENE}; retake plan push kept"));
    let before = bundle_bytes(&world);
    assert_eq!(world.json("retake remote gc --json")["freed_bytes"], 0);
    world.run("retake remote gc --forget old").exits(2).says("--yes");
    let foretold = world.json("retake remote gc --forget old --dry-run --json");
    assert_eq!(bundle_bytes(&world), before);

    let collected = world.json(&format!("retake {FORGET} --json"));
    assert_eq!(collected["freed_bytes"], foretold["freed_bytes"]);
    assert_eq!(collected["stored_bytes"], bundle_bytes(&world));
    assert!((100_000..102_000).contains(&bundle_bytes(&world)));
    assert_eq!(pulled_file(&world, "kept"), own_file(&world, "kept"));

    world
        .run("retake remote gc --forget kept --yes")
        .exits(0)
        .says("Removed plan")
        .says("leaving 0 B");
    world.run("retake remote list").exits(0).says("has no plans");
    // The store must not take its own note for the remote's word.
    world.sh("retake plan push kept; retake remote verify");
}

/// Holds `held` still at each of its steps in turn, and runs the script `meanwhile`.
fn interleave(world: &World, prepare: &str, held: &str, meanwhile: &str, plans: &[&str]) {
    for step in 1.. {
        world.sh(&format!("{AGAIN}; {prepare}"));
        let Some(output) = paused_at(world, step, held, |_| drop(world.sh(meanwhile))) else {
            return assert!(step > 3);
        };
        // Of two collections, one may give way.
        assert!(output.code == Some(0) || (output.code == Some(4) && held == FORGET), "{output}");
        world.sh("retake remote verify");
        for plan in plans {
            assert_eq!(pulled_file(world, plan), own_file(world, plan), "{output}");
        }
    }
}

fn it_may_run_at_any_step_of_a_push() {
    let world = world_with(SCENE);
    interleave(&world, "", "plan push new", &format!("retake {FORGET}"), &["new"]);
}

fn a_push_may_run_at_any_of_its_steps() {
    let world = world_with(SCENE);
    interleave(&world, "retake plan push kept", FORGET, "retake plan push new", &["kept", "new"]);
}

fn another_collection_may_run_at_any_of_its_steps() {
    let world = world_with(SCENE);
    let other = format!("retake {FORGET} || retake remote gc");
    interleave(&world, "retake plan push kept", FORGET, &other, &["kept"]);
}

fn it_stops_if_another_has_moved_a_new_plans_content() {
    let world = world_with(SCENE);
    // `twin` was sent with a copy of its own, which then went, since `old` has the same content.
    world.sh("retake plan fork old --name twin; retake plan push twin file://$ROOT/apart");
    let arrive = |_| drop(world.sh("cp -a $ROOT/apart/keys $ROOT/apart/plans $ROOT/remote"));
    let output = paused_at(&world, "1:write to a remote", FORGET, arrive).unwrap();
    output.exits(4).says("another collection");
    assert_eq!(pulled_file(&world, "twin"), own_file(&world, "twin"));
}

fn a_pull_follows_content_that_it_moves() {
    let mut world = world_with(&format!("{SCENE}; retake plan push kept"));
    world.variables.push(("RETAKE_HOME", format!("{}/state-b", world.root.display())));
    let collect = |_| drop(world.sh(&format!("RETAKE_HOME=$ROOT/state retake {FORGET}")));
    paused_at(&world, "1:read a bundle", "plan pull kept --at $ROOT/there", collect)
        .unwrap()
        .exits(0);
    world.sh(&format!("{ON_B}; cmp there/f project/f"));
}

fn what_a_killed_push_has_sent_stays_for_a_day() {
    let world = world_with(&format!("{SCENE}; retake {FORGET}"));
    killed_at(&world, "3:write to a remote", "plan push kept");
    world.run("retake remote gc").exits(0).says("Freed 0 B").says("stay for up to a day");
    assert!(bundle_bytes(&world) > 100_000);
    world.sh("cd $ROOT/remote; touch bundles/half#1; touch -d '25 hours ago' claims/* bundles/half#1; retake remote gc");
    assert_eq!(world.sh("find $ROOT/remote/bundles $ROOT/remote/claims -type f"), "");
}
