//! Plans of a type that a later release has added.

use libtest_mimic::Trial;

use crate::support::{World, text};

pub(super) fn tests() -> Vec<Trial> {
    tests![such_a_plan_is_listed_and_left_alone_with_its_content]
}

fn rename(world: &World, from: &str, to: &str) {
    let catalog = rusqlite::Connection::open(world.home.join("catalog.db")).unwrap();
    let sql = "UPDATE plans SET record = replace(record, ?, ?) WHERE name = 'p'";
    assert_eq!(catalog.execute(sql, [from, to]).unwrap(), 1);
}

fn such_a_plan_is_listed_and_left_alone_with_its_content() {
    for (known, unknown) in [("fs-directory", "time-machine"), ("filesystem_copy", "teleport")] {
        let world = World::with(
            "mkdir $ROOT/other; retake plan new $ROOT/other --name p --strategy filesystem_copy
             retake plan exec p -- sh -c 'echo only-copy > f'; retake plan exec p -- rm f",
        );
        let saved = text(&world.plan("log", "")["checkpoints"][1]["id"]);
        rename(&world, known, unknown);
        let listed = world.json("retake plan list --json")["plans"][0].clone();
        assert!(
            text(&listed["unknown"]).contains(unknown) && listed["size_bytes"].as_u64() > Some(0)
        );
        world.run("retake plan list").exits(0).says("left alone").says(unknown);
        for verb in ["show", "apply", "discard", "purge"] {
            world.attempt(verb, "").exits(1).says(unknown);
        }
        assert_eq!(world.sh("touch g; retake hook pre -m step --require"), "{}");
        world.sh(
            "RETAKE_RETENTION_CHECKPOINTS=0 RETAKE_RETENTION_BUDGET=1B retake gc; retake verify",
        );
        rename(&world, unknown, known);
        assert_eq!(
            world.sh(&format!("retake plan export p {saved} out >&2; cat out/f")),
            "only-copy"
        );
    }
}
