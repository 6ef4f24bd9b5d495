//! The programs that were written against the released library stay as they were. The examples are
//! built and run with the tests, and the outside crates by `cargo xtask outside`.

use libtest_mimic::Trial;

use crate::support::{World, word};

pub(super) fn tests() -> Vec<Trial> {
    tests![the_released_programs_are_unedited]
}

/// To change one, first copy it to where it goes on being built, and put that path in the list.
fn the_released_programs_are_unedited() {
    let tests = word(env!("CARGO_MANIFEST_DIR"));
    let checked =
        World::with("").sh(&format!("cd {tests}/..; sha256sum -c tests/released/programs"));
    assert_eq!(checked.lines().filter(|line| line.ends_with(": OK")).count(), 8);
}
