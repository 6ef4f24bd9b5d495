//! retake's end-to-end tests, in one binary.
//!
//! They use real filesystems, mounts, git, databases and Docker. A test that this machine cannot run is
//! reported as ignored, with the reason; when `CI` is set, that is a failure.
#![allow(clippy::unwrap_used)]

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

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
#[cfg(any(feature = "fs", feature = "git"))]
mod conformance;
#[cfg(feature = "container")]
mod containers;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod databases;
mod decoders;
#[cfg(all(feature = "fs", feature = "git", feature = "db"))]
mod django;
#[cfg(feature = "fs")]
mod failures;
#[cfg(all(feature = "fs", feature = "git"))]
mod git;
#[cfg(feature = "fs")]
mod library;
mod line_merge;
#[cfg(all(feature = "git", feature = "db", feature = "container", feature = "mcp"))]
mod manual;
#[cfg(feature = "fs")]
mod odd_files;
mod regressions;
#[cfg(all(feature = "git", feature = "db", feature = "container", feature = "mcp"))]
mod release;
#[cfg(all(feature = "fs", feature = "git", feature = "sqlite"))]
mod store;
#[cfg(feature = "fs")]
mod strategies;
#[cfg_attr(
    not(all(feature = "fs", feature = "git", feature = "db")),
    allow(dead_code, unused_imports)
)]
mod support;
#[cfg(all(feature = "fs", feature = "git", feature = "sqlite"))]
mod torture;
#[cfg(feature = "fs")]
mod watcher;

fn main() -> std::process::ExitCode {
    let mut arguments = libtest_mimic::Arguments::from_args();
    // The tests spend much of their time waiting for the disk.
    arguments.test_threads.get_or_insert(2 * std::thread::available_parallelism().unwrap().get());
    let _programs = support::prepare();
    let tests = [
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
        #[cfg(all(feature = "git", feature = "db", feature = "container", feature = "mcp"))]
        manual::tests(),
        #[cfg(all(feature = "git", feature = "db", feature = "container", feature = "mcp"))]
        release::tests(),
        #[cfg(all(feature = "fs", feature = "git", feature = "db"))]
        django::tests(),
        decoders::tests(),
        regressions::tests(),
        line_merge::tests(),
        #[cfg(feature = "fs")]
        command::tests(),
        #[cfg(feature = "fs")]
        failures::tests(),
        #[cfg(feature = "fs")]
        library::tests(),
        #[cfg(feature = "fs")]
        odd_files::tests(),
        #[cfg(feature = "fs")]
        strategies::tests(),
        #[cfg(all(feature = "fs", feature = "git"))]
        git::tests(),
        #[cfg(any(feature = "fs", feature = "git"))]
        conformance::tests(),
        #[cfg(any(feature = "sqlite", feature = "postgres"))]
        databases::tests(),
    ];
    // The longest start first. The rest are mixed, so that those which wait run beside those which compute.
    let mut tests: Vec<_> = tests.into_iter().flatten().collect();
    let order = BuildHasherDefault::<DefaultHasher>::default();
    let is_long = |name: &str| {
        ["django", "torture", "store::waiting"].iter().any(|long| name.starts_with(long))
    };
    tests.sort_by_key(|test| (!is_long(test.name()), order.hash_one(test.name())));
    let conclusion = libtest_mimic::run(&arguments, tests);
    #[cfg(feature = "postgres")]
    support::postgres::stop();
    #[cfg(feature = "container")]
    containers::remove_images();
    conclusion.exit_code()
}
