//! The built-in backends run the cases of `retake-conformance`, as an outside backend does.

#[cfg(any(feature = "fs", feature = "git"))]
mod directories;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::fs;

use libtest_mimic::Trial;
use retake_conformance::{Subject, assert_conforms};

use crate::support::{World, block_on};

pub(crate) fn tests() -> Vec<Trial> {
    let groups = [
        #[cfg(any(feature = "fs", feature = "git"))]
        directories::tests(),
        #[cfg(feature = "sqlite")]
        sqlite::tests(),
    ];
    groups.into_iter().flatten().collect()
}

/// Runs the kit. Exactly `not_applicable` of its cases may be left out, so that none stops running
/// unnoticed.
pub(crate) fn conforms(world: &World, subject: &dyn Subject, not_applicable: usize) {
    let directory = world.root.join("kit");
    fs::create_dir(&directory).unwrap();
    let report = block_on(assert_conforms(subject, &directory));
    assert_eq!(report.not_applicable().len(), not_applicable, "\n{report}");
}
