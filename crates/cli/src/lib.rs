//! The `retake` command: arguments, config and output. The work is the library's.

mod app;
mod args;
mod commands;
mod config;
mod failure;
#[cfg(feature = "testing")]
#[doc(hidden)]
pub mod fuzz;
mod hooks;
#[cfg(feature = "mcp")]
mod mcp;
mod output;
mod paths;
mod signals;
mod wire;

use std::{env, path::Path, process::ExitCode};

use args::{Cli, Command, PlanCommand};
use clap::Parser;
use failure::Failure;
use output::Ui;
use retake::{Role, SandboxFactory};
use retake_sandbox_core::IoContext;

/// Runs the command. It must be the first thing that a process does, and is public only so that
/// the tests can build a binary of their own.
#[doc(hidden)]
pub fn main() -> ExitCode {
    retake::raise_open_file_limit();
    if let [_, flag, role, path] = env::args_os().collect::<Vec<_>>().as_slice()
        && flag == app::KEEPER_ARGUMENT
        && let Some(role) = Role::parse(role)
    {
        return keep(role, Path::new(path));
    }
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return failure::report_usage(&error),
    };
    let ui = Ui::new(cli.json);
    let runs_a_command =
        matches!(cli.command, Command::Run(_) | Command::Plan(PlanCommand::Exec(_)));
    if !cli.command.serves_several_at_once() {
        retake::dedicate_this_thread();
    }
    let outcome =
        block_on(commands::dispatch(cli, &ui)).unwrap_or_else(|error| Err(Failure::from(error)));
    let code = outcome.unwrap_or_else(|failure| failure.report(&ui, runs_a_command));
    signals::obey_pending();
    code
}

#[allow(unsafe_code)]
fn keep(role: Role, path: &Path) -> ExitCode {
    let retention = async {
        let builder = SandboxFactory::builder(path).program(app::PROGRAM).policy(config::policy_of);
        builder.open().await?.run_retention().await
    };
    // SAFETY: this process has started no thread, and opened nothing.
    unsafe { role.run(path, || block_on(retention)?) }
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
