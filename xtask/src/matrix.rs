//! Every supported choice of features builds, passes its tests and pulls in no more than it
//! should.

use std::fs;

use anyhow::{Result, ensure};

use crate::{
    commands::{cargo, root, run, target_directory},
    dependencies::Dependencies,
    layers,
};

struct Feature {
    name: &'static str,
    /// The crates that only a feature which lists them may bring in.
    heavy_crates: &'static [&'static str],
}

const FEATURES: &[Feature] = &[
    Feature { name: "fs", heavy_crates: &[] },
    Feature { name: "git", heavy_crates: &["git2"] },
    Feature { name: "sqlite", heavy_crates: &[] },
    Feature { name: "postgres", heavy_crates: &["tokio-postgres", "rustls"] },
    Feature { name: "container", heavy_crates: &["bollard"] },
    Feature { name: "remote", heavy_crates: &["object_store", "rustls"] },
    Feature { name: "mcp", heavy_crates: &["rmcp"] },
    Feature { name: "review", heavy_crates: &["ratatui", "syntect"] },
];

/// The packages that have those features.
const PACKAGES: &str = "-p retake -p retake-cli -p retake-tests";

/// Parts of the names of tests that are skipped here. `cargo xtask test` runs each case for every
/// user, filesystem and strategy. No feature bears on that, so one strategy of each is enough.
const SKIPPED: &[&str] = &[
    "watcher::",
    "::root::",
    "copy_on_write_on_",
    "::overlay::",
    "::snapshot::",
    "::snapshot_in_place::",
    "git::",
    "containers::",
    "superuser::",
    "::inplace::",
    "postgres::transaction::",
    "postgres::isolated::merg",
    "together::",
];

/// The folders of `tests/outside`. None of them asks for a feature with heavy crates.
const OUTSIDE_CRATES: &[&str] = &["fs-only", "own-backend", "own-backend-conformance"];

/// What is done with each choice of features.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Depth {
    Lint,
    LintAndTest,
}

pub(crate) fn run_all(depth: Depth) -> Result<()> {
    layers::check()?;
    for feature in FEATURES {
        run_choice(Some(feature.name), depth)?;
    }
    run_choice(None, depth)?;
    if depth == Depth::LintAndTest {
        // These have run with each feature alone. With all, every pair in the table must work.
        run(&mut cargo("test --workspace --all-features -- support_table::"))?;
    }
    run_outside_crates()
}

/// Checks the build that has this one feature, or none.
fn run_choice(feature: Option<&str>, depth: Depth) -> Result<()> {
    let flags = format!("--no-default-features --features={}", feature.unwrap_or_default());
    refuse_heavy_crates(&format!("-p retake-cli {flags}"), feature)?;
    run(&mut cargo(&format!("clippy {PACKAGES} {flags} --all-targets -- -D warnings")))?;
    if depth == Depth::LintAndTest {
        let mut tests = cargo(&format!("test {PACKAGES} {flags} --"));
        for name in SKIPPED {
            tests.args(["--skip", name]);
        }
        run(&mut tests)?;
    }
    Ok(())
}

/// Runs the crates that use the library as a stranger would: each with a workspace of its own.
pub(crate) fn run_outside_crates() -> Result<()> {
    for name in OUTSIDE_CRATES {
        let directory = root().join("tests/outside").join(name);
        fs::copy(root().join("Cargo.lock"), directory.join("Cargo.lock"))?;
        let manifest = format!("--manifest-path tests/outside/{name}/Cargo.toml");
        refuse_heavy_crates(&manifest, None)?;
        run(cargo(&format!("run {manifest}")).env("CARGO_TARGET_DIR", target_directory()?))?;
    }
    Ok(())
}

/// Fails if the build that `selection` chooses has a heavy crate of any feature but `enabled`.
fn refuse_heavy_crates(selection: &str, enabled: Option<&str>) -> Result<()> {
    let Dependencies { package, all, .. } = Dependencies::of_build(selection)?;
    let own = FEATURES.iter().find(|feature| enabled == Some(feature.name));
    let allowed = own.map_or(&[][..], |feature| feature.heavy_crates);
    for Feature { name, heavy_crates } in FEATURES {
        for heavy in heavy_crates.iter().filter(|heavy| !allowed.contains(heavy)) {
            ensure!(!all.contains(*heavy), "{package} compiles {heavy} without `{name}`");
        }
    }
    Ok(())
}
