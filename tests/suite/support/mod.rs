//! What the tests share.

mod disk_usage;
mod faults;
mod networks;
mod output;
mod plan;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
mod process;
mod requirements;
mod waiting;
mod world;

pub(crate) use disk_usage::disk_usage;
pub(crate) use faults::{AFTER_WRITING, BEFORE_WRITING, failing, killed_at, paused_at};
pub(crate) use networks::{enter_namespaces, require_private_networks};
pub(crate) use output::{Output, capture, changes, text};
pub(crate) use process::{is_root, prepare};
use proptest::test_runner::{Config, RngSeed};
pub(crate) use requirements::{
    refuse_in_quick_run, require, require_mounts, require_program, require_tool, test,
};
pub(crate) use waiting::{block_on, wait_until};
pub(crate) use world::{Disk, User, World};

/// A command that hides the agents of whoever runs the tests, since `init` would find them.
pub(crate) const WITHOUT_AGENTS: &str = "PATH=$(dirname $(command -v retake)):/usr/bin:/bin";

/// Text as one word for a shell.
pub(crate) fn word(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Settings for a property test whose seed follows from `name`. `RETAKE_TEST_SEED` shifts
/// all seeds, to explore further.
pub(crate) fn seeded(name: &str, cases: u32) -> Config {
    let shift = match std::env::var("RETAKE_TEST_SEED") {
        Ok(shift) => shift.parse().unwrap(),
        Err(_) => 0,
    };
    let seed =
        name.bytes().fold(shift, |seed: u64, byte| seed.wrapping_mul(31).wrapping_add(byte.into()));
    Config {
        cases,
        max_shrink_iters: 20,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        ..Config::default()
    }
}
