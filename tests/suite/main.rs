//! retake's end-to-end tests, in one binary.
//!
//! They use real filesystems, mounts, git, databases and Docker. A test that this machine cannot run is
//! reported as ignored, with the reason; when `CI` is set, that is a failure.
#![allow(clippy::unwrap_used)]

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    process::ExitCode,
    thread,
};

use libtest_mimic::{Arguments, Trial};

/// The tests among `functions`, each named after its function.
macro_rules! tests {
    ($($function:ident),* $(,)?) => {
        vec![$($crate::support::test(concat!(module_path!(), "::", stringify!($function)), $function)),*]
    };
}

#[cfg(feature = "fs")]
mod agents;
#[cfg(feature = "fs")]
mod command;
#[cfg(all(feature = "fs", feature = "git", feature = "db", feature = "container"))]
mod compose;
#[cfg(any(feature = "fs", feature = "git"))]
mod conformance;
#[cfg(any(feature = "fs", feature = "git", feature = "sqlite"))]
mod conformance_kit;
#[cfg(feature = "container")]
mod containers;
#[cfg(feature = "fs")]
mod copies;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod databases;
mod decoders;
#[cfg(all(feature = "fs", feature = "git", feature = "db"))]
mod django;
#[cfg(feature = "fs")]
mod failures;
#[cfg(feature = "fs")]
mod filesystem;
#[cfg(all(feature = "fs", feature = "git"))]
mod git;
#[cfg(feature = "fs")]
mod library;
mod line_merge;
#[cfg(all(feature = "git", feature = "db", feature = "container", feature = "mcp"))]
mod manual;
#[cfg(feature = "fs")]
mod outside;
mod quick;
#[cfg(all(feature = "git", feature = "db", feature = "container", feature = "mcp"))]
mod release;
#[cfg(all(feature = "remote", feature = "fs", feature = "git", feature = "db"))]
mod remotes;
#[cfg(all(feature = "fs", feature = "git", feature = "sqlite"))]
mod store;
#[cfg(feature = "fs")]
mod strategies;
#[cfg(all(feature = "fs", feature = "git", feature = "db"))]
mod subplans;
#[cfg_attr(
    not(all(feature = "fs", feature = "git", feature = "db")),
    allow(dead_code, unused_imports)
)]
mod support;
mod support_table;
#[cfg(all(feature = "fs", feature = "git", feature = "sqlite"))]
mod torture;
#[cfg(feature = "fs")]
mod turns;
#[cfg(feature = "fs")]
mod watcher;

/// The starts of the names of the tests that take longest.
const LONGEST: [&str; 5] =
    ["compose::shop", "conformance_kit", "django", "torture", "store::waiting"];

const HAS_ALL_FEATURES: bool = cfg!(all(
    feature = "git",
    feature = "db",
    feature = "container",
    feature = "mcp",
    feature = "fs"
));

fn main() -> ExitCode {
    let mut arguments = Arguments::from_args();
    if arguments.test_threads.is_none() {
        // The tests spend much of their time waiting for the disk.
        arguments.test_threads = Some(2 * thread::available_parallelism().unwrap().get());
    }
    let _programs = support::prepare();

    let mut tests = all_tests();
    if quick::is_asked_for() {
        tests = quick::choose(tests);
    } else if HAS_ALL_FEATURES {
        tests.push(quick::test_of_the_choice(&tests));
    }
    schedule(&mut tests);
    let conclusion = libtest_mimic::run(&arguments, tests);

    #[cfg(feature = "postgres")]
    support::postgres::stop();
    #[cfg(feature = "container")]
    containers::remove_images();
    #[cfg(all(feature = "fs", feature = "git", feature = "db", feature = "container"))]
    compose::remove_images();
    conclusion.exit_code()
}

/// The tests that this build's features allow.
fn all_tests() -> Vec<Trial> {
    let groups = [
        #[cfg(feature = "container")]
        containers::tests(),
        #[cfg(all(feature = "fs", feature = "git", feature = "sqlite"))]
        torture::tests(),
        #[cfg(all(feature = "fs", feature = "git", feature = "sqlite"))]
        store::tests(),
        #[cfg(feature = "fs")]
        watcher::tests(),
        #[cfg(feature = "fs")]
        agents::tests(),
        #[cfg(feature = "fs")]
        turns::tests(),
        #[cfg(all(feature = "git", feature = "db", feature = "container", feature = "mcp"))]
        manual::tests(),
        #[cfg(all(feature = "git", feature = "db", feature = "container", feature = "mcp"))]
        release::tests(),
        #[cfg(all(feature = "fs", feature = "git", feature = "db"))]
        django::tests(),
        #[cfg(all(feature = "fs", feature = "git", feature = "db"))]
        subplans::tests(),
        #[cfg(all(feature = "fs", feature = "git", feature = "db", feature = "container"))]
        compose::tests(),
        #[cfg(all(feature = "remote", feature = "fs", feature = "git", feature = "db"))]
        remotes::tests(),
        decoders::tests(),
        support_table::tests(),
        line_merge::tests(),
        #[cfg(feature = "fs")]
        command::tests(),
        #[cfg(feature = "fs")]
        failures::tests(),
        #[cfg(feature = "fs")]
        library::tests(),
        #[cfg(feature = "fs")]
        outside::tests(),
        #[cfg(feature = "fs")]
        filesystem::tests(),
        #[cfg(feature = "fs")]
        copies::tests(),
        #[cfg(feature = "fs")]
        strategies::tests(),
        #[cfg(all(feature = "fs", feature = "git"))]
        git::tests(),
        #[cfg(any(feature = "fs", feature = "git"))]
        conformance::tests(),
        #[cfg(any(feature = "fs", feature = "git", feature = "sqlite"))]
        conformance_kit::tests(),
        #[cfg(any(feature = "sqlite", feature = "postgres"))]
        databases::tests(),
    ];
    groups.into_iter().flatten().collect()
}

/// Puts the longest tests first. The rest are shuffled, the same way in every run, so that those
/// which wait run beside those which compute.
fn schedule(tests: &mut [Trial]) {
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    tests.sort_by_key(|test| {
        let is_long = LONGEST.iter().any(|prefix| test.name().starts_with(prefix));
        let round = if is_long { 0 } else { 1 };
        (round, hasher.hash_one(test.name()))
    });
}
