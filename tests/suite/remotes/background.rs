//! Pushing a hooked project after each turn.

use libtest_mimic::Trial;
use serde_json::{Value, json};

use super::{ON_B, world_with};
use crate::{
    support::{World, text, wait_until},
    turns::Session,
};

pub(super) fn tests() -> Vec<Trial> {
    tests![
        each_turn_is_pushed_and_status_says_how_far_behind,
        a_failure_is_told_and_blocks_nothing,
        a_missing_address_is_told,
        status_does_not_count_on_a_push_that_is_known_to_be_lost
    ]
}

const HOOKED: &str = "echo 'remote.auto_push = true' > retake.toml; retake hook install claude";

fn status(world: &World) -> Value {
    world.json("retake status --json")["remotes"][0].clone()
}

/// The keeper must not outlive the world.
fn wait_for_push(world: &World, has_ended: impl Fn(&Value) -> bool) {
    wait_until("the push has ended", || has_ended(&status(world)));
    world.sh("flock $RETAKE_HOME/locks/push-* true");
}

fn each_turn_is_pushed_and_status_says_how_far_behind() {
    let world = world_with(HOOKED);
    world.run("retake status").exits(0).says("has no whole copy of the plan, 1 checkpoint behind");
    let session = Session::claude(&world, "one");
    session.turn("add a file", &["echo one > f"]);
    wait_for_push(&world, |status| status["is_current"] == true);
    world.run("retake status").exits(0).says("up to date");

    session.prompt("change it");
    session.bash("echo two > f");
    assert_eq!(status(&world)["checkpoints_behind"], 2);
    session.stop();
    wait_for_push(&world, |status| status["is_current"] == true);
    world.run("retake undo; retake status").exits(0).says("but not the rollback");

    let id = text(&world.json("retake status --json")["plan"]["id"]);
    let script = format!(
        "{ON_B}; retake plan pull {id} --at there >&2; cd there; cat f; retake undo --turn >&2; cat f"
    );
    assert_eq!(world.sh(&script), "two\none");
}

fn a_failure_is_told_and_blocks_nothing() {
    let world = world_with(&format!("{HOOKED}; touch $ROOT/remote"));
    let session = Session::claude(&world, "one");
    session.turn("add a file", &["echo one > f"]);
    wait_for_push(&world, |status| status["failure"].is_string());
    world.run("retake status").exits(0).says("The last push has failed: there is no directory");

    world.sh("rm $ROOT/remote");
    session.prompt("nothing");
    assert!(session.send("Stop", json!({})).to_string().contains("last push has failed"));
    wait_for_push(&world, |status| status["is_current"] == true && status["failure"].is_null());
}

fn status_does_not_count_on_a_push_that_is_known_to_be_lost() {
    let world = world_with("echo one > f; retake checkpoint");
    let id = text(&world.json("retake status --json")["plan"]["id"]);
    world.sh(&format!("retake plan push {id}; retake remote gc --forget {id} --dry-run"));
    world.run("retake remote gc --forget nope").exits(1).says("has no plan `nope`");
    for loss in [
        format!("retake remote gc --forget {id} --yes"),
        "rm $ROOT/remote/bundles/*; ! retake remote verify".to_owned(),
    ] {
        assert_eq!(status(&world)["is_current"], true);
        world.sh(&loss);
        assert_eq!(status(&world)["is_current"], false, "{loss}");
        world.sh(&format!("retake plan push {id}"));
    }
}

fn a_missing_address_is_told() {
    let mut world = world_with(HOOKED);
    world.variables.retain(|(name, _)| *name != "RETAKE_REMOTE_URL");
    let session = Session::claude(&world, "one");
    session.prompt("add a file");
    session.bash("echo one > f");
    let answer = session.send("Stop", json!({})).to_string();
    assert!(answer.contains("cannot push this turn") && answer.contains("remote.url"), "{answer}");
}
