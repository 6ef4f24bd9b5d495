//! The tests that `cargo xtask test --quick` runs: a broad choice of fast ones.

use std::env;

use libtest_mimic::Trial;

use crate::support::test;

/// A test is chosen if its name starts with one of these. Together they should take no more than
/// two minutes of CPU time, and need no Docker engine, PostgreSQL server or downloaded tool.
const CHOSEN: &[&str] = &[
    "agents::events::",
    "agents::hooks::",
    "agents::settings::",
    "command::",
    "conformance::filesystem_copy::ordinary::",
    "conformance_kit::filesystem_copy::",
    "conformance_kit::snapshot_in_place::",
    "conformance_kit::sqlite::isolated::",
    "conformance_kit::sqlite::transaction::",
    "databases::sqlite::isolated::",
    "databases::sqlite::transaction::",
    "databases::sqlite_schemas::",
    "decoders::",
    "failures::",
    "git::filesystem_copy::ordinary::",
    "git::git_directory::",
    "git::refs::",
    "git::staging::",
    "git::worktree::",
    "library::",
    "line_merge::",
    "outside::allowed::",
    "outside::bases::ordinary::",
    "outside::capture::ordinary::",
    "release::programs::",
    "release::surface::",
    "remotes::files::",
    "store::catalog_loss::",
    "store::damage::",
    "store::formats::",
    "store::records::",
    "store::unknown_plans::",
    "turns::attribution::",
    "turns::reverting::",
];

/// Those among the chosen that are slow, or need something that is ruled out.
const LEFT_OUT: &[&str] = &[
    "command::confinement::",
    "command::init::a_password_stays_in_its_variable",
    "command::init::it_finds_a_compose_project",
    "command::hints::a_conflict_of_an_update_describes_both_sides",
    "command::terminal::",
    "conformance::filesystem_copy::ordinary::random_work_matches_the_mirror",
    "databases::sqlite::isolated::merges_agree_with_a_model",
    "databases::sqlite::transaction::a_statement_for_a_stopped_keeper_never_runs",
];

/// Whether this run is limited to the chosen tests.
pub(crate) fn is_asked_for() -> bool {
    env::var_os("RETAKE_TEST_QUICK").is_some()
}

/// Keeps the chosen tests. It panics if either list has an entry that matches nothing.
pub(crate) fn choose(mut tests: Vec<Trial>) -> Vec<Trial> {
    assert_every_entry_matches(&names(&tests));
    tests.retain(|test| is_among(test.name(), CHOSEN) && !is_among(test.name(), LEFT_OUT));
    tests
}

/// Makes the same check in a full run, so that renaming a test cannot break the quick one.
pub(crate) fn test_of_the_choice(tests: &[Trial]) -> Trial {
    let names = names(tests);
    test("quick::every_entry_matches_a_test", move || assert_every_entry_matches(&names))
}

fn names(tests: &[Trial]) -> Vec<String> {
    tests.iter().map(|test| test.name().to_owned()).collect()
}

fn is_among(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

fn assert_every_entry_matches(names: &[String]) {
    for prefix in CHOSEN {
        let matches = names.iter().any(|name| name.starts_with(prefix));
        assert!(matches, "tests/suite/quick.rs chooses `{prefix}`, which matches no test");
    }
    for prefix in LEFT_OUT {
        let matches = names.iter().any(|name| name.starts_with(prefix) && is_among(name, CHOSEN));
        assert!(matches, "tests/suite/quick.rs leaves out `{prefix}`, which is no chosen test");
    }
}
