//! A copy starts with the original's caches: a small one copied, and a large one under a layer.

use std::env;

use libtest_mimic::Trial;

use super::TAG;
use crate::support::{Output, User, World, require_program, test, word};

pub(super) fn tests() -> Vec<Trial> {
    let mut tests = tests![
        a_small_cache_is_copied,
        a_cache_that_was_rebuilt_outside_is_dropped,
        a_fork_gets_no_cache_that_is_newer_than_its_sources,
        a_command_is_told_of_a_build_outside_while_it_ran,
        cargo_builds_only_what_changed_and_can_clean,
    ];
    for user in [User::Root, User::Ordinary] {
        for (name, case) in [
            ("writes_stay_in_the_layer", writes_stay_in_the_layer as fn(User)),
            ("a_layered_cache_can_be_removed", a_layered_cache_can_be_removed),
            ("commands_at_once_share_the_layer", commands_at_once_share_the_layer),
        ] {
            tests.push(test(
                &format!("copies::caches::{user:?}::{name}").to_lowercase(),
                move || case(user),
            ));
        }
    }
    tests
}

const NEW: &str = "retake plan new --strategy filesystem_copy --name p";

/// A project whose `target` is too large to be copied, and its plan.
fn layered(user: User, options: &str) -> World {
    let world = World::new(user, None);
    world.require("confinement");
    world.sh(&format!(
        "echo one > source; {TAG}; mkdir target/deps; echo built > target/deps/out; truncate -s 20M target/large; {NEW} {options}"
    ));
    world
}

fn exec(world: &World, script: &str) -> Output {
    world.run(&format!("retake plan exec p -- sh -ec {}", word(script))).exits(0)
}

/// What a discard would say of files that go with the sandbox.
fn losses(world: &World) -> String {
    world.plan("discard", "--dry-run")["notes"].to_string()
}

fn a_small_cache_is_copied() {
    let world = World::with(&format!(
        "{TAG}; echo built > target/out; touch -d 2001-01-01 target/out .; {NEW}"
    ));
    let describe = "cat target/out; stat -c %y target/out .";
    assert_eq!(exec(&world, describe).stdout.trim_end(), world.sh(describe));
    assert_eq!(losses(&world), "[]");
    exec(&world, "echo again > target/out");
    assert!(losses(&world).contains("removed with the sandbox: target"));
    world.plan("apply", "");
    assert_eq!(world.sh("cat target/out"), "built");
}

fn writes_stay_in_the_layer(user: User) {
    for options in ["", "--outside capture"] {
        let world = layered(user, options);
        let before = world.tree("target");
        let reading = exec(&world, "cat target/deps/out; retake plan checkpoint p >&2");
        assert_eq!(reading.stdout, "built\n");
        assert!(!reading.stderr.contains("ot covered"), "{reading}");
        assert_eq!(losses(&world), "[]");
        exec(
            &world,
            "echo more >> target/deps/out; rm target/large target/CACHEDIR.TAG; echo two > source",
        );
        assert_eq!(exec(&world, "ls target; cat target/deps/out").stdout, "deps\nbuilt\nmore\n");
        assert_eq!(world.sh("cat $(retake plan path p)/target/deps/out"), "built\nmore");
        assert_eq!(world.diff(), ["modified source"]);
        world.plan("rollback", "base");
        world.plan("apply", "");
        assert_eq!(world.tree("target"), before);
    }
}

fn a_layered_cache_can_be_removed(user: User) {
    let world = layered(user, "");
    let before = world.tree("target");
    exec(
        &world,
        "! rmdir target; mkdir -p other/target; rmdir other/target other; test -e target/large",
    );
    exec(&world, &format!("rm -r target; test ! -e target; {TAG}; touch target/new"));
    assert_eq!(exec(&world, "ls target").stdout, "CACHEDIR.TAG\nnew\n");
    assert_eq!(world.diff(), [""; 0]);
    assert_eq!(world.tree("target"), before);
}

fn commands_at_once_share_the_layer(user: User) {
    let world = layered(user, "");
    let waits = "touch $ROOT/started; until [ -e target/deps/second ]; do sleep 0.01; done";
    world.sh(&format!(
        "timeout 60 retake plan exec p -- sh -c '{waits}' & until [ -e $ROOT/started ]; do sleep 0.01; done
         retake plan exec p -- touch target/deps/second; wait $!"
    ));
    assert_eq!(world.sh("ls target/deps"), "out");
}

fn a_cache_that_was_rebuilt_outside_is_dropped() {
    let world = layered(User::Ordinary, "");
    exec(&world, "touch target/own");
    world.sh("echo two > source; echo 'built from two' > target/deps/out");
    exec(&world, "test ! -e target").says("target has changed since the plan was made");
    assert_eq!(world.sh("cat target/deps/out"), "built from two");
}

fn a_command_is_told_of_a_build_outside_while_it_ran() {
    const WARNING: &str = "target changed while the command ran";
    let world = layered(User::Ordinary, "");
    assert!(!exec(&world, "touch target/own").stderr.contains(WARNING));
    let waits = "touch $ROOT/started; until [ -e $ROOT/built ]; do sleep 0.01; done";
    let both = world.run(&format!(
        "timeout 60 retake plan exec p -- sh -c '{waits}' & until [ -e $ROOT/started ]; do sleep 0.01; done
         echo again > target/deps/out; touch $ROOT/built; wait $!"
    ));
    both.exits(0).says(WARNING);
    assert!(!exec(&world, "true").stderr.contains(WARNING));
}

fn a_fork_gets_no_cache_that_is_newer_than_its_sources() {
    let world = layered(User::Ordinary, "");
    let is_warm = |fork: &str| {
        let forked = world.run(&format!("retake plan fork p --name {fork}")).exits(0);
        let found = world.run(&format!("retake plan exec {fork} -- test -e target/deps/out"));
        assert_eq!(forked.stderr.contains("starts without the cache"), found.code != Some(0));
        found.code == Some(0)
    };
    exec(&world, "echo edited > source");
    assert!(is_warm("early"));
    world.sh("sleep 0.05; echo two > source; echo 'built from two' > target/deps/out");
    assert!(!is_warm("late"));
}

fn cargo_builds_only_what_changed_and_can_clean() {
    require_program("cc");
    let mut world = World::new(User::current(), None);
    world.require("confinement");
    // The toolchain's own programs need no home of rustup's.
    let cargo = env!("CARGO");
    world.variables =
        vec![("CARGO", cargo.to_owned()), ("RUSTC", cargo.replace("bin/cargo", "bin/rustc"))];
    world.sh(&format!(
        "$CARGO init -q --vcs none --name app; $CARGO new -q --vcs none --lib part; $CARGO add -q --path part
         $CARGO build -q --offline; truncate -s 20M target/large; {NEW}"
    ));
    let before = world.tree("target");
    let built = exec(&world, "sed -i s/world/sandbox/ src/main.rs; $CARGO run --offline")
        .says("Hello, sandbox");
    assert!(
        built.stderr.contains("Compiling app") && !built.stderr.contains("Compiling part"),
        "{built}"
    );
    world.plan("rollback", "base");
    exec(&world, "$CARGO run --offline").says("Hello, world");
    exec(&world, "$CARGO clean; $CARGO build --offline").says("Compiling part");
    assert_eq!(world.tree("target"), before);
}
