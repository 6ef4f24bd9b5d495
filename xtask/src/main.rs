//! `cargo xtask`: the project's own build tasks.
#![allow(clippy::print_stderr, clippy::print_stdout)]

mod bench;
mod commands;
mod coverage;
mod dependencies;
mod dist;
mod fuzz;
mod layers;
mod matrix;
mod python;
mod test;
mod torture;

use std::env;

use anyhow::{Context, Result, bail};

use crate::matrix::Depth;

const USAGE: &str = "\
usage: cargo xtask TASK
  test [FILTER]          run the tests, with every feature; without FILTER, the Python ones too
  test --quick [FILTER]  run the unit tests and a choice of fast end-to-end ones
  python [ARGUMENT]...   run pytest on the Python package; needs .ci/install-tools
  lint-python            run ruff and mypy; needs the same
  layers                 check that no crate depends on what it must not know
  matrix [--quick]       check the layers, lint and test with no feature and with each alone, and
                         run the outside crates; --quick lints without testing
  outside                run the crates that use the library as a stranger would
  torture [FILTER]       fail and kill every operation at every step, and at random times
  fuzz [SECONDS]         fuzz each decoder; needs cargo-fuzz
  coverage               the libraries' line coverage; needs cargo-llvm-cov and llvm-22
  bench [SUITE [DIR]]    time the release beside its peers, on DIR or the Linux source
  dist                   make a tarball with the binary, man pages and completions
  wheel                  make the Python wheel, in target/wheels; needs python3 with pip";

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    match arguments.as_slice() {
        ["test", "--quick"] => test::run_quick(None),
        ["test", "--quick", filter] | ["test", filter, "--quick"] => test::run_quick(Some(filter)),
        ["test", rest @ ..] if !rest.contains(&"--quick") => test::run_all(rest),
        ["python", rest @ ..] => python::test(rest),
        ["lint-python"] => python::lint(),
        ["wheel"] => python::wheel().map(|wheel| println!("{}", wheel.display())),
        ["layers"] => layers::check(),
        ["matrix"] => matrix::run_all(Depth::LintAndTest),
        ["matrix", "--quick"] => matrix::run_all(Depth::Lint),
        ["outside"] => matrix::run_outside_crates(),
        ["torture"] => torture::run_sweep(""),
        ["torture", filter] => torture::run_sweep(filter),
        ["fuzz"] => fuzz::run_targets(60),
        ["fuzz", seconds] => fuzz::run_targets(seconds.parse().context(USAGE)?),
        ["coverage"] => coverage::measure(),
        ["bench"] => bench::run_suites("all", None),
        ["bench", suite] => bench::run_suites(suite, None),
        ["bench", suite, tree] => bench::run_suites(suite, Some(tree)),
        ["dist"] => dist::make(),
        _ => bail!(USAGE),
    }
}
