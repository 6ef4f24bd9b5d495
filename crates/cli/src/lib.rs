//! The `retake` command: arguments, rendering and MCP. The work is done by the `retake` library and
//! by `retake-project`.

// The modules form layers. Each group uses only the groups above it.

mod args;
mod failure;
mod signals;

mod output;

mod app;
mod report;

#[cfg(feature = "mcp")]
mod mcp;
mod usage;

mod commands;
#[cfg(feature = "testing")]
#[doc(hidden)]
pub mod fuzz;

use std::{env, path::Path, process::ExitCode};

use args::Cli;
use clap::Parser;
use failure::Failure;
use output::Ui;
use retake::Role;
use retake_sandbox_core::IoContext;

/// Runs the command. It must be the first thing that a process does, and is public only so that
/// the tests can build a binary of their own.
#[doc(hidden)]
pub fn main() -> ExitCode {
    retake::raise_open_file_limit();
    if let [_, flag, role, path] = env::args_os().collect::<Vec<_>>().as_slice()
        && flag == retake_project::KEEPER_ARGUMENT
        && let Some(role) = Role::parse(role)
    {
        return run_as_keeper(role, Path::new(path));
    }
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return usage::report(&error),
    };
    let ui = Ui::new(cli.json).with_pager(!cli.no_pager);
    let runs_a_command = cli.command.runs_a_command();
    if !cli.command.serves_several_at_once() {
        retake::dedicate_this_thread();
    }
    let code = match block_on(signals::cancellable(commands::dispatch(cli, &ui))) {
        Ok(Ok(code)) => code,
        Ok(Err(failure)) => report::failure(&ui, failure, runs_a_command),
        Err(no_runtime) => report::failure(&ui, Failure::from(no_runtime), runs_a_command),
    };
    signals::obey_pending();
    code
}

#[allow(unsafe_code)]
fn run_as_keeper(role: Role, path: &Path) -> ExitCode {
    let in_factory = || match role {
        #[cfg(feature = "remote")]
        Role::Push => block_on(retake_project::run_push(path))?,
        _ => block_on(retake_project::run_retention(path))?,
    };
    // SAFETY: this process has started no thread, and opened nothing.
    unsafe { role.run(path, in_factory) }
}

fn block_on<T>(work: impl Future<Output = T>) -> retake::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .context("start", "retake")?;
    let value = runtime.block_on(work);
    // A thread may still be waiting for standard input.
    runtime.shutdown_background();
    Ok(value)
}
