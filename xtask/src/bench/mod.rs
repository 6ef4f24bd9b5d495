//! `cargo xtask bench`: whole release processes, timed in turn with their peers.

mod databases;
mod extremes;
mod growth;
mod outside;
mod python;
mod race;
mod remote;
mod review;
mod services;
mod shell;
mod tree;

use std::path::Path;

use anyhow::{Context, Result, bail};
use race::{Measure, Peer, RACE, Race};
use shell::Shell;

use crate::commands::{cargo, run};

const SUITES: [Suite; 21] = [
    tree::SCAN,
    tree::SANDBOXES,
    tree::REUSE,
    tree::BTRFS,
    tree::BUILD,
    growth::SMALL,
    growth::FILES,
    growth::LARGE_FILE,
    extremes::LINES,
    extremes::WIDE,
    extremes::VALUES,
    databases::SQLITE_CHECKPOINTS,
    databases::POSTGRES,
    review::REVIEW,
    services::SQLITE,
    services::CONTAINER,
    services::STACK,
    outside::CAPTURE,
    outside::REDIRECT,
    remote::REMOTE,
    python::PYTHON,
];

/// Scripts that run in a new directory, which holds retake's state too.
struct Suite {
    name: &'static str,
    set_up: &'static str,
    races: &'static [Race],
    clean_up: &'static str,
}

/// Runs the suite called `name`, or `all`. `tree` replaces the Linux source.
pub(crate) fn run_suites(name: &str, tree: Option<&str>) -> Result<()> {
    let chosen: Vec<&Suite> =
        SUITES.iter().filter(|suite| name == "all" || name == suite.name).collect();
    if chosen.is_empty() {
        let names = SUITES.map(|suite| suite.name).join(", ");
        bail!("there is no benchmark `{name}`; there are all, {names}");
    }
    let tree = match tree {
        Some(tree) => {
            Some(Path::new(tree).canonicalize().with_context(|| format!("cannot find {tree}"))?)
        }
        None => None,
    };
    run(&mut cargo("build --release -p retake-cli"))?;
    run(&mut cargo(
        "build --release -p xtask --bin bench-floor --bin bench-oracle --bin bench-screen",
    ))?;
    if chosen.iter().any(|suite| suite.name == python::PYTHON.name) {
        crate::python::wheel()?;
    }
    println!("| Work | retake | Peer | Ratio | Target | Peak memory |\n|---|---|---|---|---|---|");
    for suite in chosen {
        let shell = Shell::new(tree.as_deref())?;
        // It cleans up after a failure too.
        let raced = suite.run_races(&shell);
        let cleaned = shell.run(suite.clean_up);
        raced?;
        cleaned?;
    }
    Ok(())
}

impl Suite {
    fn run_races(&self, shell: &Shell) -> Result<()> {
        shell.run(self.set_up)?;
        self.races.iter().try_for_each(|race| race.run(shell))
    }
}
