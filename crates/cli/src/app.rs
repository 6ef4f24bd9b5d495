//! What every command has at hand.

use std::{env, sync::Arc};

use retake::{ResourcePath, SandboxFactory};
use retake_project::{OpenOptions, ProjectContext, SelectedPlan, invalid_input, resolve_paths};
use retake_sandbox_core::IoContext;

use crate::{
    args,
    failure::{Failure, Result},
    output::Ui,
    signals,
};

pub(crate) struct App<'a> {
    pub(crate) ui: &'a Ui,
    pub(crate) context: ProjectContext,
    /// Whether `--yes` was given.
    pub(crate) yes: bool,
}

impl App<'_> {
    /// Finds the `PATH` arguments in the plan's resources.
    pub(crate) fn paths(
        &self,
        selected: &SelectedPlan,
        paths: &args::Paths,
    ) -> Result<Vec<ResourcePath>> {
        Ok(resolve_paths(&selected.info, &self.context.cwd, &paths.paths)?)
    }

    /// Like [`Self::ask_to_go_on`], for an `operation` that must not run unasked.
    pub(crate) fn require_yes(&self, operation: &str, question: &str) -> Result<()> {
        if !self.ui.can_ask() {
            let message = format!("{operation} needs a yes, and there is no terminal to ask on");
            return Err(invalid_input(message, "Pass `--yes`.").into());
        }
        self.ask_to_go_on(question)
    }

    /// Fails unless the user answers yes.
    pub(crate) fn ask_to_go_on(&self, question: &str) -> Result<()> {
        match self.ui.ask(&format!("{question} [y/N]")).as_deref() {
            Some("y" | "yes") => Ok(()),
            _ => Err(Failure::Declined),
        }
    }
}

/// Opens the factory, with progress and notices going to `ui`, and has signals stop its work.
pub(crate) async fn open_context(ui: &Ui, rehash: bool) -> retake::Result<ProjectContext> {
    let context = ProjectContext::open(open_options(ui, rehash)?).await?;
    stop_on_signals(ui).map(|()| context)
}

pub(crate) fn open_options(ui: &Ui, rehash: bool) -> retake::Result<OpenOptions> {
    let this_program = env::current_exe().context("find", "this program")?;
    let progress_ui = ui.clone();
    let notice_ui = ui.clone();
    Ok(OpenOptions {
        home: SandboxFactory::default_home()?,
        binary: this_program,
        rehash,
        on_progress: Box::new(move |progress| progress_ui.advance(progress)),
        on_notice: Arc::new(move |notice| notice_ui.note(notice)),
    })
}

pub(crate) fn stop_on_signals(ui: &Ui) -> retake::Result<()> {
    let ui = ui.clone();
    signals::on_stop(move |is_writing| {
        ui.clear_progress();
        if is_writing {
            ui.note("Stopping. A second Ctrl-C leaves the tidying up to the next command.");
        }
    })
    .context("handle signals for", "retake")
}
