//! Every supported choice of features builds, passes its tests and pulls in no more than it
//! should.

use std::fs;

use anyhow::{Result, ensure};

use crate::{cargo, output, root, run, target_directory};

/// Each feature, and the heavy crates that only it may bring in.
const FEATURES: &[(&str, &[&str])] = &[
    ("fs", &[]),
    ("git", &["git2"]),
    ("sqlite", &[]),
    ("postgres", &["tokio-postgres", "rustls"]),
    ("container", &["bollard"]),
    ("mcp", &["rmcp"]),
];
const STRATEGY_PREFIX: &str = "retake-strategy-";
/// The packages that have those features.
const PACKAGES: &str = "-p retake -p retake-cli -p retake-tests";
/// `cargo xtask test` runs each case for every user, filesystem and strategy. No feature bears on
/// that, so here the cases run on one strategy of each feature.
const REPEATS: [&str; 13] = [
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

/// Without `tests`, each choice is only linted.
pub(crate) fn run_all(tests: bool) -> Result<()> {
    strategies_are_independent()?;
    let skips = REPEATS.map(|name| format!("--skip {name}")).join(" ");
    for features in FEATURES.iter().map(|(name, _)| *name).chain([""]) {
        let flags = format!("--no-default-features --features={features}");
        let used = dependencies(&format!("-p retake-cli {flags}"))?;
        for (feature, crates) in FEATURES.iter().filter(|(name, _)| *name != features) {
            let stray = crates.iter().find(|name| used.iter().any(|used| used == *name));
            ensure!(stray.is_none(), "a build without `{feature}` compiles {stray:?}");
        }
        run(&mut cargo(&format!("clippy {PACKAGES} {flags} --all-targets -- -D warnings")))?;
        if tests {
            run(&mut cargo(&format!("test {PACKAGES} {flags} -- {skips}")))?;
        }
    }
    if tests {
        run(&mut cargo("test --workspace --all-features -- regressions::"))?;
    }
    run_outside_crates()
}

pub(crate) fn run_outside_crates() -> Result<()> {
    ["fs-only", "own-backend"].into_iter().try_for_each(run_outside_crate)
}

/// Runs a crate that uses the library as a stranger would: with a workspace of its own.
fn run_outside_crate(name: &str) -> Result<()> {
    let directory = root().join("tests/outside").join(name);
    fs::copy(root().join("Cargo.lock"), directory.join("Cargo.lock"))?;
    let manifest = format!("--manifest-path tests/outside/{name}/Cargo.toml");
    let used = dependencies(&manifest)?;
    let stray = FEATURES
        .iter()
        .flat_map(|(_, crates)| *crates)
        .find(|name| used.iter().any(|used| used == *name));
    ensure!(stray.is_none(), "{name} compiles {stray:?}");
    run(cargo(&format!("run {manifest}")).env("CARGO_TARGET_DIR", target_directory()?))
}

fn strategies_are_independent() -> Result<()> {
    let is_strategy = |name: &String| name.starts_with(STRATEGY_PREFIX);
    let strategies: Vec<String> =
        dependencies("--workspace --all-features")?.into_iter().filter(is_strategy).collect();
    ensure!(!strategies.is_empty(), "no strategy crate was found");
    for strategy in strategies {
        let mut used = dependencies(&format!("-p {strategy} --all-features --edges dev"))?;
        used.retain(|name| is_strategy(name) && *name != strategy);
        ensure!(used.is_empty(), "{strategy} depends on {used:?}");
    }
    Ok(())
}

/// The names of the selected packages and all that they depend on.
fn dependencies(selection: &str) -> Result<Vec<String>> {
    let tree = output(&mut cargo(&format!("tree --prefix none --edges normal,build {selection}")))?;
    let mut names: Vec<String> =
        tree.lines().filter_map(|line| line.split_whitespace().next()).map(String::from).collect();
    names.sort();
    names.dedup();
    Ok(names)
}
