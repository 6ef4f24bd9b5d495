//! `cargo xtask coverage`: which lines of the libraries the tests run.

use std::{env, fs, os::unix::fs::PermissionsExt, process::Command};

use anyhow::Result;

use crate::commands::{cargo, run, target_directory};

/// The files that are not counted: the command, the module that Python tests, and what exists only for tests.
const UNCOUNTED: &str =
    "(tests|xtask|crates/cli|crates/conformance|crates/python)/|fuzz.rs|fault.rs|coverage.rs";

pub(crate) fn measure() -> Result<()> {
    // The tests run as two users, and in sandboxes that may write only here.
    let profiles = tempfile::Builder::new().prefix("retake-coverage-").tempdir_in("/dev/shm")?;
    fs::set_permissions(&profiles, fs::Permissions::from_mode(0o777))?;
    let mut tests = llvm_cov("--workspace --all-features --no-report --no-fail-fast");
    // The report is of use after a failure too.
    let tested = run(tests.env("RETAKE_TEST_PROFILES", profiles.path()));

    let collected = target_directory()?.join("llvm-cov-target");
    for profile in fs::read_dir(&profiles)? {
        let profile = profile?;
        fs::copy(profile.path(), collected.join(profile.file_name()))?;
    }
    let mut report = llvm_cov("report --failure-mode all --show-missing-lines");
    run(report.args(["--ignore-filename-regex", UNCOUNTED]))?;
    tested
}

/// `cargo llvm-cov`, with Debian's LLVM 22 unless the variables name other tools.
fn llvm_cov(arguments: &str) -> Command {
    let mut command = cargo(&format!("llvm-cov {arguments}"));
    for (variable, tool) in [("LLVM_COV", "llvm-cov-22"), ("LLVM_PROFDATA", "llvm-profdata-22")] {
        if env::var_os(variable).is_none() {
            command.env(variable, tool);
        }
    }
    command
}
