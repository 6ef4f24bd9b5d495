//! `cargo xtask test`.

use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

use crate::{
    commands::{cargo, output, run},
    python,
};

/// `arguments` go to `cargo test`. Without any, the Python package is tested too.
pub(crate) fn run_all(arguments: &[&str]) -> Result<()> {
    run(cargo("test --workspace --all-features").args(arguments))?;
    if arguments.is_empty() { python::test_if_possible() } else { Ok(()) }
}

/// Runs the unit tests and the end-to-end tests that `tests/suite/quick.rs` chooses. With a
/// `filter`, it runs only those of them whose names contain it.
pub(crate) fn run_quick(filter: Option<&str>) -> Result<()> {
    let Some(filter) = filter else { return run(&mut quick_tests()) };
    let listed = output(quick_tests().args([filter, "--", "--list"]).stderr(Stdio::inherit()))?;
    ensure!(
        listed.lines().any(|line| line.ends_with(": test")),
        "no quick test has `{filter}` in its name; `cargo xtask test {filter}` looks among all"
    );
    run(quick_tests().arg(filter))
}

fn quick_tests() -> Command {
    // `--tests` leaves out the examples in the documentation, which are compiled at every run.
    let mut command = cargo("test --workspace --all-features --tests");
    command.env("RETAKE_TEST_QUICK", "1");
    command
}
