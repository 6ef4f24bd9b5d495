//! The plugin for opencode, run by Bun as opencode runs it. A fixture plays opencode's part.

use libtest_mimic::Trial;

use crate::{
    support::{World, require_tool, word},
    turns::history,
};

pub(super) fn tests() -> Vec<Trial> {
    tests![both_versions_have_turns, require_blocks_and_only_require]
}

/// The command that plays two prompts of this version.
fn opencode(world: &World, version: u8) -> String {
    let bun = require_tool("typescript").join("bin/bun");
    let fixture = word(include_str!("../../fixtures/opencode.ts"));
    world.sh(&format!("printf %s {fixture} > $ROOT/opencode.ts"));
    format!("DO_NOT_TRACK=1 {} --no-install $ROOT/opencode.ts {version}", bun.display())
}

fn both_versions_have_turns() {
    for version in [1, 2] {
        let world = World::with("retake hook install opencode");
        assert_eq!(world.run(&opencode(&world, version)).exits(0).stderr, "");
        assert_eq!(history(&world), ["agent: one", "agent: two", "user: mine", "agent: three"]);
        world.run("retake undo --turn").exits(0).says("opencode").says("Second");
        assert_eq!(world.sh("ls | xargs"), "mine one");
    }
}

fn require_blocks_and_only_require() {
    for version in [1, 2] {
        let world = World::with("retake hook install opencode --require; touch $ROOT/file");
        let without_state = format!("RETAKE_HOME=$ROOT/file/state {}", opencode(&world, version));
        world.run(&without_state).exits(1).says("retake made no checkpoint");
        assert_eq!(world.sh("ls"), "");
        world.sh("retake hook install opencode");
        world.run(&without_state).exits(0).says("retake made no checkpoint");
        assert_eq!(world.sh("ls | xargs"), "mine one three two");
    }
}
