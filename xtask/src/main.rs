//! `cargo xtask`: the project's own build tasks.
#![allow(clippy::print_stderr, clippy::print_stdout)]

mod bench;
mod dist;
mod matrix;
mod proof;

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail, ensure};

const USAGE: &str = "\
usage: cargo xtask TASK
  test [FILTER]        run the tests, with every feature
  matrix [--quick]     lint and test with no feature, each alone, and all; --quick only lints
  outside              run the crates that use the library as a stranger would
  torture [FILTER]     fail and kill every operation at every step, and at random times
  fuzz [SECONDS]       fuzz each decoder; needs cargo-fuzz
  coverage             the libraries' line coverage; needs cargo-llvm-cov and llvm-22
  bench [SUITE [DIR]]  time the release beside its peers, on DIR or the Linux source
  dist                 make a tarball with the binary, man pages and completions";

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>().as_slice() {
        ["test", filter @ ..] => run(cargo("test --workspace --all-features").args(filter)),
        ["matrix"] => matrix::run_all(true),
        ["matrix", "--quick"] => matrix::run_all(false),
        ["outside"] => matrix::run_outside_crates(),
        ["torture"] => proof::torture(""),
        ["torture", filter] => proof::torture(filter),
        ["fuzz"] => proof::fuzz(60),
        ["fuzz", seconds] => proof::fuzz(seconds.parse().context(USAGE)?),
        ["coverage"] => proof::coverage(),
        ["bench", rest @ ..] if rest.len() <= 2 => {
            bench::run_suites(rest.first().copied(), rest.get(1).copied())
        }
        ["dist"] => dist::make(),
        _ => bail!(USAGE),
    }
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("")
}

/// This program is built there, wherever that is.
fn target_directory() -> Result<PathBuf> {
    Ok(env::current_exe()?.ancestors().nth(2).context("no target directory")?.to_owned())
}

/// Cargo, at the root of the workspace, with space-separated `arguments`.
fn cargo(arguments: &str) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.current_dir(root()).args(arguments.split_whitespace());
    // These describe this program. A build script that watches them would run again.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"]
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
        {
            command.env_remove(name);
        }
    }
    command
}

fn show(command: &Command) -> String {
    let program = Path::new(command.get_program()).file_name().into_iter();
    program
        .chain(command.get_args())
        .map(|word| word.to_string_lossy())
        .collect::<Vec<_>>()
        .join(" ")
}

fn run(command: &mut Command) -> Result<()> {
    let shown = show(command);
    eprintln!("$ {shown}");
    ensure!(
        command.status().with_context(|| format!("cannot run `{shown}`"))?.success(),
        "`{shown}` failed"
    );
    Ok(())
}

/// What a command prints, if it succeeds.
fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run `{}`", show(command)))?;
    ensure!(
        output.status.success(),
        "`{}` failed: {}",
        show(command),
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}
