//! `plan exec`.

use std::{io, process::ExitCode};

use retake::{Command, Finished, Running};
use retake_project::{SelectedPlan, replies};
use retake_wire as wire;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::{
    app::App,
    args::{Exec, require_limits_for},
    failure::{Failure, Result},
    signals,
};

/// Whether a plan was made for the command that it is to run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PlanAge {
    New,
    Old,
}

pub(super) async fn exec(app: &App<'_>, selected: &SelectedPlan, args: Exec) -> Result {
    require_limits_for(&args.allow_write, args.strict, &selected.info.surroundings)
        .map_err(Failure::Usage)?;
    let finished = start(app, selected, args, PlanAge::Old).await?.wait(app).await?;
    conclude(app, &replies::finished(&selected.info, &finished))
}

/// A command that has the terminal.
pub(super) struct Foreground {
    running: Running,
    signals: UnboundedReceiver<i32>,
}

pub(super) async fn start(
    app: &App<'_>,
    selected: &SelectedPlan,
    args: Exec,
    age: PlanAge,
) -> Result<Foreground> {
    let mut words = args.command.into_iter();
    let mut command = Command::new(words.next().unwrap_or_default())
        .args(words)
        .near(&app.context.cwd)
        .checkpoint(args.marks.into())
        .foreground();
    if let Some(name) = args.resource {
        command = command.in_resource(name);
    }
    if args.strict {
        command = command.strict();
    }
    for path in &args.allow_write {
        command = command.allow_write(path);
    }
    if let Some(limit) = args.timeout {
        command = command.timeout(limit);
    }
    if age == PlanAge::New {
        command = command.in_new_plan();
    }
    if args.no_network {
        command = command.no_network();
    }
    if app.ui.json {
        // Standard output is kept for the reply.
        command = command.stdout(io::stderr());
    }
    let signals = signals::intercept();
    let running = selected.plan.spawn(command.on_start(signals::command_starts)).await?;
    app.ui.clear_progress();
    Ok(Foreground { running, signals })
}

impl Foreground {
    pub(super) async fn wait(self, app: &App<'_>) -> Result<Finished> {
        let Self { mut running, mut signals } = self;
        loop {
            tokio::select! {
                ended = running.ended() => break ended?,
                Some(signal) = signals.recv() => {
                    if let Err(error) = running.signal(signal) {
                        app.ui.note(&error.describe());
                    }
                }
            }
        }
        // Signals are held off until the work is saved.
        let finished = running.wait().await?;
        if finished.timed_out {
            app.ui
                .note("The command ran out of time, and was killed with all that it had started.");
        }
        Ok(finished)
    }
}

/// Prints the JSON, if that was asked for, and returns the command's code.
pub(super) fn conclude(app: &App<'_>, reply: &wire::Finished) -> Result {
    let printed = if app.ui.json { app.ui.print_json(reply) } else { Ok(()) };
    match printed.map_err(Failure::from) {
        Ok(()) | Err(Failure::ClosedPipe) => Ok(ExitCode::from(reply.exit_code as u8)),
        Err(failure) => Err(failure),
    }
}
