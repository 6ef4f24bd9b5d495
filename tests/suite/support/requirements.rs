//! Skipping a test that this machine cannot run.

use std::{
    env,
    panic::{self, AssertUnwindSafe},
    path::{Path, PathBuf},
};

use libtest_mimic::{Completion, Trial};

use super::process::{can_mount, search_path};
use crate::quick;

/// Unwinds a test that is skipped, with the reason.
struct Skip(String);

/// Ends the test as skipped unless the machine has what it needs.
pub(crate) fn require(available: bool, need: &str) {
    if !available {
        panic::resume_unwind(Box::new(Skip(format!("needs {need}"))));
    }
}

pub(crate) fn require_program(name: &str) {
    require(
        env::split_paths(&search_path()).any(|directory| directory.join(name).is_file()),
        &format!("`{name}`"),
    );
}

/// The folder in which `.ci/install-tools` puts the outside program called `name`. Without it, the
/// test is skipped.
pub(crate) fn require_tool(name: &str) -> PathBuf {
    refuse_in_quick_run(&format!("the downloaded tool `{name}`"));
    let tools = env::var_os("RETAKE_TEST_TOOLS").unwrap_or("/opt/retake-test-tools".into());
    let folder = Path::new(&tools).join(name);
    require(folder.join("installed").exists(), &format!("`{name}`, from `.ci/install-tools`"));
    folder
}

pub(crate) fn require_mounts() {
    require(can_mount(), "root, to mount");
}

/// Fails a test that was chosen for the quick run, which must work without `need`.
pub(crate) fn refuse_in_quick_run(need: &str) {
    assert!(!quick::is_asked_for(), "this test needs {need}: leave it out in tests/suite/quick.rs");
}

/// A test that is reported as ignored if `body` finds a requirement unmet. In CI it fails instead.
pub(crate) fn test(name: &str, body: impl FnOnce() + Send + 'static) -> Trial {
    Trial::ignorable_test(name.trim_start_matches("suite::"), move || {
        let Err(payload) = panic::catch_unwind(AssertUnwindSafe(body)) else {
            return Ok(Completion::Completed);
        };
        let Skip(reason) = match payload.downcast::<Skip>() {
            Ok(skip) => *skip,
            Err(failure) => panic::resume_unwind(failure),
        };
        if env::var_os("CI").is_some() {
            return Err(format!("skipped in CI: {reason}").into());
        }
        Ok(Completion::ignored_with(reason))
    })
}
