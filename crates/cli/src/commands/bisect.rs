//! `bisect`.

use std::{io, process::Stdio};

use retake::{Checkpoint, Command};
use retake_project::{SelectedPlan, history::History, replies};

use crate::{
    app::App,
    args,
    failure::Result,
    output::{format::command_for, style},
};

pub(super) async fn bisect(app: &App<'_>, selected: &SelectedPlan, args: args::Bisect) -> Result {
    app.context.save_open_steps(selected).await?;
    let span = selected.range_to_search(args.range.as_deref()).await?;
    let (ui, cwd) = (app.ui.clone(), app.context.cwd.clone());
    let command_for_checkpoint = move |checkpoint: &Checkpoint| {
        ui.tell(&format!("Trying checkpoint {}", style::id(&checkpoint.id)));
        let mut words = args.command.iter();
        // Standard output is kept for the result.
        let command = Command::new(words.next().cloned().unwrap_or_default())
            .args(words)
            .near(&cwd)
            .stdin(Stdio::null())
            .stdout(io::stderr());
        match &args.resource {
            Some(name) => command.in_resource(name),
            None => command,
        }
    };
    let found = selected.plan.bisect(span, command_for_checkpoint).await?;

    let history = History::of(selected).await?;
    let failing = &found.first_failing;
    let mut lines = vec![format!(
        "The command first fails at {}, after {}.",
        style::id(&failing.id),
        history.describe_step(failing)
    )];
    if !found.skipped.is_empty() || failing.follows_gap {
        let why =
            if found.skipped.is_empty() { "retention has dropped" } else { "it could not test" };
        let passing = style::id(&found.last_passing.id);
        lines.push(format!(
            "It passes at {passing}, and the cause may be in the steps between, which {why}."
        ));
    }
    let [show, revert] = ["show", "revert"]
        .map(|verb| style::hint(format!("{} {}", command_for(selected, verb), failing.id)));
    lines.push(format!("{show} shows that step, and {revert} takes it back."));
    app.ui.result(&replies::bisected(&found), || lines.join("\n"))
}
