//! A later process finds a plan's sandbox, or says that it is gone.

use libtest_mimic::Trial;
use serde_json::json;

use crate::support::{World, text};

pub(super) fn tests() -> Vec<Trial> {
    tests![rollback_in_another_process_finds_its_sandbox]
}

fn rollback_in_another_process_finds_its_sandbox() {
    let world = World::with("echo one > f; retake plan new --name p --strategy filesystem_copy");
    let (checkpoint, sandbox) =
        (world.json("retake plan checkpoint p --json"), world.sh("retake plan path p"));
    assert_eq!(
        (&checkpoint["metadata"], &checkpoint["sandboxes"][0]["location"]),
        (&json!({}), &json!(sandbox))
    );
    let rollback = format!("cd /; retake plan rollback p {}", text(&checkpoint["id"]));
    assert_eq!(
        world.sh(&format!("echo two > {sandbox}/f; {rollback} >&2; cat {sandbox}/f")),
        "one"
    );

    world.sh(&format!("rm -r {sandbox}"));
    world
        .run(&rollback)
        .exits(1)
        .says("is gone")
        .says("retake plan fork")
        .says("retake plan export");
    assert_eq!(world.json("retake plan show p --json")["status"], "errored");
    world.run("retake plan apply p").exits(1).says("is gone");
    assert_eq!(world.sh("retake plan fork p --name q >&2; cat $(retake plan path q)/f"), "one");
}
