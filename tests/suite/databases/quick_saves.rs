//! A save that builds on the one before gives the same state as a full read.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use proptest::{collection::vec, prelude::*, strategy::ValueTree, test_runner::TestRunner};

use crate::support::{World, require_program, seeded};

/// The command whose store has a plan `p` of its own, and reads everything each time.
const FULL: &str = "RETAKE_HOME=$ROOT/full retake --rehash";

/// Makes the plan `p` on `$DB` in both stores.
pub(super) fn make_plans(world: &World) {
    require_program("sqlite3");
    world.sh(&format!(
        "retake plan new \"$DB\" --in-place --name p; {FULL} plan new \"$DB\" --in-place --name p"
    ));
}

/// Makes a checkpoint in both stores. Equal content has equal ids in any store.
#[track_caller]
pub(super) fn assert_same_as_a_full_read(world: &World, after: &str) {
    let state =
        "SELECT record -> '$.sandboxes[0].state' FROM checkpoints ORDER BY sequence DESC LIMIT 1";
    let save = |retake: &str, home: &str| {
        world.sh(&format!(
            "{retake} plan checkpoint p >/dev/null; sqlite3 {home}/catalog.db \"{state}\""
        ))
    };
    let quick = save("retake", "$RETAKE_HOME");
    assert!(quick.contains("content"), "{quick}");
    assert_eq!(quick, save(FULL, "$ROOT/full"), "after {after}");
}

/// Each of `statements` twice, in an order that follows from `seed`. In each, `{n}` is a number up
/// to 20,000.
pub(super) fn shuffled(seed: &str, statements: &[&str]) -> Vec<String> {
    let all = [statements, statements].concat();
    let numbers = vec(1..20_000_u32, all.len());
    let mut runner = TestRunner::new(seeded(seed, 1));
    let (all, numbers) =
        (Just(all).prop_shuffle(), numbers).new_tree(&mut runner).unwrap().current();
    all.iter().zip(numbers).map(|(sql, number)| sql.replace("{n}", &number.to_string())).collect()
}

/// Makes checkpoints while `write` is called again and again.
pub(super) fn checkpoint_beside(world: &World, mut write: impl FnMut(u32) + Send) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        let _stop = Stop(&is_done);
        scope.spawn(|| (0..).take_while(|_| !is_done.load(Ordering::Relaxed)).for_each(&mut write));
        for _ in 0..3 {
            world.checkpoint();
        }
    });
}

/// How many bytes a checkpoint reads from files and sockets, in all.
pub(super) fn bytes_read_by_a_checkpoint(world: &World) -> u64 {
    require_program("strace");
    let script = "strace -f -qq -z -o $ROOT/trace -e trace=read,pread64,recvfrom retake plan checkpoint p >/dev/null
                  awk '{ total += $NF } END { print total }' $ROOT/trace";
    world.sh(script).parse().unwrap()
}
